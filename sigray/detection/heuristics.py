"""Rules that distinguish cropped signatures, pages, adjacent signatures and ink blots."""

from collections.abc import Sequence

import numpy as np

from sigray.detection.detections import Detection
from sigray.detection.segmentation import Segmentation
from sigray.imaging import Crop, InkMap, get_ink_bounding_box
from sigray.imaging.ink import compute_solid_mask

MAX_COMPONENT_COUNT = 150
"""A printed page has more connected components than this, even when downscaled."""
MIN_CROP_HANDWRITING_RATIO = 0.3
"""The minimum handwriting ratio of a cropped signature, both by ink and by bounding box area."""
DOMINANT_INK_RATIO = 0.6
"""Above this handwriting ratio, an image is a cropped signature whatever its area."""
MAX_SOLID_RATIO = 0.4
"""The maximum ratio of a signature's box that regions much thicker than a stroke may cover."""
MIN_SPLIT_GAP_RATIO = 5
"""At or above this `compute_gap_ratio`, the ink is more than one signature."""
MAX_WORD_ASPECT_RATIO = 2.3
"""Below this width-to-height ratio, a box is more often one word than a whole signature."""


def is_signature_crop(segmentation: Segmentation, ink: InkMap) -> bool:
    """Return whether the handwriting in `segmentation` is the main content of `ink`."""
    if segmentation.handwriting_ratio > DOMINANT_INK_RATIO:
        return True
    return (
        segmentation.handwriting_ratio > MIN_CROP_HANDWRITING_RATIO
        and get_ink_bounding_box(segmentation.ink).area
        > MIN_CROP_HANDWRITING_RATIO * get_ink_bounding_box(ink).area
    )


def is_solid_region(crop: Crop) -> bool:
    """Return whether the box is mostly a blot, whose extracted edge can resemble a stroke."""
    solid_mask = compute_solid_mask(crop.pixels, min(crop.box[2:]) // 3 + 1)
    return bool(solid_mask[crop.box.slices].mean() > MAX_SOLID_RATIO)


def compute_gap_ratio(ink: InkMap) -> float:
    """Return the normalized width of the widest blank band that divides the ink.

    Below 1, the ink is one signature. From 1 to `MIN_SPLIT_GAP_RATIO`, it is either a name in two
    words or two signatures.
    """
    ink = ink[get_ink_bounding_box(ink).slices]
    horizontal_gap, vertical_gap = _find_widest_gap(ink.sum(0)), _find_widest_gap(ink.sum(1))
    return float(max(horizontal_gap / (0.6 * len(ink)), vertical_gap / (0.06 * len(ink))))


def are_separate_signatures(parts: Sequence[Detection], gap_ratio: float) -> bool:
    """Return whether `parts` are separate signatures, as opposed to the words of one name."""
    if len(parts) != 2 or gap_ratio >= MIN_SPLIT_GAP_RATIO:
        return len(parts) > 1
    # Half of a genuine signature would be rejected, so splitting a line needs high confidence.
    upper, lower = sorted((part.box for part in parts), key=lambda box: box.y)
    is_same_line = lower.y < upper.y + upper.height / 2
    aspect_ratio = min(upper.width / upper.height, lower.width / lower.height)
    min_confidence = 0.8 if aspect_ratio < MAX_WORD_ASPECT_RATIO else 0.7
    return not is_same_line or min(part.confidence for part in parts) >= min_confidence


def _find_widest_gap(projection: np.ndarray) -> int:
    """Return the length of the longest blank run with at least 20% of the ink on each side."""
    ink_indices = np.flatnonzero(projection > 0.02 * projection.mean())
    preceding_ratio = projection.cumsum()[ink_indices[:-1]] / projection.sum()
    is_central = (preceding_ratio > 0.2) & (preceding_ratio < 0.8)
    return int(((np.diff(ink_indices) - 1) * is_central).max(initial=0))
