"""Drawing primitives and scanner simulation for synthetic pages."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from sigray.imaging import Box, GrayImage, get_image_box

_INK_THRESHOLD = 215
"""On a white background, gray levels below this are ink."""

_load_font = lru_cache(maxsize=128)(ImageFont.load_default)


@dataclass(frozen=True, eq=False)
class AnnotatedPage:
    """A page image and the tight bounding box of each signature, in drawing order."""

    pixels: GrayImage
    boxes: tuple[Box, ...]


@dataclass(frozen=True)
class Font:
    """A variant of Pillow's default font. `size` is in pixels."""

    size: int
    bold: bool = False
    monospace: bool = False

    def measure_width(self, text: str) -> int:
        """Return the width of `text` in pixels."""
        return round(sum(_render_character(self, character)[1] for character in text))


class PageCanvas:
    """A white page to draw on. Drawing is clipped to the page, and x, y is a top left corner."""

    def __init__(self, width: int, height: int) -> None:
        self.pixels: GrayImage = np.full((height, width), 255, np.uint8)
        self.boxes: list[Box] = []

    def draw_image(self, image: GrayImage, x: int, y: int) -> None:
        """Blend `image` into the page by multiplication, so that white is transparent."""
        visible = get_image_box(image).translate(x, y).intersection(get_image_box(self.pixels))
        if visible.area:
            target, source = self.pixels[visible.slices], image[visible.translate(-x, -y).slices]
            target[:] = cv2.multiply(target, source, scale=1 / 255)

    def draw_text(self, text: str, x: int, y: int, font: Font) -> None:
        """Draw one line of printed text."""
        shape = font.size * 3 // 2, font.measure_width(text) + 2 * font.size
        line, left = np.full(shape, 255, np.uint8), 0.0
        for character in text:
            glyph, advance = _render_character(font, character)
            cell = line[:, round(left) : round(left) + glyph.shape[1]]
            np.minimum(cell, glyph, out=cell)
            left += advance
        self.draw_image(line, x, y)

    def draw_rectangle(self, box: Box) -> None:
        """Draw the outline of `box`. A height of 0 gives a horizontal line."""
        cv2.rectangle(self.pixels, box[:2], (box.x + box.width, box.y + box.height), (70,), 2)

    def draw_logo(self, x: int, y: int, radius: int, rng: Generator) -> None:
        """Draw three concentric regular polygons."""
        vertex_count, rotation = rng.choice([3, 4, 6, 40]), rng.integers(4) * np.pi / 2
        angles = rotation + np.arange(vertex_count) * 2 * np.pi / vertex_count
        vertices = np.column_stack([np.sin(angles), np.cos(angles)])
        for scale, gray in (1, rng.uniform(20, 140)), (0.7, 255), (rng.uniform(0.2, 0.5), 60):
            points = (vertices * radius * scale + (x + radius, y + radius)).astype(np.int32)
            cv2.fillPoly(self.pixels, [points], (gray,), cv2.LINE_AA)

    def draw_signature(self, signature: GrayImage, region: Box, alignment: float) -> None:
        """Draw a signature on the bottom edge of `region`, and append its box to `boxes`.

        Args:
            signature: The image. It is cropped to its ink, and scaled down if it does not fit.
            region: The available area.
            alignment: The horizontal position in `region`, from 0 (left) to 1 (right).

        Raises:
            ValueError: `signature` is blank.
        """
        # The background of a real scan is rarely pure white, and would show as a gray rectangle.
        background = max(float(np.percentile(signature, 75)), 1)
        image = np.minimum(signature * (262 / background), 255).astype(np.uint8)
        if image.min() >= _INK_THRESHOLD:
            raise ValueError("The signature image is blank.")
        image = image[Box(*cv2.boundingRect((image < _INK_THRESHOLD).astype(np.uint8))).slices]
        scale = min(region.width / image.shape[1], region.height / image.shape[0], 1)
        height, width = (max(round(side * scale), 1) for side in image.shape)
        x = region.x + round(alignment * (region.width - width))
        y = region.y + region.height - height
        resized = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        self.draw_image(np.asarray(resized, np.uint8), x, y)
        self.boxes.append(Box(x, y, width, height))

    def simulate_scan(self, rng: Generator) -> AnnotatedPage:
        """Return the page with a scanner's blur, uneven illumination, noise and dust."""
        height, width = self.pixels.shape
        light = (rng.uniform(236, 250) + rng.normal(0, 1.5, (4, 3))).clip(0, 255).astype(np.uint8)
        page = cv2.GaussianBlur(self.pixels, (3, 3), rng.uniform(0.4, 0.75))
        page = cv2.multiply(page, cv2.resize(light, (width, height)), scale=1 / 255)
        # Repeating one tile of noise is much faster than sampling every pixel.
        tile = np.abs(rng.normal(0, rng.uniform(2, 5), (251, 241))).astype(np.uint8)
        page = cv2.subtract(page, repeat_tile(tile, width, height))
        for x, y in rng.integers(0, (width, height), (rng.integers(20), 2)):
            cv2.circle(page, (int(x), int(y)), 1, (rng.uniform(110, 210),), -1, cv2.LINE_AA)
        return AnnotatedPage(np.asarray(page, np.uint8), tuple(self.boxes))


def repeat_tile(tile: GrayImage, width: int, height: int) -> GrayImage:
    """Return an image of shape [height, width] that is filled with copies of `tile`."""
    return np.tile(tile, (height // tile.shape[0] + 1, width // tile.shape[1] + 1))[:height, :width]


@lru_cache(maxsize=8192)
def _render_character(font: Font, character: str) -> tuple[GrayImage, float]:
    """Return a glyph image and its advance. Cached glyphs are far faster than rendering lines."""
    oversampled_font = _load_font(2 * font.size)
    glyph_width = oversampled_font.getlength(character) / 2
    advance = 0.6 * font.size if font.monospace else glyph_width + font.bold * font.size / 25
    image = Image.new("L", (2 * int(max(advance, glyph_width) + 4), font.size * 3 // 2 * 2), 255)
    origin, weight = (2 + max(advance - glyph_width, 0), 0), font.bold * font.size / 18
    ImageDraw.Draw(image).text(origin, character, 25, oversampled_font, stroke_width=weight)
    image = image.reduce(2)
    if glyph_width > advance:
        image = image.resize((int(advance + 4), image.height))
    return np.asarray(image), advance
