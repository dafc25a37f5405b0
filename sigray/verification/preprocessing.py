"""Conversion of a signature's ink to the fixed-size input of an encoder."""

from collections.abc import Callable

import cv2
import numpy as np

from sigray.imaging import InkMap, convert_to_ink_map, get_ink_bounding_box, rescale, resize

STROKES_HEIGHT, STROKES_WIDTH = 128, 256
EXTENT_IN_STD = np.array([2.2, 2.6])
"""The half-width and half-height of the `strokes` input, in standard deviations of the ink."""
CANVAS_SHAPE, CANVAS_CROP_SHAPE = (170, 242), (150, 220)
"""The height and width of SigNet's canvas, and of the crop of it that the network receives."""
SQUARE_SIDE = 128


def crop_and_normalize_contrast(ink: InkMap) -> InkMap:
    """Crop to the ink with a 4-pixel margin and scale it to full strength, for a preprocessor."""
    if not (box := get_ink_bounding_box(ink)).area:
        return ink
    # Darker print, removed by segmentation, may have set the scale and left the signature faint.
    ink = ink[box.slices]
    full_strength = np.percentile(ink[ink > 0.4 * ink.max()], 85)
    return np.pad(np.minimum(ink / np.float32(full_strength), 1), 4)


def normalize_strokes(ink: InkMap, jitter: np.ndarray | None = None) -> InkMap:
    """Center the ink and scale it by its standard deviation along each axis.

    The output is invariant to margins, resolution and size. Rotation is preserved, because it is a
    writer's trait that forgers often miss.

    Args:
        ink: The signature, [height, width].
        jitter: An affine transform about the output's center, [2, 3], for data augmentation.

    Returns:
        The ink at [STROKES_HEIGHT, STROKES_WIDTH].
    """
    if not ink.any():
        return np.zeros((STROKES_HEIGHT, STROKES_WIDTH), np.float32)
    center, std = _compute_center_and_std(ink)
    output_center = np.array([STROKES_WIDTH, STROKES_HEIGHT]) / 2
    linear = np.diag(output_center / EXTENT_IN_STD / std)
    if jitter is not None:
        linear, output_center = jitter[:, :2] @ linear, output_center + jitter[:, 2]

    # `warpAffine` does not antialias, so render at double size from a source reduced to match.
    size = np.array(ink.shape[::-1])
    reduced_size = np.maximum(size * np.minimum(2 * np.hypot(*linear), 1), 1).round().astype(int)
    linear, center = 2 * linear * size / reduced_size, (center + 0.5) * reduced_size / size - 0.5
    matrix = np.column_stack([linear, 2 * output_center - 0.5 - linear @ center])
    double_size = 2 * STROKES_WIDTH, 2 * STROKES_HEIGHT
    warped = cv2.warpAffine(resize(ink, *reduced_size), matrix, double_size)
    return resize(np.asarray(warped, np.float32), STROKES_WIDTH, STROKES_HEIGHT)


def warp_grid_to_image(grid: InkMap, ink: InkMap) -> InkMap:
    """Map a grid of values over `normalize_strokes(ink)` back to the coordinates of `ink`."""
    center, std = _compute_center_and_std(ink)
    grid_size = np.array(grid.shape[::-1])
    scale = grid_size / 2 / EXTENT_IN_STD / std
    matrix = np.column_stack([np.diag(scale), grid_size / 2 - 0.5 - scale * center])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(grid, matrix, ink.shape[::-1], flags=flags), np.float32)


def compute_thumbnail(ink: InkMap) -> InkMap:
    """Return the image that copy detection compares: the normalized strokes at half size."""
    return rescale(normalize_strokes(crop_and_normalize_contrast(ink)), 0.5)


def center_on_canvas(ink: InkMap) -> InkMap:
    """Apply the preprocessing of SigNet (Hafemann, Sabourin and Oliveira, 2017).

    The ink above Otsu's threshold is placed by its center of mass on an image of `CANVAS_SHAPE`.
    The paper fixes the canvas size for each corpus. Input resolution varies here, so the ink is
    instead scaled to just fit the central `CANVAS_CROP_SHAPE`.
    """
    levels = (ink * 255).round().astype(np.uint8)
    mask = levels > cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)[0]
    if not mask.any():
        return np.zeros(CANVAS_SHAPE, np.float32)
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    ink = (ink * mask)[y : y + height, x : x + width]
    center, _ = _compute_center_and_std(ink)
    half_extent = np.maximum(center + 0.5, np.array([width, height]) - center - 0.5)
    ink = rescale(ink, float((np.array(CANVAS_CROP_SHAPE[::-1]) / 2 / half_extent).min()))
    shift = ((np.array(CANVAS_SHAPE[::-1]) - 1) / 2 - _compute_center_and_std(ink)[0]).round()
    canvas = cv2.warpAffine(ink, np.column_stack([np.eye(2), shift]), CANVAS_SHAPE[::-1])
    return np.asarray(canvas, np.float32)


def binarize_to_square(ink: InkMap) -> InkMap:
    """Smooth, binarize, pad and resize to [SQUARE_SIDE, SQUARE_SIDE], for the Xception model."""
    smoothed = cv2.medianBlur((ink * 255).round().astype(np.uint8), 3)
    _, binary = cv2.threshold(smoothed, 0, 255, cv2.THRESH_OTSU)
    paddings = [max(ink.shape) - side for side in ink.shape]
    square = np.pad(binary, [(padding // 2, padding - padding // 2) for padding in paddings])
    return resize(convert_to_ink_map(np.asarray(square, np.uint8)), SQUARE_SIDE, SQUARE_SIDE)


def _compute_center_and_std(ink: InkMap) -> tuple[np.ndarray, np.ndarray]:
    """Return the center of mass and the standard deviation, each as (x, y)."""
    moments = cv2.moments(ink)
    center = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    std = np.sqrt((np.array([moments["mu20"], moments["mu02"]]) / moments["m00"]).clip(1))
    return center, std.clip(std.max() / 12)


PREPROCESSORS: dict[str, Callable[[InkMap], InkMap]] = {
    "strokes": normalize_strokes,
    "square": binarize_to_square,
    "canvas": center_on_canvas,
}
"""The function for each value of `preprocessing` in a manifest."""
