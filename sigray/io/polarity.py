"""Detection and inversion of negative (white-on-black) scans."""

import numpy as np

from sigray.imaging import GrayImage
from sigray.io.page import Page

_MAX_SAMPLE_SIDE = 600
_WINDOW_SIZE = 31  # In subsampled pixels; more than twice the width of a thick stroke.
_NOISE_LEVEL = 24  # The maximum contrast of paper grain and shading, in gray levels.


def normalize_polarity(page: Page) -> Page:
    """Return `page` inverted if it is a negative, and unchanged otherwise."""
    return page.map_images(np.invert) if _is_negative(page.pixels) else page


def _is_negative(pixels: GrayImage) -> bool:
    """Return whether thin features are mostly lighter than their local background."""
    # Strided subsampling preserves the contrast of thin strokes, which averaging would reduce.
    stride = -(-max(pixels.shape) // _MAX_SAMPLE_SIDE)
    sample = np.ascontiguousarray(pixels[::stride, ::stride])
    if np.count_nonzero(sample < 128) < sample.size / 3:
        return False

    import cv2  # Slow to import, and almost every page returns above.

    background = cv2.medianBlur(sample, _WINDOW_SIZE)
    # The corner of a page on a black scanner bed also differs from the median. Subtracting the
    # background's gradient discounts pixels near such an edge.
    kernel = np.ones((_WINDOW_SIZE, _WINDOW_SIZE), np.uint8)
    gradient = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, kernel)
    contrast = sample.astype(np.int16) - background.astype(np.int16)
    strength = np.maximum(np.abs(contrast) - gradient.astype(np.int16) - _NOISE_LEVEL, 0)
    return bool(strength[contrast > 0].sum() > 2 * strength[contrast < 0].sum())
