"""The second detection stage: classify a candidate, and separate its ink from everything else."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sigray.detection.windows import build_window_input
from sigray.imaging import (
    ConnectedComponents,
    Crop,
    GrayImage,
    InkMap,
    convert_to_gray,
    extract_ink,
    pad_to_multiple,
    rescale,
    resize,
)
from sigray.model import Model

INK_INPUT_PIXELS = 40_000
"""The input size of a graph that takes extracted ink of any shape, instead of a window."""
MIN_SKEW_DEGREES = 2.5
"""A smaller skew is within the network's error and a signer's variation, and is not corrected."""
WHOLE_COMPONENT_RATIO = 0.93
"""A connected component with this ratio of its ink in the mask is kept whole."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The output of the `cleaner` graph for a crop.

    Attributes:
        ink: The candidate's handwriting, aligned with the crop.
        confidence: The probability that the candidate is one signature. For a graph without that
            output, it is the ratio of the crop's ink that is handwriting.
        skew_degrees: The clockwise angle of the print and ruled lines around the candidate.
        ambiguous_ratio: The ratio of `ink` on which the mask's probability is below 0.8.
    """

    ink: InkMap
    confidence: float
    skew_degrees: float = 0
    ambiguous_ratio: float = 0


def segment_crop(crop: Crop, model: Model) -> Segmentation:
    """Segment and classify the handwriting that `crop.box` indicates."""
    gray = convert_to_gray(crop.pixels)
    if not has_classifier(model):
        return _segment_extracted_ink(gray, model)
    window = np.divide(build_window_input(crop.pixels, crop.box)[None], 255, dtype=np.float32)
    mask_logits, predictions = model.run_graph_outputs("cleaner", window)
    probabilities = _resize_probabilities(mask_logits[0, 0], gray)
    ink = extract_ink(gray, probabilities > 0.3)
    is_ambiguous = resize(probabilities, *ink.shape[::-1]) < 0.8
    logit, window_angle = predictions[0].tolist()
    stretch = window.shape[2] / window.shape[3] * gray.shape[1] / gray.shape[0]
    skew_degrees = math.degrees(math.atan(math.tan(window_angle) / stretch))
    return Segmentation(
        ink,
        confidence=(1 + math.tanh(logit / 2)) / 2,
        skew_degrees=skew_degrees if abs(skew_degrees) >= MIN_SKEW_DEGREES else 0,
        ambiguous_ratio=float(ink[is_ambiguous].sum()) / max(float(ink.sum()), 1),
    )


def has_classifier(model: Model) -> bool:
    """Return whether the `cleaner` graph classifies windows. In format 1 it only segments ink."""
    return model.count_outputs("cleaner") > 1


def _segment_extracted_ink(gray: GrayImage, model: Model) -> Segmentation:
    ink = extract_ink(gray)
    view = rescale(ink, (INK_INPUT_PIXELS / ink.size) ** 0.5)
    logits = model.run_graph("cleaner", pad_to_multiple(view, 16)[None, None])[0, 0]
    probabilities = _resize_probabilities(logits[: view.shape[0], : view.shape[1]], ink)
    components = ConnectedComponents(ink > 0)
    weights = components.gather_values(ink)
    is_kept = components.gather_values(probabilities) > 0.1
    totals = components.sum_by_component(weights)
    is_whole = components.sum_by_component(weights * is_kept) > WHOLE_COMPONENT_RATIO * totals
    kept = weights * (is_kept | is_whole.take(components.pixel_labels))
    return Segmentation(components.scatter_values(kept), float(kept.sum() / max(totals.sum(), 1)))


def _resize_probabilities(logits: InkMap, image: GrayImage | InkMap) -> InkMap:
    return np.asarray(cv2.resize(np.tanh(logits / 2) / 2 + 0.5, image.shape[::-1]), np.float32)
