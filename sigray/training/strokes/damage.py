"""What cleaning a real page leaves of a signature: gaps in it, and scraps of other things."""

import cv2
import numpy as np

from sigray.imaging import InkMap, get_ink_bounding_box, resize
from sigray.training.detector import clutter

Rng = np.random.Generator


def apply_degradations(ink: InkMap, rng: Rng) -> InkMap:
    """The ink, on a slightly larger sheet, with one or two kinds of harm done to it."""
    degraded = np.pad(ink, len(ink) // 6)
    for degradation_index in rng.permutation(len(_DEGRADATIONS))[: rng.integers(1, 3)]:
        _DEGRADATIONS[degradation_index](degraded, rng)
    return degraded if get_ink_bounding_box(degraded).area else ink


def _add_ruled_line(ink: InkMap, rng: Rng) -> None:
    """A ruled line, taken out with the strokes on it, or left where it touched them."""
    y = int(len(ink) * rng.uniform(0.55, 0.85))
    band = ink[y : y + int(rng.integers(2, 6))]
    if rng.random() < 0.5:
        band[:] = 0
    else:
        reach = np.ones((9, int(np.exp(rng.uniform(1.5, 4.5)))), np.uint8)
        band[:] = cv2.dilate(band, reach) > 0.3


def _add_stamp_arcs(ink: InkMap, rng: Rng) -> None:
    """Arcs of a ring that lay over one end."""
    height, width = ink.shape
    radius, side = int(height * rng.uniform(0.3, 0.9)), rng.choice([-1, 1])
    x = width * (0.5 + side * rng.uniform(0.3, 0.45)) + side * radius
    center, facing = (int(x), int(height * rng.uniform(0.2, 0.8))), 90 + 90 * side
    for size in (radius, radius * 4 // 5)[: rng.integers(1, 3)]:
        start, end = facing - rng.uniform(-10, 40), facing + rng.uniform(10, 40)
        cv2.ellipse(ink, center, (size, size), 0, start, end, (1,), int(rng.integers(1, 4)))


def _add_print(ink: InkMap, rng: Rng) -> None:
    """A few letters of the line above or below."""
    height, width = ink.shape
    size = max(ink.size**0.5 * rng.uniform(0.04, 0.09), 4)
    text = clutter.render_print(rng, size, 1)[:, : int(size * rng.uniform(1, 3.5))]
    y = height * rng.choice([0.15, 0.8]) + rng.normal(0, size / 2)
    clutter.paste_ink(ink, text, width * rng.uniform(0.1, 0.8), y - size / 2)


def _erase_patch(ink: InkMap, rng: Rng) -> None:
    """A piece that was taken for print, or that lay outside the box."""
    height, width = ink.shape
    center = int(width * rng.beta(0.7, 0.7)), int(height * rng.random())
    axes = int(width * rng.uniform(0.04, 0.14)), int(height * rng.uniform(0.1, 0.4))
    cv2.ellipse(ink, center, axes, 0, 0, 360, (0,), cv2.FILLED)


def _fade_strokes(ink: InkMap, rng: Rng) -> None:
    """Strokes that a photocopier broke up."""
    height, width = ink.shape
    grain = resize(rng.random((height // 5 + 1, width // 5 + 1), np.float32), width, height)
    ink *= ink * grain > rng.uniform(0.1, 0.3)


_DEGRADATIONS = _add_ruled_line, _add_stamp_arcs, _add_print, _erase_patch, _fade_strokes
