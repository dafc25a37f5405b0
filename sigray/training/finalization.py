"""Completion of a trained model: copy the inherited files, calibrate, and write the manifest."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sigray.corpora.conditions import PAGE_CONDITIONS
from sigray.corpora.samples import Sample, group_by_writer
from sigray.corpora.splits import Split
from sigray.errors import UsageError
from sigray.evaluation import detection
from sigray.evaluation.calibration import write_calibration
from sigray.evaluation.encoding import create_rng
from sigray.evaluation.overlap import group_names_by_corpus
from sigray.evaluation.thresholds import CALIBRATION_CONDITIONS, MIN_WRITER_COUNT, fit_calibration
from sigray.evaluation.trials import WriterDistances, measure_distances
from sigray.evaluation.verification import evaluate_distances
from sigray.model import Model
from sigray.model.bundle import DETECTOR_FILE_PREFIXES
from sigray.model.manifest import MANIFEST_FORMAT, TrainingRecord, write_manifest
from sigray.runtime.cluster import get_cpu_count
from sigray.training.job import Job, Recipe
from sigray.verification.calibration import Calibration, TargetErrorRates, read_calibration
from sigray.verification.scoring import MAX_CALIBRATED_REFERENCE_COUNT

logger = logging.getLogger(__name__)


def check_validation_split(recipe: Recipe[Any], samples: Iterable[Sample]) -> None:
    """Log a warning, before training starts, if there is too little data to set thresholds.

    Raises:
        UsageError: The recipe trains a verifier, and its scores cannot be calibrated at all.
    """
    validation_samples = [sample for sample in samples if sample.split is Split.VALIDATION]
    if recipe.component == "verifier" and not _can_calibrate(validation_samples):
        raise UsageError(
            "Calibration needs a validation writer with two genuine signatures, and a forgery or "
            "a second writer. Add writers, or assign the role validation to some in writers.csv."
        )
    writers = group_by_writer(validation_samples)
    if len(writers) < MIN_WRITER_COUNT:
        logger.warning(
            f"Thresholds need {MIN_WRITER_COUNT} validation writers, but there are {len(writers)}. "
            "The model will score signatures, but every verdict will be review until it is "
            "calibrated on more writers."
        )
    elif sum(any(not s.is_genuine for s in writer) for writer in writers) < MIN_WRITER_COUNT:
        logger.warning(
            f"Fewer than {MIN_WRITER_COUNT} validation writers have forgeries, so no verdict will "
            "be genuine until the model is calibrated on more writers."
        )


def get_inherited_records(recipe: Recipe[Any], base_model: Model) -> dict[str, TrainingRecord]:
    """Return the training records of the component that `recipe` copies from `base_model`.

    Records without training data describe only a calibration, which is never inherited.
    """
    return {
        name: record
        for name, record in base_model.manifest.recipes.items()
        if (name == "detector") != (recipe.component == "detector") and record.trained_on
    }


def finalize_model(
    recipe_name: str,
    recipe: Recipe[Any],
    job: Job[Any],
    base_model: Model,
    recipe_metrics: Mapping[str, float],
) -> tuple[dict[str, float], list[WriterDistances]]:
    """Turn the recipe's files in `job.output_directory` into a complete, calibrated model.

    Args:
        recipe_name: The key of the training record in the manifest.
        recipe: The recipe that was run.
        job: Its job, after training.
        base_model: The source of the component that the recipe does not train.
        recipe_metrics: The return value of `recipe.train`.

    Returns:
        The metrics recorded in the manifest, and the distances between the validation signatures.
        The latter is empty if there were too few signatures to calibrate.
    """
    directory, is_detector = job.output_directory, recipe.component == "detector"
    for name in base_model.manifest.files:
        if name.startswith(DETECTOR_FILE_PREFIXES) != is_detector:
            (directory / name).write_bytes(base_model.read_file(name))
    records = get_inherited_records(recipe, base_model)
    preprocessing = recipe.preprocessing or base_model.manifest.preprocessing
    manifest = write_manifest(
        directory,
        base_model.manifest,
        preprocessing=preprocessing,
        recipes=records,
        format=MANIFEST_FORMAT,
    )

    training_items, validation_items = (
        [item for dataset in job.datasets for item in dataset.get_items(split)]
        for split in (Split.TRAIN, Split.VALIDATION)
    )
    metrics = dict(recipe_metrics)
    if is_detector:
        pages = [page for page in job.pages if page in validation_items]
        logger.info("Selecting the confidence threshold on %d validation pages.", len(pages))
        (page_results,) = detection.detect_pages(pages, [Model(directory, get_cpu_count())])
        min_confidence = detection.select_min_confidence(page_results)
        metrics |= detection.compute_detection_metrics(page_results, min_confidence)
        manifest = write_manifest(directory, manifest, least_confidence=min_confidence)
    # A new detector segments ink differently, which changes scores, so it also needs calibration.
    samples = [item for item in validation_items if isinstance(item, Sample)]
    if _can_calibrate(samples):
        distances, error_rates = _calibrate_model(directory, samples)
        metrics |= error_rates
    else:
        distances = []
        write_calibration(directory, _remove_thresholds(read_calibration(base_model)))

    trained_on = group_names_by_corpus(training_items)
    if job.initial_model:
        for corpus, names in job.initial_model.manifest.recipes[recipe_name].trained_on.items():
            trained_on[corpus] = sorted({*names, *trained_on.get(corpus, ())})
    record = TrainingRecord(
        settings=job.settings.model_dump(
            mode="json", exclude={"init", "weights", "distractors", "fonts"}
        )
        | {"fine_tuned": bool(job.initial_model), "workers": job.trainer.worker_count},
        trained_on=trained_on,
        tuned_on=group_names_by_corpus(validation_items),
        figures={name: round(value, 4) for name, value in metrics.items()},
    )
    write_manifest(directory, manifest, recipes=records | {recipe_name: record})
    return record.figures, distances


def _can_calibrate(samples: Iterable[Sample]) -> bool:
    """Return whether a writer has two genuine signatures, and a forgery or an impostor."""
    writers = [writer for writer in group_by_writer(samples) if any(s.is_genuine for s in writer)]
    writer_counts = Counter(writer[0].corpus for writer in writers)
    return any(
        sum(sample.is_genuine for sample in writer) > 1
        and (writer_counts[writer[0].corpus] > 1 or not all(s.is_genuine for s in writer))
        for writer in writers
    )


def _calibrate_model(
    directory: Path, samples: list[Sample]
) -> tuple[list[WriterDistances], dict[str, float]]:
    """Write the calibration. Return the distances and one-reference EERs of the unaltered scans."""
    logger.info("Calibrating on %d validation signatures.", len(samples))
    models = [Model(directory, get_cpu_count())]
    page_conditions = [name for name in CALIBRATION_CONDITIONS if name in PAGE_CONDITIONS]
    crop_conditions = [name for name in CALIBRATION_CONDITIONS if name not in PAGE_CONDITIONS]
    (distances,) = measure_distances(samples, models, crop_conditions).distances
    page_samples = _subsample_per_writer(samples)
    distances |= measure_distances(page_samples, models, page_conditions).distances[0]
    write_calibration(directory, calibration := fit_calibration(distances))
    scanned = {"scanned": distances["scanned"]}
    return distances["scanned"], {
        f"{metrics.corpus} {forgery_type} EER": forgery_metrics.eer[0]
        for metrics in evaluate_distances(scanned, calibration, TargetErrorRates(), [1])
        for forgery_type in ("skilled", "random")
        if (forgery_metrics := getattr(metrics, forgery_type))
    }


def _subsample_per_writer(samples: list[Sample]) -> list[Sample]:
    """Limit the samples of each writer for the page conditions, which take five times as long.

    The confidence intervals depend more on the number of writers than on the samples per writer.
    """
    selected = []
    for writer_samples in group_by_writer(samples):
        for is_genuine, max_count in ((True, MAX_CALIBRATED_REFERENCE_COUNT + 2), (False, 6)):
            candidates = [sample for sample in writer_samples if sample.is_genuine is is_genuine]
            order = create_rng(writer_samples[0].writer).permutation(len(candidates))
            selected += [candidates[index] for index in order[:max_count]]
    return selected


def _remove_thresholds(calibration: Calibration) -> Calibration:
    empty: dict[str, Any] = {"skilled": {}, "random": {}, "genuine": {}}
    scales = calibration.scales.items()
    return Calibration(scales={count: scale.model_copy(update=empty) for count, scale in scales})
