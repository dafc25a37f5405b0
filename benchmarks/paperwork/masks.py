"""Ink masks: float32 opacity from 0 to 1, extracted from scans or rendered from fonts."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

type Mask = NDArray[np.float32]


def crop_mask(mask: Mask) -> Mask:
    x, y, width, height = cv2.boundingRect((mask > 0.15).astype(np.uint8))
    return mask[y : y + height, x : x + width] if width else mask


def fit_mask(mask: Mask, width: float, height: float) -> Mask:
    """Scale `mask` to fit `width` and `height`, preserving its aspect ratio."""
    scale = min(width / mask.shape[1], height / mask.shape[0])
    size = max(1, round(mask.shape[1] * scale)), max(1, round(mask.shape[0] * scale))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(mask, size, interpolation=interpolation), np.float32)


@cache
def read_mask(path: Path) -> Mask:
    """Remove the paper tone and isolated specks, and normalize the ink's darkness."""
    with Image.open(path) as image:
        gray = np.asarray(image.convert("L"), np.float32)
    darkness = np.maximum(np.percentile(gray[::3, ::3], 80) - gray - 14, 0)
    mask = np.minimum(darkness / np.percentile(darkness[darkness > 0.2 * darkness.max()], 75), 1)
    dilated = cv2.dilate((mask > 0.25).astype(np.uint8), np.ones((21, 21), np.uint8))
    labels = np.asarray(cv2.connectedComponents(dilated)[1], np.intp)
    ink_ratios = np.bincount(labels.ravel(), mask.ravel()) / mask.sum()
    ink_ratios[0] = 0
    return crop_mask(np.asarray(mask * (ink_ratios > 0.01)[labels], np.float32))


def read_capitals(path: Path, letter_count: int) -> Mask:
    """Extract the last `letter_count` letters of a hand-printed name, without the form's print."""
    mask = read_mask(path)
    _, labels, stats, centers = cv2.connectedComponentsWithStats((mask > 0.3).astype(np.uint8))
    widths, heights = stats[1:, 2], stats[1:, 3]
    heights = heights * (widths > 0.3 * heights) * (widths < 4 * heights)  # excludes the rules
    letters = 1 + np.flatnonzero(heights >= 0.6 * heights.max())
    letters = letters[np.argsort(centers[letters, 0])]
    letters = letters[abs(centers[letters, 1] - centers[letters[-1], 1]) < 8][-letter_count:]
    selected = cv2.dilate(np.isin(labels, letters).astype(np.uint8), np.ones((3, 3), np.uint8))
    return crop_mask(np.asarray(mask * selected, np.float32))


@cache
def load_font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def render_text(text: str, font: Path, size: int) -> Mask:
    """The em square starts at (0, 0), so that words of one `size` share a baseline."""
    face = load_font(font, size)
    left, _, right, _ = face.getbbox(text)
    image = Image.new("L", (round(right - min(left, 0)) + 1, 2 * size))
    ImageDraw.Draw(image).text((-min(left, 0), 0), text, 255, face)
    return np.asarray(image, np.float32) / np.float32(255)


render_word = cache(render_text)


def distort_mask(mask: Mask, rng: np.random.Generator) -> Mask:
    """Apply a shear and a smooth displacement field, so that repeated glyphs differ."""
    padded = np.pad(mask, 24)
    height, width = padded.shape
    noise = rng.normal(0, 2.5, (height // 28 + 2, width // 28 + 2, 2))
    field = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
    y, x = np.indices(padded.shape)
    source = np.dstack([x + rng.uniform(0, 0.25) * (y - height / 2), y]) + field
    map_x, map_y = cv2.split(source.astype(np.float32))
    warped = cv2.remap(padded, map_x, map_y, cv2.INTER_LINEAR)
    return crop_mask(np.asarray(warped, np.float32))
