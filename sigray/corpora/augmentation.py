"""Transformations of ink maps that simulate a different pen or scanner."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from sigray.imaging import InkMap, rescale

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def estimate_stroke_width(ink: InkMap) -> float:
    """Return the mean stroke width in pixels: the ink area divided by half its perimeter."""
    perimeter = cv2.magnitude(cv2.Sobel(ink, -1, 1, 0), cv2.Sobel(ink, -1, 0, 1)).sum() / 8
    return float(2 * ink.sum() / max(perimeter, 1))


def scale_stroke_width(ink: InkMap, factor: float) -> InkMap:
    """Dilate or erode `ink` so that its strokes are about `factor` times as wide."""
    morph = cv2.dilate if factor > 1 else cv2.erode
    radius = abs(factor - 1) * estimate_stroke_width(ink) / 2
    if factor < 1:
        radius = min(radius, 0.75)  # More erosion would erase thin strokes.
    while radius > 0:
        weight = min(radius, 1)
        blended = cv2.addWeighted(morph(ink, _CROSS_KERNEL), weight, ink, 1 - weight, 0)
        ink, radius = np.asarray(blended, np.float32), radius - 1
    return ink


def redraw_strokes(ink: InkMap, width: float) -> InkMap:
    """Draw the skeleton of `ink` with a uniform `width`, which removes all traits of the pen."""
    background = ~skeletonize(cv2.GaussianBlur(ink, (3, 3), 0) > 0.15)
    distance = cv2.distanceTransform(background.astype(np.uint8), cv2.DIST_L2, 3)
    strokes = np.clip(width / 2 + 0.5 - distance, 0, 1)
    return np.asarray(cv2.GaussianBlur(strokes, (3, 3), 0), np.float32)


def binarize_ink(ink: InkMap, scale: float, rng: np.random.Generator) -> InkMap:
    """Resize `ink` by `scale` and threshold it with noise, which gives the edges of a fax."""
    resized = rescale(ink, scale)
    noise = rng.random(resized.shape, np.float32) * 0.16
    threshold = rng.uniform(0.2, 0.5) * float(resized.max())
    return (resized + noise > max(threshold, 0.1) + 0.08).astype(np.float32)
