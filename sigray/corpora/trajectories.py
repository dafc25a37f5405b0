"""Read the pen trajectories of SVC2004 and MOBISIG, and render them as scanned signatures."""

import hashlib
import io

import cv2
import numpy as np

from sigray.errors import UnreadableError
from sigray.imaging import GrayImage

TRAJECTORY_SUFFIXES = {".csv", ".txt"}
RENDERED_PIXEL_COUNT = 70_000
SUPERSAMPLING = 2
MARGIN = 12
POINTS_PER_SEGMENT = 6
TONE_LEVEL_COUNT = 8


def read_trajectory(content: bytes) -> list[np.ndarray]:
    """Return the strokes of a trajectory file, each [point_count, 2] with y pointing down.

    An SVC2004 file has a point count, then rows of `x y time pen`, with y pointing up and `pen`
    equal to 0 on a stroke's first point. A MOBISIG file is a CSV table in which a stroke starts
    where both velocities are 0.

    Raises:
        UnreadableError: The content is in neither format, or has no pen movement.
    """
    try:
        if content.lstrip()[:1].isdigit():
            rows = np.loadtxt(io.BytesIO(content), skiprows=1, usecols=(0, 1, 3), ndmin=2)
            points, is_start = rows[:, :2] * (1, -1), rows[:, 2] == 0
        else:
            table = np.genfromtxt(io.BytesIO(content), delimiter=",", names=True, ndmin=1)
            points = np.column_stack([table["x"], table["y"]])
            is_start = (table["velocityx"] == 0) & (table["velocityy"] == 0)
    except (ValueError, IndexError) as error:
        raise UnreadableError(
            f"The file is not an SVC2004 or MOBISIG trajectory: {error}"
        ) from error
    if len(points) < 2 or not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise UnreadableError(f"The trajectory's {len(points)} points have no pen movement.")
    return [stroke for stroke in np.split(points, np.flatnonzero(is_start)) if len(stroke)]


def render_trajectory(content: bytes) -> GrayImage:
    """Draw a trajectory file with a pen that is random, but the same for the same points.

    The tone gets lighter as the pen moves faster, as a ballpoint's does.
    """
    from scipy.interpolate import CubicSpline

    strokes = read_trajectory(content)
    points = np.concatenate(strokes)
    rng = np.random.default_rng(list(hashlib.sha256(points.tobytes()).digest()))
    extent = np.ptp(points, axis=0)
    scale = SUPERSAMPLING * (RENDERED_PIXEL_COUNT / extent.clip(extent.max() / 8).prod()) ** 0.5
    segments = []
    for stroke in strokes:
        stroke = (stroke - points.min(axis=0)) * scale + MARGIN * SUPERSAMPLING
        # Repeating the last point gives a single-point stroke a segment, which is drawn as a dot.
        stroke = np.vstack([stroke, stroke[-1]])
        times = np.linspace(0, len(stroke) - 1, len(stroke) * POINTS_PER_SEGMENT)
        path = CubicSpline(np.arange(len(stroke)), stroke, bc_type="natural")(times)
        segments.append(np.stack([path[:-1], path[1:]], axis=1))
    lines = np.concatenate(segments)
    speeds = np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1)
    levels = (np.minimum(speeds / (np.percentile(speeds, 95) + 1e-6), 1) * TONE_LEVEL_COUNT).round()
    width, height = (extent * scale / SUPERSAMPLING).astype(int) + 2 * MARGIN
    canvas = np.full((height * SUPERSAMPLING, width * SUPERSAMPLING), 255, np.uint8)
    pen_width, darkest, fading = rng.uniform(4, 8), rng.uniform(10, 70), rng.uniform(20, 110)
    for level in np.unique(levels)[::-1]:
        speed = level / TONE_LEVEL_COUNT
        selected = list(np.rint(lines[levels == level] * 16).astype(np.int32))
        thickness = round(pen_width * (1 - 0.3 * speed))
        cv2.polylines(canvas, selected, False, (darkest + fading * speed,), thickness, shift=4)
    image = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(image, (3, 3), 0.6), np.uint8)
