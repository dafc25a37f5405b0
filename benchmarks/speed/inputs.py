"""Synthetic signatures and letters, saved in the formats that scanners produce."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sigray.corpora.synthetic import PageCanvas, SyntheticWriter, render_letter
from sigray.imaging import Box, GrayImage, rescale, resize

REFERENCE_COUNT = 5
FORGERY_INTERVAL = 7
"""One in this many questioned signatures is a forgery."""
LAYOUT_COUNT = 40
"""The number of distinct letters per seed. They are cached, because rendering text is slow."""


class FileFormat(NamedTuple):
    suffix: str
    mode: str
    save_options: dict[str, Any]
    dpi: int = 200
    size: tuple[int, int] | None = None
    """The width and height in pixels, which override the size that `dpi` implies."""


PNG = FileFormat("png", "L", {})
JPEG = FileFormat("jpg", "L", {"quality": 75})
JPEG_TIFF = FileFormat("tif", "L", {"compression": "jpeg", "quality": 75})
JPEG_PDF = FileFormat("pdf", "L", {"quality": 75})
GROUP_4_TIFF = FileFormat("tif", "1", {"compression": "group4"})
GROUP_4_PDF = FileFormat("pdf", "1", {})
PHOTO = FileFormat("jpg", "RGB", {"quality": 90}, size=(3024, 4032))


def render_references(writer_seed: int) -> list[GrayImage]:
    return [SyntheticWriter(writer_seed).sign(attempt) for attempt in range(REFERENCE_COUNT)]


def render_questioned_signature(writer_seed: int, index: int) -> GrayImage:
    """Return a different signature for each `index`, so that none is detected as a copy."""
    writer = SyntheticWriter(writer_seed)
    render_signature = writer.sign if (index + 1) % FORGERY_INTERVAL else writer.forge
    return render_signature(REFERENCE_COUNT + index)


def render_unsigned_page(seed: int, index: int) -> GrayImage:
    return _render_layout(seed + index % LAYOUT_COUNT)[0]


def render_signed_page(signature: GrayImage, seed: int, index: int) -> GrayImage:
    """Return a letter at 200 dpi with `signature` on it."""
    unsigned_page, signature_region = _render_layout(seed + index % LAYOUT_COUNT)
    canvas = PageCanvas(*unsigned_page.shape[::-1])
    canvas.pixels[:] = unsigned_page
    canvas.draw_signature(signature, signature_region, 0.3)
    return canvas.pixels


@lru_cache(LAYOUT_COUNT)
def _render_layout(seed: int) -> tuple[GrayImage, Box]:
    """Return an unsigned letter and the region where its signature belongs."""
    placeholder = np.full((170, 540), 255, np.uint8)
    placeholder[0, 0] = placeholder[-1, -1] = 0
    return render_letter([], seed).pixels, render_letter([placeholder], seed).boxes[0]


def save_pages(stem: Path, file_format: FileFormat, pages: Sequence[GrayImage]) -> Path:
    """Save 200 dpi pages as one file, and return `stem` with the format's suffix."""
    suffix, mode, save_options, dpi, size = file_format

    def convert_page(page: GrayImage) -> Image.Image:
        page = resize(page, *size) if size else rescale(page, dpi / 200)
        return Image.fromarray(page > 170 if mode == "1" else page).convert(mode)

    first_image, *other_images = map(convert_page, pages)
    path = stem.with_suffix(f".{suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    first_image.save(path, append_images=other_images, dpi=(dpi, dpi), **save_options)
    return path
