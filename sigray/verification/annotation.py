"""A JPEG of several pages with labeled boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from sigray.imaging import Box, GrayImage, rescale

type Color = tuple[int, int, int]

GREEN_BGR, RED_BGR, BLUE_BGR = (40, 130, 20), (30, 30, 225), (200, 95, 25)
MAX_PAGE_SIDE, PAGE_PADDING = 1000, 36
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.7


@dataclass(frozen=True, eq=False)
class AnnotatedPage:
    """A downscaled page, and the boxes to draw on it, in pixels of the original page."""

    pixels: GrayImage
    scale: float
    annotations: list[tuple[Box, str, Color]] = field(default_factory=list)

    @classmethod
    def from_pixels(cls, pixels: GrayImage) -> Self:
        """Downscale an upright page to at most `MAX_PAGE_SIDE`."""
        scale = min(MAX_PAGE_SIDE / max(pixels.shape), 1)
        return cls(rescale(pixels, scale), scale)


def render_annotated_pages(pages: Sequence[AnnotatedPage]) -> bytes:
    """Return a JPEG with one or more `pages` in a grid."""
    height = max(page.pixels.shape[0] for page in pages) + 2 * PAGE_PADDING
    width = max(page.pixels.shape[1] for page in pages) + 2 * PAGE_PADDING
    column_count = math.ceil(math.sqrt(len(pages)))
    row_count = math.ceil(len(pages) / column_count)
    canvas = np.full((row_count * height, column_count * width, 3), 215, np.uint8)
    for index, page in enumerate(pages):
        row, column = divmod(index, column_count)
        left, top = column * width + PAGE_PADDING, row * height + PAGE_PADDING
        region = Box(left, top, page.pixels.shape[1], page.pixels.shape[0])
        canvas[region.slices] = np.atleast_3d(page.pixels)[..., ::-1]
        for box, label, color in page.annotations:
            outline = box.scale(page.scale, page.scale).expand(4, 4)
            _draw_box(canvas, outline._replace(x=outline.x + left, y=outline.y + top), label, color)
    return cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _draw_box(canvas: np.ndarray, box: Box, label: str, color: Color) -> None:
    (width, height), _ = cv2.getTextSize(label, _FONT, _FONT_SCALE, 2)
    cv2.rectangle(canvas, box, color, 2)
    cv2.rectangle(canvas, (box.x, box.y - height - 8, width + 8, height + 8), color, cv2.FILLED)
    cv2.putText(canvas, label, (box.x + 4, box.y - 5), _FONT, _FONT_SCALE, (255, 255, 255), 2)
