"""The image quality check, which keeps an incomplete genuine signature from being rejected."""

import numpy as np

from sigray.detection import Detection
from sigray.imaging import (
    Box,
    GrayImage,
    InkMap,
    convert_to_gray,
    get_image_box,
    get_ink_bounding_box,
    normalize_background,
    resize,
)
from sigray.imaging.ink import compute_solid_mask

MIN_SIGNATURE_LENGTH, MIN_SIGNATURE_HEIGHT = 70, 16
"""In pixels. A smaller signature lacks the detail that distinguishes a forgery."""
MIN_STROKE_CONTRAST = 32
"""The minimum difference between the strokes and a white background, in gray levels."""
TRUNCATION_STROKE_COUNTS = 6, 6, 7, 7
"""How many strokes cross the left, right, top or bottom edge of a truncated signature."""
MAX_AMBIGUOUS_RATIO = 0.3
"""The maximum ratio of the ink that the segmentation is unsure of."""
MAX_OCCLUSION_RATIO = 0.04
"""The maximum area of solid regions in and around a signature's box, relative to the box."""


def is_legible(detection: Detection) -> bool:
    """Return whether a signature is large, dark, complete and unoccluded enough to verify."""
    ink = detection.ink
    box = get_ink_bounding_box(ink)
    is_small = max(box[2:]) < MIN_SIGNATURE_LENGTH or min(box[2:]) < MIN_SIGNATURE_HEIGHT
    if is_small or detection.ambiguous_ratio > MAX_AMBIGUOUS_RATIO:
        return False
    pixels = resize(convert_to_gray(detection.crop.pixels), *ink.shape[::-1])
    contrast = 255 - np.percentile(normalize_background(pixels)[ink > 0.1], 20)
    is_faint = contrast < MIN_STROKE_CONTRAST
    return not (is_faint or _is_truncated(ink, box) or _is_occluded(pixels, box))


def _is_truncated(ink: InkMap, box: Box) -> bool:
    """Return whether strokes cross one edge while a margin opposite rules out a tight crop."""
    height, width = ink.shape
    edges = ink[:, 0], ink[:, -1], ink[0], ink[-1]
    opposite_margins = (
        (width - box.width) / box.width,
        box.x / box.width,
        (height - box.height) / box.height,
        box.y / box.height,
    )
    return any(
        margin > 0.04 and np.count_nonzero(np.diff(edge > 0.3, prepend=False)) >= 2 * count - 1
        for edge, margin, count in zip(
            edges, opposite_margins, TRUNCATION_STROKE_COUNTS, strict=True
        )
    )


def _is_occluded(pixels: GrayImage, box: Box) -> bool:
    solid_mask = compute_solid_mask(pixels, round(box.area**0.5 / 6) + 1)
    region = box.expand(box.width // 8, box.height // 8).intersection(get_image_box(pixels))
    return bool(solid_mask[region.slices].sum() > MAX_OCCLUSION_RATIO * box.area)
