"""Detection metrics on pages with labeled signature boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np

from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import read_image
from sigray.detection import detect_signatures, get_default_detections
from sigray.evaluation import metrics
from sigray.evaluation.execution import ProgressCallback
from sigray.evaluation.metrics import Estimate
from sigray.imaging import GrayImage
from sigray.model import Model
from sigray.runtime.parallel import parallel_map

MIN_RECORDED_CONFIDENCE = 0.05
MIN_MATCH_IOU = 0.5
PAGES_PER_TASK = 12


@dataclass(frozen=True)
class PageResult:
    """The detections on one page."""

    page: LabeledPage
    detections: list[tuple[float, bool]]
    """Each detection's confidence, and whether it is the first to match a ground-truth box."""


@dataclass(frozen=True)
class DetectionMetrics:
    """The metrics of one corpus, with intervals over pages. The field names are JSON keys."""

    corpus: str
    pages: int
    signatures: int
    ap50: Estimate
    precision: Estimate
    recall: Estimate
    unsigned_pages: int
    false_alarms: list[str]
    """The file names of the pages without a labeled box on which a signature was detected."""


def detect_pages(
    pages: Sequence[LabeledPage],
    models: Sequence[Model],
    on_progress: ProgressCallback = lambda: None,
) -> list[list[PageResult]]:
    """Return each model's result for each page, computed on Ray if it is running.

    Pages are not rotated, because the labeled boxes refer to the stored orientation.
    """
    chunks = list(batched(pages, PAGES_PER_TASK, strict=False))
    page_results = []
    for results_by_model in chain.from_iterable(parallel_map(_detect_chunk, chunks, models)):
        page_results.append(results_by_model)
        on_progress()
    return [[results[index] for results in page_results] for index in range(len(models))]


def _detect_chunk(pages: Sequence[LabeledPage], models: Sequence[Model]) -> list[list[PageResult]]:
    detectors = {model.detector_key: model for model in models}
    page_results = []
    for page in pages:
        image = read_image(page.path)
        results = {key: _detect_and_match(page, image, model) for key, model in detectors.items()}
        page_results.append([results[model.detector_key] for model in models])
    return page_results


def _detect_and_match(page: LabeledPage, image: GrayImage, model: Model) -> PageResult:
    """Match detections to ground-truth boxes greedily, in order of decreasing confidence."""
    groups = detect_signatures(image, model, min_confidence=MIN_RECORDED_CONFIDENCE)
    unmatched_boxes, detections = list(page.boxes), []
    for detection in get_default_detections(groups):
        matches = [box for box in unmatched_boxes if box.iou(detection.box) >= MIN_MATCH_IOU]
        if matches:
            unmatched_boxes.remove(max(matches, key=detection.box.iou))
        detections.append((detection.confidence, bool(matches)))
    return PageResult(page, detections)


def compute_detection_metrics(
    page_results: Sequence[PageResult], min_confidence: float
) -> dict[str, float]:
    """Return `ap50` of all detections, and `precision` and `recall` at `min_confidence`."""
    detections = [detection for result in page_results for detection in result.detections]
    confidences, is_correct = np.array(detections).reshape(-1, 2).T
    ground_truth_count = max(sum(len(result.page.boxes) for result in page_results), 1)
    reported = is_correct[confidences >= min_confidence]
    return {
        "ap50": metrics.compute_detection_ap(confidences, is_correct, ground_truth_count),
        "precision": float(reported.sum() / max(len(reported), 1)),
        "recall": float(reported.sum() / ground_truth_count),
    }


def evaluate_detections(
    page_results: Sequence[PageResult], min_confidence: float
) -> Iterator[DetectionMetrics]:
    """Yield the metrics of each corpus, in alphabetical order."""
    for corpus in sorted({result.page.corpus for result in page_results}):
        results = [result for result in page_results if result.page.corpus == corpus]
        resampled = [
            compute_detection_metrics(np.repeat(np.array(results), counts).tolist(), min_confidence)
            for counts in metrics.get_bootstrap_weights(len(results)).astype(int)
        ]
        estimates = {
            name: metrics.summarize_bootstrap(np.array([values[name] for values in resampled]))
            for name in resampled[0]
        }
        unsigned = [result for result in results if not result.page.boxes]
        yield DetectionMetrics(
            corpus=corpus,
            pages=len(results),
            signatures=sum(len(result.page.boxes) for result in results),
            unsigned_pages=len(unsigned),
            false_alarms=[
                result.page.path.name
                for result in unsigned
                if any(confidence >= min_confidence for confidence, _ in result.detections)
            ],
            **estimates,
        )


def select_min_confidence(page_results: Sequence[PageResult]) -> float:
    """Return 0.05 less than the highest threshold that keeps 99% of the maximum recall.

    The margin allows for documents unlike these pages, on which confidences are lower.
    """
    step = 0.05
    thresholds = np.arange(2, 16) * step
    recalls = np.array(
        [compute_detection_metrics(page_results, threshold)["recall"] for threshold in thresholds]
    )
    return round(float(thresholds[recalls >= 0.99 * recalls[0]].max()) - step, 2)
