"""An RGB document under construction, with the ground truth of its signatures."""

import io
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.paperwork.masks import Mask, render_word
from sigray import Box

type Color = tuple[int, int, int]

BLACK, BLUE, RED, GREEN = (28, 28, 34), (30, 52, 160), (205, 40, 48), (24, 135, 72)
PAPER_COLORS = (253, 253, 252), (250, 247, 238), (241, 243, 246), (238, 235, 228)
FONT_FILES = {
    "body": ["Carlito-Regular.ttf", "Caladea-Regular.ttf"],
    "bold": ["Carlito-Bold.ttf", "Caladea-Bold.ttf"],
    "handwriting": ["Humor-Sans.ttf", "ComicNeue-Regular.otf", "ComicNeue-Italic.otf"],
    "script": [
        *("LeckerliOne-Regular.ttf", "TypoScript.otf", "cookie.woff", "damion.woff"),
        *("mr-de-haviland.woff", "sacramento.woff"),
    ],
}


@dataclass(frozen=True)
class Sample:
    """An image file's bytes, its signatures' boxes and, if known, their ink pixels as (x, y)."""

    data: bytes
    boxes: list[Box] = field(default_factory=list)
    ink_points: list[np.ndarray] = field(default_factory=list)


class Canvas:
    def __init__(self, width: int, height: int, rng: np.random.Generator) -> None:
        self.width, self.height, self.rng = width, height, rng
        self.paper_color = PAPER_COLORS[rng.integers(len(PAPER_COLORS))]
        self.pen_color = BLUE if rng.random() < 0.6 else BLACK
        self.pixels = np.array(Image.new("RGB", (width, height), self.paper_color))
        self.ink_points: list[np.ndarray] = []

    def draw_mask(self, mask: Mask, x: float, y: float, color: Color = BLACK) -> None:
        """Multiply `color` into the pixels. `mask` is clipped at the right and bottom edges."""
        region = self.pixels[int(y) : int(y) + mask.shape[0], int(x) : int(x) + mask.shape[1]]
        opacity = mask[: region.shape[0], : region.shape[1], None]
        region[:] = region * (1 - opacity * (1 - np.array(color, np.float32) / 255))

    def draw_signature(self, mask: Mask, x: float, y: float) -> None:
        self.draw_mask(mask, x, y, self.pen_color)
        self.ink_points.append(np.argwhere(mask > 0.25)[:, ::-1] + (int(x), int(y)))

    def draw_text(self, text: str, x: int, y: int, font: Path, size: int = 30) -> None:
        """Draw one line, truncated at a right margin of 110 pixels."""
        for word in text.split():
            mask = render_word(word, font, size)
            if x + mask.shape[1] > self.width - 110:
                break
            self.draw_mask(mask, x, y)
            x += mask.shape[1] + size // 4

    def draw_box(self, box: Box, color: Color = BLACK, thickness: int = 2) -> None:
        """A `box` of zero height or width is a line."""
        corner = box.x + box.width, box.y + box.height
        cv2.rectangle(self.pixels, (box.x, box.y), corner, color, thickness)

    def rotate_image(self, degrees: float, expand: bool = True) -> None:
        """Rotate by `degrees` in a random direction. With `expand`, no pixel is cropped."""
        center = self.width / 2, self.height / 2
        matrix = cv2.getRotationMatrix2D(center, degrees * self.rng.choice([-1, 1]), 1)
        if expand:
            size = np.ceil(np.abs(matrix[:, :2]) @ (self.width, self.height))
            matrix[:, 2] += size / 2 - center
            self.width, self.height = int(size[0]), int(size[1])
        rotated = cv2.warpAffine(
            self.pixels, matrix, (self.width, self.height), borderValue=self.paper_color
        )
        self.pixels = np.asarray(rotated, np.uint8)
        self.ink_points = [points @ matrix[:, :2].T + matrix[:, 2] for points in self.ink_points]

    def encode_sample(self, max_side: int | None = None) -> Sample:
        """Add sensor noise and uneven lighting, downscale to `max_side` and encode."""
        noise = self.rng.integers(0, 6, (97, self.width, 1), np.uint8).repeat(3, axis=2)
        shading = np.linspace(0, self.rng.uniform(0, 14), self.width).astype(np.uint8)
        offsets = np.resize(noise + shading[:, None], self.pixels.shape)
        image = Image.fromarray(cv2.subtract(self.pixels, offsets))
        if max_side:
            image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
        buffer = io.BytesIO()
        if self.rng.random() < 0.2 and image.width * image.height < 500_000:
            image.save(buffer, "PNG", compress_level=1)
        else:
            image.save(buffer, "JPEG", quality=int(self.rng.integers(70, 93)))
        points = [np.rint(point_set * image.width / self.width) for point_set in self.ink_points]
        boxes = [Box(*cv2.boundingRect(point_set.astype(np.int32))) for point_set in points]
        return Sample(buffer.getvalue(), boxes, points)
