"""Marks that are not signatures: print, rules, frames, stamps and smudges. All give ink."""

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sigray.imaging import (
    Box,
    InkMap,
    convert_to_ink_map,
    get_image_box,
    get_ink_bounding_box,
    rescale,
    resize,
)
from sigray.training.detector.material import Rng, SourceImages

_WORDS = "Signature Signed Date Name Title By: X Sincerely, Yours truly, Director PAID COPY".split()  # noqa: SIM905
_LETTERS = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + ".,:-/")


def paste_ink(canvas: InkMap, ink: InkMap, x: float, y: float) -> Box:
    """Draw ink on a canvas, its top left corner at x and y. Returns where it went."""
    box = get_image_box(ink).translate(round(x), round(y))
    if (seen := box.intersection(get_image_box(canvas))).area:
        spot = canvas[seen.slices]
        np.maximum(spot, ink[seen.translate(-box.x, -box.y).slices], out=spot)
    return box


def rotate_mark(ink: InkMap, degrees: float) -> InkMap:
    image = Image.fromarray(ink).rotate(degrees, Image.Resampling.BILINEAR, expand=True)
    ink = np.array(image, np.float32)
    return ink[get_ink_bounding_box(ink).slices] if ink.max() > 0.1 else ink


def render_print(rng: Rng, height: float, words: int) -> InkMap:
    """A line of type, of any weight, width and slant."""
    text = " ".join(
        rng.choice(_WORDS)
        if rng.random() < 0.4
        else "".join(rng.choice(_LETTERS, rng.integers(2, 9)))
        for _ in range(words)
    )
    text = text.upper() if rng.random() < 0.25 else text
    line = np.zeros((64, 40 * len(text) + 40), np.uint8)
    if rng.random() < 0.5:
        image = Image.fromarray(line)
        font = ImageFont.load_default(40)
        ImageDraw.Draw(image).text((16, 4), text, 255, font, stroke_width=int(rng.random() < 0.3))
        line = np.array(image)
    else:
        face, weight = int(rng.choice([0, 2, 3, 4])), int(rng.integers(1, 4))
        cv2.putText(line, text, (16, 44), face, 1.3, (255,), weight, cv2.LINE_AA)
    if rng.random() < 0.25:
        slant = np.array([[1, -0.22, 8], [0, 1, 0]])
        line = np.asarray(cv2.warpAffine(line, slant, line.shape[::-1]), np.uint8)
    ink = convert_to_ink_map(line)
    ink = ink[get_ink_bounding_box(ink).slices]
    return resize(ink, round(ink.shape[1] * height / 36 * rng.uniform(0.8, 1.2)), round(height))


def sample_scanned_print(
    material: SourceImages, rng: Rng, height: int, width: int, scale: float
) -> InkMap:
    """A patch of a real page, away from its signatures, enlarged by `scale`."""
    size = round(width / scale), round(height / scale)
    for _ in range(20):
        page = material.pages[rng.integers(len(material.pages))]
        corner = rng.uniform(0.1, 0.6, 2) * page.pixels.shape[::-1]
        box = Box(int(corner[0]), int(corner[1]), *size).intersection(get_image_box(page.pixels))
        patch = page.pixels[box.slices]
        if 170 < patch.mean() < 247 and not any(box.intersection(b).area for b in page.boxes):
            return rescale(convert_to_ink_map(~patch), scale)
    return np.zeros((height, width), np.float32)


def render_line(rng: Rng, length: int, thickness: float) -> InkMap:
    """A ruled line: solid, dashed or dotted, and not quite level."""
    line = np.ones((max(round(thickness), 1), length), np.float32)
    if rng.random() < 0.3:
        period = rng.integers(3, 8) * len(line)
        line[:, np.arange(length) % period >= rng.uniform(0.3, 0.85) * period] = 0
    return rotate_mark(np.pad(line, 1), rng.normal(0, 0.7))


def render_frame(rng: Rng, height: int, width: int, thickness: int) -> InkMap:
    """A printed frame."""
    ink = np.zeros((height, width), np.uint8)
    cv2.rectangle(ink, (2, 2), (width - 3, height - 3), (255,), thickness)
    return rotate_mark(convert_to_ink_map(ink), rng.normal(0, 1))


def render_stamp(rng: Rng, height: float) -> InkMap:
    """A rubber stamp or a seal: round, oval or square, evenly inked or not."""
    tall = 160
    wide = int(tall * rng.choice([1, 1, rng.uniform(1.2, 2.2)]))
    border, is_round = np.zeros((tall, wide), np.uint8), rng.random() < 0.75
    center, band = np.array([wide, tall]) // 2, int(rng.integers(5, 30))
    for inset in (4, 4 + band, 9 + band)[: rng.choice([1, 2, 2, 3])]:
        thickness, half = int(rng.integers(1, 5)), center - inset
        if is_round:
            cv2.ellipse(border, (*center,), (*half,), 0, 0, 360, (255,), thickness, cv2.LINE_AA)
        else:
            cv2.rectangle(border, (*(center - half),), (*(center + half),), (255,), thickness)
    ink = convert_to_ink_map(border)
    lines = int(rng.integers(1, 4))
    for line in range(lines):
        text = render_print(rng, rng.uniform(13, 26), 1)[:, : wide - 2 * band - 12]
        paste_ink(ink, text, (wide - text.shape[1]) / 2, tall / 2 + 27 * (line - lines / 2) + 3)
    if is_round and band > 15 and rng.random() < 0.6:
        # Words set round the rim: rows of a polar picture are angles.
        polar = np.zeros((420, tall // 2), np.float32)
        paste_ink(polar, np.rot90(render_print(rng, band - 6, 8), -1), tall / 2 - band - 1, 0)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS
        rim = cv2.warpPolar(polar, (tall, tall), (tall / 2, tall / 2), tall / 2, flags)
        paste_ink(ink, resize(np.asarray(rim, np.float32), wide, tall), 0, 0)
    if rng.random() < 0.4:
        ink *= (resize(rng.random((6, 6), np.float32), wide, tall) + 0.35).clip(0, 1)
    return rescale(rotate_mark(ink, rng.normal(0, rng.choice([1, 20]))), height / tall)


def paste_beside(canvas: InkMap, ink: InkMap, box: Box, rng: Rng) -> None:
    """Draw ink at one end of a box, from well over it to just clear of it."""
    over = box.width * rng.uniform(-0.08, 0.3)
    x = box.x + box.width - over if rng.random() < 0.6 else box.x + over - ink.shape[1]
    paste_ink(canvas, ink, x, box.y + box.height * rng.uniform(0, 1) - len(ink) / 2)


def render_smudge(rng: Rng, height: int, width: int) -> InkMap:
    """A blot, a smear, a fingerprint or toner dust, as `extract_ink` leaves it."""
    rows, columns = np.meshgrid(
        np.linspace(-1, 1, height, dtype="f4"), np.linspace(-1, 1, width, dtype="f4"), indexing="ij"
    )
    coarse = rng.random((rng.integers(2, 9), rng.integers(2, 12)), np.float32)
    lumps = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    distance = np.hypot(rows, columns) + rng.uniform(0, 0.7) * lumps
    ink = np.clip((1 - distance) * rng.choice([1.5, 3, 30]), 0, 1)
    match rng.integers(5):
        case 0:
            grain = rescale(rng.random((height // 2 + 1, width // 2 + 1), np.float32), 2)
            ink = ink * rng.uniform(0.2, 0.8) > grain[:height, :width]
        case 1:
            ink = ink * (np.sin(distance * rng.uniform(35, 80)) > 0)
        case 2:
            # The inside of a wide blot is taken for shadow, which leaves its rim.
            ink = np.clip(3 * (ink - cv2.blur(ink, (41, 41))), 0, 1)
    return np.asarray(ink, np.float32)
