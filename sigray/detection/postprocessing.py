"""The input of the `finder` graph, and the decoding of its output into boxes."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from sigray.detection.detections import Detection
from sigray.imaging import Box, GrayImage, InkMap, normalize_background

PAGE_PIXELS = 260_000
"""The pixel count to which a page is downscaled for detection: about 50 dpi."""
STRIDE = 8
"""Input pixels per heatmap cell, along each axis."""


class Candidate(NamedTuple):
    """A box from the `finder` graph, before segmentation."""

    box: Box
    confidence: float


def preprocess_page(image: GrayImage) -> InkMap:
    """Remove the background of a downscaled page and stretch its contrast."""
    darkness = 255 - normalize_background(image)
    cumulative = cv2.calcHist([darkness], [0], None, [256], [0, 256]).ravel().cumsum()
    full_strength = max(int(np.searchsorted(cumulative, 0.998 * cumulative[-1])), 70)
    lookup_table = np.minimum(np.arange(256, dtype="f4") / full_strength, 1)
    return np.asarray(cv2.LUT(darkness, lookup_table), np.float32)


def decode_boxes(maps: np.ndarray, min_confidence: float) -> list[Candidate]:
    """Return a box for each heatmap peak of at least `min_confidence`.

    `maps` is [5, rows, columns]: the confidence, then the distances to the left, top, right and
    bottom sides in pixels.
    """
    heatmap = maps[0]
    is_peak = (heatmap >= min_confidence) & (heatmap == cv2.dilate(heatmap, np.ones((3, 3), "u1")))
    candidates = []
    for row, column in np.argwhere(is_peak):
        left, top, right, bottom = maps[1:, row, column]
        x, y = (column + 0.5) * STRIDE - left, (row + 0.5) * STRIDE - top
        box = Box(round(x), round(y), round(left + right), round(top + bottom))
        candidates.append(Candidate(box, float(heatmap[row, column])))
    return candidates


def is_mostly_shared(first: Box, second: Box) -> bool:
    """Return whether most of the smaller box lies inside the larger one."""
    return first.intersection(second).area >= 0.6 * min(first.area, second.area)


def suppress_overlapping_boxes[ItemT: (Candidate, Detection)](
    items: list[ItemT], is_duplicate: Callable[[Box, Box], bool] = is_mostly_shared
) -> list[ItemT]:
    """Apply non-maximum suppression, and return the rest in descending order of confidence."""
    kept: list[ItemT] = []
    for item in sorted(items, key=lambda item: -item.confidence):
        if not any(is_duplicate(item.box, other.box) for other in kept):
            kept.append(item)
    return kept


def merge_adjacent_boxes(candidates: list[Candidate], max_gap_ratio: float) -> list[Candidate]:
    """Merge boxes on one line whose gap is below `max_gap_ratio` times their height.

    The result is in descending order of confidence.
    """
    merged: list[Candidate] = []
    for box, confidence in sorted(candidates, key=lambda candidate: candidate.box.x):
        for index, (left_box, left_confidence) in enumerate(merged):
            union, height = left_box.union(box), min(left_box.height, box.height)
            is_same_line = left_box.height + box.height - union.height > 0.7 * height
            if is_same_line and union.width - left_box.width - box.width < max_gap_ratio * height:
                merged[index] = Candidate(union, max(confidence, left_confidence))
                break
        else:
            merged.append(Candidate(box, confidence))
    return sorted(merged, key=lambda candidate: -candidate.confidence)
