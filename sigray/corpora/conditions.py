"""Named, seeded degradations of a signature image, used for evaluation and calibration."""

from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from sigray import imaging
from sigray.corpora.augmentation import binarize_ink, scale_stroke_width
from sigray.corpora.synthetic.canvas import Font, PageCanvas, repeat_tile
from sigray.errors import UsageError
from sigray.imaging import Box, GrayImage, InkMap, extract_ink, normalize_background

_WIDTH, _HEIGHT, _MARGIN = 2480, 3508, 240
"""An A4 page at 300 dpi, in pixels."""
_FIELDS = ("Full name", "Address", "Postcode", "Account number", "Branch", "Telephone", "Reference")
_TERMS = (
    "I confirm that the details given above are complete and correct, and will report any change.",
    "I authorise the bank to act on instructions that carry the signature given on this form.",
    "This mandate stays in force until it is withdrawn in writing and the branch has confirmed it.",
)
_BODY_FONT = Font(42)


def simulate_other_pen(image: GrayImage, rng: Generator) -> GrayImage:
    """Scale the stroke width by 0.6 to 1.6, and randomize the ink and background gray levels."""
    ink = scale_stroke_width(extract_ink(image), rng.uniform(0.6, 1.6))
    ink = ink / max(float(ink.max()), 0.1)
    return np.asarray(rng.uniform(200, 255) * (1 - rng.uniform(0.45, 0.95) * ink), np.uint8)


def simulate_fax(image: GrayImage, rng: Generator) -> GrayImage:
    """Binarize at two thirds of the resolution (300 dpi to 200 dpi), and add speckle noise."""
    return _render_fax(extract_ink(image), rng)


def replace_background(image: GrayImage, rng: Generator) -> GrayImage:
    """Randomize the background's gray level and noise, so that it cannot reveal the label."""
    background = np.median(image)
    noise_std = 1.5 * np.median(np.abs(image - background))
    normalized = np.where(image < background - max(3 * noise_std, 4), image / background, 1)
    new_background = rng.uniform(215, 255) + rng.normal(0, rng.uniform(0, 3), image.shape)
    return np.asarray((normalized * new_background).clip(0, 255).round(), np.uint8)


def place_on_form(image: GrayImage, rng: Generator) -> GrayImage:
    """Draw the signature on a tinted A4 form, and apply JPEG compression.

    The signature is scaled by 0.7 to 1.4 and rotated by up to 5°. It crosses a ruled line, and
    touches printed text or a stamp.
    """
    blank_form, min_y = _render_blank_form(int(rng.integers(4)))
    canvas, signature = PageCanvas(_WIDTH, _HEIGHT), _extract_and_jitter_signature(image, rng)
    canvas.draw_image(blank_form, 0, 0)
    height, width = signature.shape
    x = int(rng.integers(_MARGIN, _WIDTH - _MARGIN - width, endpoint=True))
    y = int(rng.integers(min_y, _HEIGHT - _MARGIN - height, endpoint=True))
    baseline = y + round(height * rng.uniform(0.7, 0.95))
    canvas.draw_rectangle(Box(x - 80, baseline, max(width, 600) + 160, 0))
    if rng.random() < 0.5:
        canvas.draw_text("Signature of the account holder", x, baseline + 2, _BODY_FONT)
    else:
        stamp = _render_stamp(int(rng.integers(110, 190)))
        canvas.draw_image(stamp, x + width * 9 // 10, baseline - 220)
    canvas.draw_image(signature, x, y)
    canvas.draw_image(_render_tint(rng), 0, 0)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 90))]
    jpeg = cv2.imencode(".jpg", canvas.pixels, quality)[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)


def simulate_cheque(image: GrayImage, rng: Generator) -> GrayImage:
    """Change the pen, place the signature on a form and fax the page, as in a bank's archive."""
    page = place_on_form(simulate_other_pen(image, rng), rng)
    # `extract_ink` would downscale the page. Doubling the contrast keeps light ink from
    # disappearing next to black print.
    ink = np.minimum(2 * imaging.convert_to_ink_map(~normalize_background(page)), 1)
    return _render_fax(ink, rng)


def _render_fax(ink: InkMap, rng: Generator) -> GrayImage:
    ink = binarize_ink(ink, 2 / 3, rng)
    return np.where((ink > 0) | (rng.random(ink.shape) < 0.0005), 0, 255).astype(np.uint8)


def _extract_and_jitter_signature(image: GrayImage, rng: Generator) -> GrayImage:
    """Return the cropped ink on white, randomly rotated and scaled, and small enough for a form."""
    ink = extract_ink(image)
    if not (box := imaging.get_ink_bounding_box(ink)).area:
        return np.full((1, 1), 255, np.uint8)
    normalized = normalize_background(imaging.limit_pixel_count(image, imaging.MAX_INK_PIXELS))
    signature = Image.fromarray(np.where(ink > 0, normalized, np.uint8(255))[box.slices])
    angle = rng.uniform(-5, 5)
    rotated = signature.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    scale = min(rng.uniform(0.7, 1.4), 1800 / rotated.width, 900 / rotated.height)
    return imaging.rescale(np.asarray(rotated, np.uint8), scale)


@cache
def _render_blank_form(layout_index: int) -> tuple[GrayImage, int]:
    """Return an unsigned form, and the y at which its free area starts."""
    canvas, y = PageCanvas(_WIDTH, _HEIGHT), 480
    canvas.draw_logo(_MARGIN, 200, 80, np.random.default_rng(layout_index))
    canvas.draw_text("Example Bank: account mandate", _MARGIN + 220, 235, Font(76, bold=True))
    for field in _FIELDS[: 4 + layout_index]:
        canvas.draw_text(field, _MARGIN, y + 24, _BODY_FONT)
        canvas.draw_rectangle(Box(_MARGIN + 400, y, _WIDTH - 2 * _MARGIN - 400, 96))
        y += 130
    for line in _TERMS * 3:
        canvas.draw_text(line, _MARGIN, y := y + 70, _BODY_FONT)
    footer = "Specimen form. Keep a copy for your records."
    canvas.draw_text(footer, _MARGIN, _HEIGHT - 160, Font(32))
    return canvas.pixels, y + 220


def _render_stamp(gray_level: int) -> GrayImage:
    canvas, font = PageCanvas(300, 300), Font(40, bold=True)
    for radius in (145, 118):
        cv2.circle(canvas.pixels, (150, 150), radius, (0,), 4, cv2.LINE_AA)
    canvas.draw_text("RECEIVED", 150 - font.measure_width("RECEIVED") // 2, 124, font)
    return np.maximum(canvas.pixels, np.uint8(gray_level))


def _render_tint(rng: Generator) -> GrayImage:
    """Return a uniform gray page, which has diagonal hatching with probability 0.5."""
    period, amplitude = int(rng.integers(10, 24)), rng.uniform(6, 20) * (rng.random() < 0.5)
    phase = np.add.outer(np.arange(period), np.arange(period)) * 2 * np.pi / period
    tile = (rng.uniform(215, 250) - amplitude * np.sin(phase).clip(0)).astype(np.uint8)
    return repeat_tile(tile, _WIDTH, _HEIGHT)


CONDITIONS: dict[str, Callable[[GrayImage, Generator], GrayImage]] = {
    "scanned": lambda image, _: image,
    "other-pen": simulate_other_pen,
    "fax": simulate_fax,
    "repainted": replace_background,
    "on-a-form": place_on_form,
    "cheque": simulate_cheque,
}
PAGE_CONDITIONS = {"on-a-form", "cheque"}
"""The conditions that produce a full page instead of a crop."""


def validate_conditions(names: Sequence[str]) -> list[str]:
    """Return `names` without repeats, or raise `UsageError` if one is not in `CONDITIONS`."""
    if unknown := [name for name in names if name not in CONDITIONS]:
        raise UsageError(f"Unknown condition {unknown[0]!r}. Use one of {', '.join(CONDITIONS)}.")
    return list(dict.fromkeys(names))


def get_reference_condition(condition: str) -> str:
    """Return the condition of the references when questioned images are in `condition`."""
    return "fax" if condition == "cheque" else "scanned"


def add_reference_conditions(conditions: Sequence[str]) -> list[str]:
    """Return `conditions` and their reference conditions, without repeats."""
    return list(dict.fromkeys([*conditions, *map(get_reference_condition, conditions)]))
