"""Estimation of a page's rotation from its printed text.

Two cues are counted at each of the four rotations. Adjacent Latin letters share a baseline more
often than a top line, and periods and commas lie on the baseline. A confident estimate needs both
cues, because upright Cyrillic or Greek looks upside down by the first alone.

Rotations are in counterclockwise quarter turns.
"""

from typing import NamedTuple

import cv2
import numpy as np

from sigray.imaging import ConnectedComponents, GrayImage, normalize_background

_MAX_PAGE_PIXELS = 4_200_000  # about 200 dpi
_SAMPLE_WINDOW_RATIO = 0.3  # relative to the square root of the page's area
_MIN_SAMPLED_PAGE_PIXELS = 2_000_000  # a check or a card has too little text to sample
_MIN_COMPONENT_COUNT = 12
# Probe positions around a letter, relative to its height.
_RIGHT_OFFSETS = np.linspace(0, 0.5, 12)[:, None]
_UPPER_ROW_RATIOS = np.array([0.2, 0.45])[:, None, None]
_SIDE_OFFSETS = np.array([-0.15, 0, 0.15])[:, None]


class _OrientationCues(NamedTuple):
    """The evidence that text is upright at one rotation."""

    pair_count: int
    """Adjacent letters of different heights on the same baseline."""
    punctuation_count: int
    """Small components on the baseline, directly after a letter."""


class OrientationEstimate(NamedTuple):
    """The rotation that makes a page upright.

    Attributes:
        quarter_turns: The rotation to apply, or 0 if there is too little evidence.
        is_confident: Whether both cues clearly support `quarter_turns`.
        is_flip_ambiguous: Whether some evidence supports a further rotation of 180 degrees.
    """

    quarter_turns: int = 0
    is_confident: bool = False
    is_flip_ambiguous: bool = False


def estimate_orientation(image: GrayImage) -> OrientationEstimate:
    """Estimate the rotation that makes a page, [height, width], upright."""
    if image.size > _MIN_SAMPLED_PAGE_PIXELS:
        # Fast path: nearly every page is upright, and a small window is enough to show it.
        cues = _count_cues_by_rotation(_crop_densest_window(image), image.size)
        if max(cues, key=lambda cue: cue.pair_count) is cues[0] and not _is_favored(cues, 2):
            return OrientationEstimate(is_confident=_is_conclusive(cues, 0))
    cues = _count_cues_by_rotation(image, image.size)
    for rotation in range(4):
        if _is_conclusive(cues, rotation):
            return OrientationEstimate(rotation, is_confident=True)
    if not _has_horizontal_lines(cues, 1):
        return OrientationEstimate(is_flip_ambiguous=_is_favored(cues, 2))
    rotation = 1 if cues[1].pair_count >= cues[3].pair_count else 3
    is_ambiguous = _is_favored(cues, 4 - rotation) or not _is_favored(cues, rotation)
    return OrientationEstimate(rotation, is_flip_ambiguous=is_ambiguous)


def get_alternative_rotations(image: GrayImage) -> tuple[int, ...]:
    """Return the rotations that the text does not rule out, for a page assumed to be upright."""
    cues = _count_cues_by_rotation(image, image.size)
    return () if _is_conclusive(cues, 0) else (2,) if _has_horizontal_lines(cues, 0) else (1, 2, 3)


def _has_horizontal_lines(cues: list[_OrientationCues], rotation: int) -> bool:
    """Return whether text lines are horizontal, either way up, at `rotation` (0 or 1)."""
    horizontal_count, vertical_count = (
        cues[index].pair_count + cues[index - 2].pair_count for index in (rotation, 1 - rotation)
    )
    return horizontal_count >= 3 * vertical_count + 8


def _is_conclusive(cues: list[_OrientationCues], rotation: int) -> bool:
    """Return whether both cues are much stronger at `rotation` than at the alternatives."""
    other_pair_count = max(cues[index].pair_count for index in {0, 1, 2, 3} - {rotation})
    alternatives = {0, (rotation + 2) % 4} - {rotation}
    other_punctuation_count = max(cues[index].punctuation_count for index in alternatives)
    pair_count, punctuation_count = cues[rotation]
    has_more_pairs = pair_count >= 2 * other_pair_count + 15
    return has_more_pairs and punctuation_count >= 3 * other_punctuation_count + 6


def _is_favored(cues: list[_OrientationCues], rotation: int) -> bool:
    """Return whether the text looks more upright at `rotation` than at the opposite rotation."""
    (pair_count, punctuation_count), opposite = cues[rotation], cues[rotation - 2]
    if pair_count > opposite.pair_count and punctuation_count >= max(opposite.punctuation_count, 2):
        return True
    return punctuation_count >= 3 * opposite.punctuation_count + 4


def _crop_densest_window(image: GrayImage) -> GrayImage:
    """Return the square window with the highest edge density."""
    side = max(round(_SAMPLE_WINDOW_RATIO * image.size**0.5), 1)
    step = max(side // 40, 1)
    sample = np.ascontiguousarray(image[::step, ::step])
    edges = cv2.absdiff(sample, cv2.blur(sample, (3, 3)))
    density = cv2.boxFilter(edges, cv2.CV_32F, (40, 40), borderType=cv2.BORDER_CONSTANT)
    x, y = (max(step * coordinate - side // 2, 0) for coordinate in cv2.minMaxLoc(density)[3])
    return image[y : y + side, x : x + side]


def _count_cues_by_rotation(image: GrayImage, page_pixel_count: int) -> list[_OrientationCues]:
    """Return the cues at rotations 0 to 3, for a page or a window of it."""
    scale = (_MAX_PAGE_PIXELS / page_pixel_count) ** 0.5
    while scale < 1:
        # Down to half size, bilinear interpolation loses no stroke and is faster than averaging.
        step = max(scale, 0.5)
        image, scale = np.asarray(cv2.resize(image, None, fx=step, fy=step), np.uint8), scale / step
    _, ink = cv2.threshold(
        normalize_background(image), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU
    )
    components = ConnectedComponents(ink > 0)
    if components.count < _MIN_COMPONENT_COUNT:
        return [_OrientationCues(0, 0)] * 4
    x, y, width, height = _compute_component_boxes(components)
    label_image, cues = components.label_image, []
    for _ in range(4):
        cues.append(_count_cues(label_image, x, y, width, height))
        x, y, width, height = y, label_image.shape[1] - x - width, height, width
        label_image = np.rot90(label_image)
    return cues


def _compute_component_boxes(components: ConnectedComponents) -> np.ndarray:
    """Return x, y, width and height, [4, count], several times faster than OpenCV's statistics."""
    boxes, shape = np.zeros((4, components.count), int), components.label_image.shape
    for axis, coordinates in enumerate(np.divmod(components.pixel_indices, shape[1])[::-1]):
        boxes[axis, 1:] = coordinates.max()
        np.minimum.at(boxes[axis], components.pixel_labels, coordinates)
        np.maximum.at(boxes[axis + 2], components.pixel_labels, coordinates + 1)
    boxes[2:] -= boxes[:2]
    boxes[2:, 0] = shape[::-1]  # the background
    return boxes


def _count_cues(label_image: np.ndarray, *boxes: np.ndarray) -> _OrientationCues:
    """Count the cues at one rotation. `boxes` are the x, y, width and height of each label."""
    x, y, width, height = boxes
    is_letter = (height >= 7) & (height <= 60) & (width <= 1.4 * height)
    is_letter[0] = False
    letters = np.flatnonzero(is_letter)
    top, size, last_column = y[letters], height[letters], label_image.shape[1] - 1

    def get_labels(row_ratio: float | np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each letter, return the labels in `columns` at `row_ratio` of its height."""
        columns = np.minimum(np.maximum(columns, 0), last_column)
        return np.asarray(label_image[(top + row_ratio * size).astype(int), columns.astype(int)])

    def find_right_neighbors(row_ratio: float) -> np.ndarray:
        """For each letter, return the first label to its right within half its height, or 0."""
        labels = get_labels(row_ratio, (x + width)[letters] + _RIGHT_OFFSETS * size)
        return np.asarray(labels[(labels > 0).argmax(0), np.arange(len(letters))])

    neighbors = find_right_neighbors(0.5)
    min_height = np.minimum(size, height[neighbors])
    top_offset = np.abs(y[neighbors] - top) / min_height
    bottom_offset = np.abs(y[neighbors] + height[neighbors] - top - size) / min_height
    is_pair = (
        is_letter[neighbors] & (bottom_offset < 0.12) & (top_offset > 0.2) & (top_offset < 0.7)
    )

    neighbors = find_right_neighbors(0.9)
    width_ratio, height_ratio = width[neighbors] / size, height[neighbors] / size
    is_small = (width_ratio > 0.1) & (width_ratio < 0.45) & (height_ratio > 0.14)
    is_punctuation = is_small & (height_ratio < 0.7) & ((y[neighbors] - top) / size > 0.6)
    # On an upside-down page, accents and the dot of an i also match, but have a letter above them.
    center_x = x[neighbors] + width[neighbors] // 2
    is_punctuation &= ~get_labels(_UPPER_ROW_RATIOS, center_x + _SIDE_OFFSETS * size).any((0, 1))
    return _OrientationCues(int(is_pair.sum()), int(is_punctuation.sum()))
