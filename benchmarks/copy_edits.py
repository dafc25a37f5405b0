"""Seeded edits that a forger, a camera or a scanner applies to a copy of a signature."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from sigray.corpora.augmentation import estimate_stroke_width, redraw_strokes
from sigray.corpora.conditions import simulate_fax
from sigray.corpora.synthetic import render_cheque
from sigray.imaging import GrayImage, extract_ink, get_ink_bounding_box, rescale

MARGIN = 30
"""The padding in pixels that keeps displaced strokes inside the image."""


def recompress_image(image: GrayImage, _: Generator) -> GrayImage:
    """Apply JPEG compression at quality 30."""
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)


def trim_ink(image: GrayImage, rng: Generator) -> GrayImage:
    """Crop a tenth of the ink from one randomly chosen edge."""
    quarter_turns = int(rng.integers(4))
    rotated = np.rot90(image, quarter_turns).T
    first_row = _find_ink_columns(rotated, 0.1)[0]
    return np.ascontiguousarray(np.rot90(rotated.T[first_row:], -quarter_turns))


def crop_ends(image: GrayImage, rng: Generator) -> GrayImage:
    """Crop 5 to 10% of the ink from both the left end and the right end."""
    left, right = _find_ink_columns(image, rng.uniform(0.05, 0.1), rng.uniform(0.9, 0.95))
    return np.ascontiguousarray(image[:, left:right])


def apply_perspective(image: GrayImage, rng: Generator) -> GrayImage:
    """Simulate a photo: tilt the paper by 20 to 35° about a random axis, and rotate it up to 5°."""
    padded = _pad_image(image, max(image.shape) // 8)
    height, width = padded.shape
    axis_angle, tilt = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(20, 35))
    rotation = cv2.Rodrigues(tilt * np.array([np.cos(axis_angle), np.sin(axis_angle), 0]))[0]
    rotation = cv2.Rodrigues(np.array([0, 0, np.radians(rng.uniform(-5, 5))]))[0] @ rotation
    distance = 1.5 * max(image.shape)  # from the camera to the paper, and its focal length
    camera = np.array([[distance, 0, width / 2], [0, distance, height / 2], [0, 0, 1]])
    origin = rotation[:, :2] @ (-width / 2, -height / 2) + (0, 0, distance)
    homography = camera @ np.column_stack([rotation[:, :2], origin])
    warped = cv2.warpPerspective(padded, homography, (width, height), None, 1, cv2.BORDER_REPLICATE)
    return np.asarray(warped, np.uint8)


def apply_wobble(image: GrayImage, rng: Generator) -> GrayImage:
    """Displace each axis by a sine wave of amplitude 3 pixels and wavelength 100 to 250 pixels."""
    padded = _pad_image(image)
    y, x = np.ogrid[: padded.shape[0], : padded.shape[1]]
    x_offsets, y_offsets = (
        3 * np.sin(2 * np.pi * (position / rng.uniform(100, 250) + rng.random()))
        for position in (y, x)
    )
    return _displace_pixels(padded, x_offsets, y_offsets)


def insert_gap(image: GrayImage, rng: Generator) -> GrayImage:
    """Insert blank columns, 4% of the ink's width, at a random position in its middle part."""
    left, column, right = _find_ink_columns(image, 0.001, rng.uniform(0.3, 0.7), 0.999)
    return np.insert(image, [column] * round(0.04 * (right - left)), np.median(image), axis=1)


def apply_curl(image: GrayImage, rng: Generator) -> GrayImage:
    """Simulate curled paper: bow the baseline by 3 to 6% of the width, and compress one end."""
    padded = _pad_image(image, max(MARGIN, image.shape[1] // 12))
    position = np.linspace(0, 1, padded.shape[1])[None] - 0.5
    bow, compression = image.shape[1] * rng.uniform(0.03, 0.06, 2) * rng.choice([-1, 1], 2)
    parabola = 4 * position**2 - 0.5
    return _displace_pixels(padded, compression * parabola, bow * parabola)


def add_strokes(image: GrayImage, rng: Generator) -> GrayImage:
    """Draw an underline and a final loop, with the signature's stroke width and gray level."""
    padded = _pad_image(image)
    ink = extract_ink(padded)
    scale = padded.shape[1] / ink.shape[1]
    x, y, width, height = get_ink_bounding_box(ink).scale(scale, scale)
    style = (int(np.percentile(padded, 1)),), max(round(estimate_stroke_width(ink) * scale), 1)
    underline_center = x + width // 2, y + round(height * rng.uniform(0.75, 0.95))
    underline_radii = round(width * rng.uniform(0.3, 0.45)), height // 10
    cv2.ellipse(padded, underline_center, underline_radii, rng.uniform(-5, 5), 20, 160, *style)
    loop_center, loop_radii = (x + width - 5, y + height // 2), (20, height // 5)
    cv2.ellipse(padded, loop_center, loop_radii, rng.uniform(0, 40), 0, 300, *style)
    return padded


def simulate_tracing(image: GrayImage, rng: Generator) -> GrayImage:
    """Redraw the centerlines with another pen, and with a hand tremor of 1 pixel RMS per axis."""
    ink = extract_ink(_pad_image(image))
    strokes = redraw_strokes(ink, estimate_stroke_width(ink) * rng.uniform(0.7, 1.3))
    grid_shape = ink.shape[0] // 20 + 2, ink.shape[1] // 20 + 2
    x_offsets, y_offsets = (
        cv2.resize(rng.normal(size=grid_shape), ink.shape[::-1], interpolation=cv2.INTER_CUBIC)
        for _ in range(2)
    )
    traced = np.asarray(245 - rng.uniform(140, 220) * strokes, np.uint8)
    return _displace_pixels(traced, x_offsets / x_offsets.std(), y_offsets / y_offsets.std())


def _find_ink_columns(image: GrayImage, *ratios: float) -> list[int]:
    """Return, for each of `ratios`, the column that has that ratio of the ink to its left."""
    cumulative_ink = (image < np.median(image) - 40).sum(0).cumsum()
    return [int(np.searchsorted(cumulative_ink, cumulative_ink[-1] * ratio)) for ratio in ratios]


def _pad_image(image: GrayImage, margin: int = MARGIN) -> GrayImage:
    return np.pad(image, margin, constant_values=np.median(image))


def _displace_pixels(image: GrayImage, x_offsets: np.ndarray, y_offsets: np.ndarray) -> GrayImage:
    y, x = np.indices(image.shape)
    maps = (x + x_offsets).astype(np.float32), (y + y_offsets).astype(np.float32)
    warped = cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(warped, np.uint8)


COPY_EDITS: dict[str, Callable[[GrayImage, Generator], GrayImage]] = {
    "rescaled": lambda image, rng: rescale(image, rng.uniform(0.6, 0.9)),
    "recompressed": recompress_image,
    "faxed": simulate_fax,
    "on-a-cheque": lambda image, rng: render_cheque(image, int(rng.integers(1000))).pixels,
    "trimmed": trim_ink,
    "cropped-ends": crop_ends,
    "perspective": apply_perspective,
    "wobble": apply_wobble,
    "gap": insert_gap,
    "curl": apply_curl,
    "added-strokes": add_strokes,
    "traced": simulate_tracing,
}
