"""Synthetic bank forms: cheques and signature cards."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator, default_rng

from sigray.corpora.synthetic.canvas import AnnotatedPage, Font, PageCanvas, repeat_tile
from sigray.corpora.synthetic.writers import render_handwriting
from sigray.imaging import Box, GrayImage, get_image_box

_BANKS = ["Example Bank", "Sample Savings Bank", "Bank of Anytown", "Specimen Trust"]
_PAYEES = ["Example Trading Ltd", "Sample Supplies", "Anytown Water", "Placeholder Freight", "Cash"]
_CAPTIONS = ["Please sign above", "Authorised signatory", "Signature", "Authorized signature"]
_UNITS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TENS = ["ten", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_LABEL_FONT, _SMALL_FONT = Font(26, bold=True), Font(20)

type TextRenderer = Callable[[str, int, int], GrayImage]
"""Takes the text, a height in pixels and a seed, and returns one line of handwriting."""


def render_cheque(
    signature: GrayImage | None, seed: int, render_text: TextRenderer = render_handwriting
) -> AnnotatedPage:
    """Return a completed cheque at 200 dpi.

    Args:
        signature: The signature to draw at the lower right, or None for an unsigned cheque.
        seed: Determines the layout and the text, independently of `signature`.
        render_text: Renders the handwritten date, payee and amounts.
    """
    rng = default_rng([seed, 5])
    canvas = PageCanvas(1580, 720)
    canvas.draw_image(_render_security_pattern(1580, int(rng.choice([615, 720])), rng), 0, 0)
    left, right, top, y = map(int, rng.integers((55, 1480, 25, 205), (110, 1530, 50, 240)))
    text_height, is_mirrored = int(rng.integers(50, 70)), rng.random() < 0.25
    _draw_bank_header(canvas, right - 580 if is_mirrored else left, top, rng)
    if rng.random() < 0.4:
        canvas.draw_rectangle(get_image_box(canvas.pixels).expand(-14, -14))

    date = f"{rng.integers(1, 29):02}{rng.integers(1, 13):02}{rng.integers(2010, 2026)}"
    for index, (digit, label) in enumerate(zip(date, "DDMMYYYY", strict=True)):
        cell = Box((left if is_mirrored else right - 8 * 46) + index * 46, top + 20, 46, 54)
        canvas.draw_rectangle(cell)
        canvas.draw_text(label, cell.x + 15, cell.y + 60, _SMALL_FONT)
        x = cell.x + int(rng.integers(6, 13))
        canvas.draw_image(render_text(digit, 52, seed), x, cell.y + 8)

    thousands, hundreds, tens = rng.integers(9, size=3)
    amount_words = f"{_UNITS[thousands].title()} thousand {_UNITS[hundreds]} hundred"
    amount = f"{thousands + 1},{hundreds + 1}{tens + 1}0{rng.choice(['.00', '/-', '.-'])}"
    for label, text, baseline, line_end in (
        ("Pay", rng.choice(_PAYEES), y, right),
        ("The sum of", amount_words, y + 75, right),
        ("", f"and {_TENS[tens]} only", y + 150, right - 430),
    ):
        canvas.draw_text(label, left, baseline - 36, _LABEL_FONT)
        canvas.draw_rectangle(Box(left, baseline, line_end - left, 0))
        x = left + _LABEL_FONT.measure_width(label) + int(rng.integers(25, 130))
        text_top = baseline - text_height + int(rng.integers(10))
        canvas.draw_image(render_text(text, text_height, seed), x, text_top)
    canvas.draw_text(rng.choice(["or bearer", "or order"]), right - 125, y - 36, _LABEL_FONT)
    canvas.draw_rectangle(Box(right - 400, y + 88, 400, 66))
    canvas.draw_text("$", right - 385, y + 96, Font(44, bold=True))
    x = right - int(rng.integers(270, 330))
    canvas.draw_image(render_text(amount, text_height, seed), x, y + 98)

    account, serial = rng.integers(10**9, 10**10), rng.integers(10**5, 10**6)
    canvas.draw_rectangle(Box(left, y + 241, 520, -56 if rng.random() < 0.6 else 0))
    canvas.draw_text("Account no.", left + 14, y + 200, _SMALL_FONT)
    canvas.draw_text(str(account), left + 190, y + 193, Font(34, bold=True, monospace=True))
    canvas.draw_text("Payable at any branch. Specimen: not negotiable.", left, 570, _SMALL_FONT)
    code = f'|"{serial}"|  000{rng.integers(10**5, 10**6)}|:  {account}"|'
    canvas.draw_text(code, int(rng.integers(200, 400)), 645, Font(38, bold=True, monospace=True))

    caption, baseline = rng.choice(_CAPTIONS), int(rng.integers(560, 585))
    right -= int(rng.integers(130))
    if rng.random() < 0.5:
        canvas.draw_rectangle(Box(right - 420, baseline, 420, 0))
    x = right - 210 - _SMALL_FONT.measure_width(caption) // 2
    canvas.draw_text(caption, x, baseline + 6, _SMALL_FONT)
    region = Box(right - 460, baseline - int(rng.integers(145, 170)), 460, 160)
    alignment = rng.random()  # Also sampled without a signature, to keep the scan noise equal.
    if signature is not None:
        canvas.draw_signature(signature, region, alignment)
    return canvas.simulate_scan(rng)


def render_card(signatures: Sequence[GrayImage], seed: int) -> AnnotatedPage:
    """Return a signature card with `signatures` in a grid.

    Raises:
        ValueError: There are no signatures or more than 6.
    """
    if not 1 <= len(signatures) <= 6:
        raise ValueError(f"A card takes 1 to 6 signatures, got {len(signatures)}.")
    rng = default_rng([seed, 6])
    width, height, margin = map(int, rng.integers((580, 260, 60), (660, 300, 100)))
    row_count = max((len(signatures) + 1) // 2, 2)
    canvas = PageCanvas(2 * (width + margin), 290 + row_count * height + margin)
    _draw_bank_header(canvas, margin, 50, rng)
    canvas.draw_text("SPECIMEN SIGNATURE CARD", margin, 185, Font(34, bold=True))
    instruction = "Please sign once in each box, keeping within the lines."
    canvas.draw_text(instruction, margin, 240, _SMALL_FONT)
    account = f"Account no. {rng.integers(10**9, 10**10)}"
    canvas.draw_text(account, margin + 2 * width - 350, 190, _LABEL_FONT)
    for index in range(2 * row_count):
        cell = Box(margin + index % 2 * width, 290 + index // 2 * height, width, height)
        canvas.draw_rectangle(cell)
        canvas.draw_text(f"{index + 1}.", cell.x + 12, cell.y + 8, _SMALL_FONT)
        if index < len(signatures):
            region = cell.expand(-45, -42).translate(0, -int(rng.integers(12)))
            canvas.draw_signature(signatures[index], region, rng.uniform(0.2, 0.8))
    return canvas.simulate_scan(rng)


def _draw_bank_header(canvas: PageCanvas, x: int, y: int, rng: Generator) -> None:
    canvas.draw_logo(x, y, 46, rng)
    canvas.draw_text(rng.choice(_BANKS), x + 115, y, Font(44, bold=True))
    address = f"{rng.integers(1, 200)} Example Street, Anytown"
    canvas.draw_text(address, x + 117, y + 62, _SMALL_FONT)


def _render_security_pattern(width: int, height: int, rng: Generator) -> GrayImage:
    """Return fine sinusoidal lines, sometimes crossing, on a uniform gray background."""
    period, wavelength = int(rng.integers(7, 16)), int(rng.integers(40, 160))
    y, x = np.ogrid[:period, :wavelength]
    wave, phase = rng.uniform(0, 9) * np.sin(2 * np.pi * x / wavelength), 2 * np.pi * y / period
    lines = np.maximum(np.sin(phase + wave), np.sin(phase + rng.choice([-1, 1]) * wave))
    tile = (rng.uniform(220, 252) - rng.uniform(4, 26) * lines.clip(0) ** 2).astype(np.uint8)
    return repeat_tile(tile, width, height)
