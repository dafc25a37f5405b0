"""Ink extraction that is invariant to paper color, lighting and ink darkness."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from sigray.imaging.components import ConnectedComponents
from sigray.imaging.images import GrayImage, InkMap, limit_pixel_count, resize

MAX_INK_PIXELS = 300_000
"""Larger images are downscaled before extraction. This fits a large signature at 300 dpi."""

MIN_INK_CONTRAST = 18
"""The minimum difference between ink and a white background, in gray levels."""


def normalize_background(image: GrayImage) -> GrayImage:
    """Return the image with a uniformly white background, whatever its tint and lighting."""
    height, width = image.shape
    # Morphological closing of a coarse copy removes the strokes and keeps the shadows.
    step = max((height * width) ** 0.5 / 64, 2)
    coarse_image = resize(image, round(width / step), round(height / step))
    background = cv2.morphologyEx(coarse_image, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    background = cv2.resize(cv2.blur(background, (3, 3)), (width, height))
    return np.asarray(cv2.divide(image, background, scale=255), np.uint8)


def extract_ink(image: GrayImage, mask: NDArray[np.bool_] | None = None) -> InkMap:
    """Return the ink of `image` without speckle noise, downscaled to `MAX_INK_PIXELS`.

    With a `mask` of the shape of `image`, only the ink inside it is returned, and only that ink
    sets the contrast.
    """
    darkness = 255 - normalize_background(limit_pixel_count(image, MAX_INK_PIXELS))
    cumulative = _compute_cumulative_histogram(darkness)
    background, percentile_70 = np.searchsorted(cumulative, cumulative[-1] * np.array([0.5, 0.7]))
    if mask is not None:
        selection = resize(mask.view(np.uint8), *darkness.shape[::-1])
        # Where dark print crosses a pale stroke, it is clipped to the stroke's own tone.
        cumulative = _compute_cumulative_histogram(darkness, selection)
        stroke_tone = int(np.searchsorted(cumulative, 0.95 * cumulative[-1]))
        darkness = np.minimum(darkness, stroke_tone) * selection
        cumulative = _compute_cumulative_histogram(darkness)
    otsu_threshold, _ = cv2.threshold(darkness, 0, 255, cv2.THRESH_OTSU)
    # Estimate the noise floor, so that contrast stretching does not turn a blank page into ink.
    noise_floor = min(background + 5 * (percentile_70 - background), background + 40)
    high = int(min(max(otsu_threshold, noise_floor + MIN_INK_CONTRAST / 2, MIN_INK_CONTRAST), 254))
    if not (ink_pixel_count := cumulative[-1] - cumulative[high]):
        return np.zeros(darkness.shape, np.float32)
    full_strength = np.searchsorted(cumulative, cumulative[high] + 0.8 * ink_pixel_count)
    low = min(max(noise_floor, background + 0.18 * (full_strength - background)), high)

    # Hysteresis thresholding: keep a component above `low` only if enough of it is much darker.
    components = ConnectedComponents(darkness > int(low))
    pixel_darkness = components.gather_values(darkness)
    dark_counts = components.sum_by_component(pixel_darkness > min((high + low) / 2, low + 25))
    is_kept = dark_counts >= max(3, dark_counts.sum() / 1500)
    lookup_table = np.clip((np.arange(256) - low) / (full_strength - low), 0, 1).astype(np.float32)
    intensities = lookup_table.take(pixel_darkness) * is_kept.take(components.pixel_labels)
    return components.scatter_values(intensities)


def _compute_cumulative_histogram(image: GrayImage, mask: GrayImage | None = None) -> np.ndarray:
    return cv2.calcHist([image], [0], mask, [256], [0, 256]).ravel().cumsum()


def compute_solid_mask(image: GrayImage, kernel_size: int) -> np.ndarray:
    """Return a mask that is 1 in the dark regions that contain a square of side `kernel_size`."""
    # The threshold is close to the darkest level, so that a shaded form field does not count.
    darkest, lightest = int(image.min()), int(image.max())
    is_dark = (image < math.ceil(darkest + (lightest - darkest) / 4)).view(np.uint8)
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    return np.asarray(cv2.morphologyEx(is_dark, cv2.MORPH_OPEN, kernel))
