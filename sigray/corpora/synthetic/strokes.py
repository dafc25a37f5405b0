"""Interpolation and rasterization of pen strokes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sigray.corpora.synthetic.alphabet import Stroke
from sigray.imaging import GrayImage

_POINTS_PER_SEGMENT = 8
_OVERSAMPLING = 3
_PRESSURE_LEVELS = 10
_CATMULL_ROM_BASIS = np.vander(np.arange(_POINTS_PER_SEGMENT) / _POINTS_PER_SEGMENT, 4) @ (
    np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2
)


def interpolate_stroke(points: Stroke, smoothing: float) -> Stroke:
    """Return a Catmull-Rom spline through `points`, blurred by a Gaussian of sigma `smoothing`."""
    padded = np.vstack([points[0], points, points[-1]])
    windows = padded[np.arange(len(points) - 1)[:, None] + np.arange(4)]
    path = np.vstack([*(_CATMULL_ROM_BASIS @ windows), points[-1]])
    smoothed = cv2.GaussianBlur(path, (1, 21), 0, sigmaY=smoothing, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(smoothed, float)


def sample_noise(rng: Generator, positions: NDArray[np.float64], period: float) -> np.ndarray:
    """Return piecewise linear noise at `positions`, with a standard normal knot every `period`."""
    knots = np.arange(positions.min(), positions.max() + 2 * period, period)
    return np.asarray(np.interp(positions, knots, rng.normal(size=len(knots))))


def render_strokes(
    paths: Sequence[Stroke], pen_width: float, rng: Generator, margin: int, is_slow: bool
) -> GrayImage:
    """Rasterize pen paths on a white background.

    Args:
        paths: The paths, in pixels.
        pen_width: The approximate stroke width at full pressure, in pixels.
        rng: The source of the pressure, tremor and ink darkness.
        margin: The blank border around the strokes, in pixels.
        is_slow: Whether to imitate slow writing, with tremor, even pressure and blunt ends.
    """
    segments, pressures = [], []
    for path in paths:
        steps = np.diff(path, axis=0, prepend=path[:1])
        step_lengths = np.hypot(*steps.T)
        arc = np.cumsum(step_lengths)
        if is_slow:
            path = path + 0.4 * np.column_stack([sample_noise(rng, arc, 5) for _ in range(2)])
            pressure = 0.78 + 0.07 * sample_noise(rng, arc, 25)
        else:
            # Pressure is higher on downstrokes, and tapers at both ends of a stroke.
            pressure = 0.7 - 0.2 * steps[:, 1] / (step_lengths + 0.3)
            pressure += 0.1 * sample_noise(rng, arc, 40)
            pressure *= np.minimum(0.6 + arc / 12, 1)
            pressure *= np.minimum(0.25 + (arc[-1] - arc) / min(25, arc[-1] / 3 + 0.1), 1)
        segments.append(np.stack([path[:-1], path[1:]], axis=1))
        pressures.append(pressure[1:])
    lines = np.concatenate(segments) * (1, -1)
    lines += margin - lines.min(axis=(0, 1))
    width, height = (int(side) + margin + 1 for side in lines.max(axis=(0, 1)))
    oversampled_lines = np.rint(lines * _OVERSAMPLING).astype(np.int32)
    levels = np.clip(np.concatenate(pressures) * _PRESSURE_LEVELS, 1, _PRESSURE_LEVELS).astype(int)
    canvas = np.full((height * _OVERSAMPLING, width * _OVERSAMPLING), 255, np.uint8)
    min_gray = rng.uniform(5, 45)
    for level in np.unique(levels):
        force = level / _PRESSURE_LEVELS
        thickness = max(round(pen_width * _OVERSAMPLING * (0.35 + 0.7 * force)), 1)
        gray = min_gray + 125 * (1 - force)
        cv2.polylines(canvas, list(oversampled_lines[levels == level]), False, (gray,), thickness)
    image = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(image, (3, 3), 0.45), np.uint8)
