"""A firm's name in large type with its emblem. It stands alone, as a signature does."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sigray.imaging import InkMap, convert_to_ink_map, get_ink_bounding_box, resize
from sigray.training.detector.material import Rng

FONT_FACES = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "cmss10", "cmss10"),
    *("DejaVuSerif", "DejaVuSerif-Italic", "DejaVuSerif-BoldItalic", "cmti10", "cmmi10"),
    *("STIXGeneral", "STIXGeneralItalic", "STIXGeneralBolIta"),
)
"""Among those that come with Matplotlib."""


def render_letterhead(rng: Rng, height: float) -> InkMap:
    """Its capitals are about `height` tall."""
    letters = [*string.ascii_lowercase, *"aeiou" * 3]
    name = " ".join(
        "".join(rng.choice(letters, rng.integers(3, 9))) for _ in range(rng.integers(1, 4))
    )
    name = name.upper() if rng.random() < 0.5 else name.title()
    image, face = Image.new("L", (1500, 130)), _load_font(rng.choice(FONT_FACES))
    pen = ImageDraw.Draw(image)
    pen.text((120, 30), name, 255, face, stroke_width=int(rng.choice([0, 0, 0, 1])))
    if rng.random() < 0.4:
        pen.text((120, 92), name.upper()[::-1] * 2, 255, face.font_variant(size=20))
    line = np.array(image)
    if rng.random() < 0.5:
        corners = rng.integers((10, 5), (118, 110), (rng.integers(3, 9), 2)).astype(np.int32)
        cv2.fillPoly(line, [corners], (int(rng.integers(110, 256)),), cv2.LINE_AA)
    ink = convert_to_ink_map(line)
    ink, scale = ink[get_ink_bounding_box(ink).slices], height / 36
    ink = resize(ink, round(ink.shape[1] * scale * rng.uniform(0.7, 1.1)), round(len(ink) * scale))
    ink = ink * np.float32(rng.uniform(0.45, 1))
    if rng.random() < 0.15:  # on a tinted band
        ink = np.maximum(np.pad(ink, 3), np.float32(rng.uniform(0.1, 0.35)))
    return ink


@cache
def _load_font(name: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), 52)
