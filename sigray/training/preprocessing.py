"""Ink extraction for recipes that augment signatures or composite them onto pages."""

import numpy as np

from sigray.corpora.cache import Transform
from sigray.errors import NoSignatureError
from sigray.imaging import GrayImage, InkMap, extract_ink, get_ink_bounding_box, limit_pixel_count

MAX_PIXEL_COUNT = 48_000
MARGIN = 2


def compact_ink(ink: InkMap) -> GrayImage:
    """Crop and shrink `ink`, and return it in 16 levels from 0 to 255, which compress well.

    Raises:
        NoSignatureError: There is no ink.
    """
    if not (box := get_ink_bounding_box(ink)).area:
        raise NoSignatureError
    cropped = np.pad(limit_pixel_count(ink[box.slices], MAX_PIXEL_COUNT), MARGIN)
    return (cropped * 15).round().astype(np.uint8) * np.uint8(17)


def quantize_ink(scan: GrayImage) -> GrayImage:
    """Return `compact_ink` of the ink on a scan that shows nothing else."""
    return compact_ink(extract_ink(scan))


INK_TRANSFORM = Transform("compact ink 1", quantize_ink)
