"""Synthetic business letters."""

from collections.abc import Sequence

from numpy.random import Generator, default_rng

from sigray.corpora.synthetic.canvas import AnnotatedPage, Font, PageCanvas
from sigray.imaging import Box, GrayImage

_FIRMS = ["Example", "Sample", "Specimen", "Placeholder", "Anytown"]
_FIRM_SUFFIXES = [
    "Trading Ltd",
    "Holdings",
    "Insurance",
    "Freight Company",
    "& Partners",
    "Supplies Inc.",
]
_MONTHS = ["January", "March", "April", "June", "July", "September", "October", "December"]
_JOB_TITLES = [
    "Treasurer",
    "Director",
    "Company Secretary",
    "Account Manager",
    "Chair",
    "Controller",
]
_CLOSINGS = ["Yours faithfully,", "Yours sincerely,", "Sincerely,", "Very truly yours,", "Regards,"]
_ITEMS = ["Services", "Materials", "Carriage", "Interest", "Storage", "Annual fee"]
_OPENINGS = [
    "Further to our recent meeting, we confirm that",
    "Please note that",
    "As agreed by the board,",
    "We are pleased to report that",
    "Unless we hear from you,",
    "Under the terms of the contract,",
]
_SUBJECTS = ["the balance", "your order", "the revised schedule", "our proposal", "each invoice"]
_ENDINGS = [
    "will be settled within thirty days of delivery.",
    "has been reviewed and approved by the finance committee.",
    "remains subject to the conditions set out in the enclosed agreement.",
    "will be sent to your office before the end of the quarter.",
    "is now with our auditors.",
]
_BLOCK_HEIGHT = 250
"""The height in pixels of one signature and its printed job title."""


def render_letter(signatures: Sequence[GrayImage], seed: int) -> AnnotatedPage:
    """Return a signed letter at 200 dpi. Its text depends only on `seed`.

    Raises:
        ValueError: There are more than 3 signatures.
    """
    if len(signatures) > 3:
        raise ValueError(f"A letter takes at most 3 signatures, got {len(signatures)}.")
    rng = default_rng([seed, 4])
    width, height = (1654, 2339) if rng.random() < 0.5 else (1700, 2200)
    canvas, margin = PageCanvas(width, height), int(rng.integers(150, 230))
    font = Font(int(rng.choice([26, 28, 31])), monospace=rng.random() < 0.3)
    is_vertical, has_lines, has_titles = rng.random(3) < (0.35, 0.45, 0.85)
    text_height = height - 210 - _BLOCK_HEIGHT * (3 if is_vertical else 1)
    text_area = Box(margin, 0, width - 2 * margin, text_height)
    y = _draw_body(canvas, text_area, _draw_letterhead(canvas, text_area, font, rng), font, rng)

    block_count = max(len(signatures), 1)
    column_count = 1 if is_vertical else block_count
    pitch = min(text_area.width // column_count, 580)
    left = margin + int(rng.choice([0, 0, 0.8, 1]) * (text_area.width - pitch * column_count))
    canvas.draw_text(rng.choice(_CLOSINGS), left, y, font)
    titles, alignments = rng.permutation(_JOB_TITLES), rng.random(3) * 0.5
    y_offsets = rng.integers(-10, 28, 3)
    for index in range(block_count):
        row, column = divmod(index, column_count)
        x, baseline = left + column * pitch, y + 215 + row * _BLOCK_HEIGHT
        if has_lines:
            canvas.draw_rectangle(Box(x, baseline, pitch - 60, 0))
        if has_titles:
            canvas.draw_text(titles[index], x, baseline + 12, font)
        if len(signatures):
            region = Box(x, baseline + int(y_offsets[index]) - 170, pitch - 40, 170)
            canvas.draw_signature(signatures[index], region, alignments[index])
    if rng.random() < 0.6:
        canvas.draw_rectangle(Box(margin, height - 125, text_area.width, 0))
        footer = f"Registered office: 1 Example Street, Anytown. Company no. {rng.integers(10**7)}"
        x = (width - Font(20).measure_width(footer)) // 2
        canvas.draw_text(footer, x, height - 112, Font(20))
    return canvas.simulate_scan(rng)


def _draw_letterhead(canvas: PageCanvas, text_area: Box, font: Font, rng: Generator) -> int:
    """Draw everything above the first paragraph, and return the y of that paragraph."""
    firm = f"{rng.choice(_FIRMS)} {rng.choice(_FIRM_SUFFIXES)}"
    title_font = Font(int(rng.choice([44, 54])), bold=True)
    address = f"{rng.integers(1, 200)} Example Street, Anytown  |  Telephone 555-0100"
    header_width = 140 + max(title_font.measure_width(firm), Font(22).measure_width(address))
    x = text_area.x + int(rng.choice([0, 0.5, 1]) * (text_area.width - header_width))
    y = int(rng.integers(80, 150))
    canvas.draw_logo(x, y, 55, rng)
    canvas.draw_text(firm, x + 140, y, title_font)
    canvas.draw_text(address, x + 140, y + 74, Font(22))
    if rng.random() < 0.6:
        canvas.draw_rectangle(Box(text_area.x, y + 135, text_area.width, 0))
    date = f"{rng.integers(1, 29)} {rng.choice(_MONTHS)} {rng.integers(1995, 2026)}"
    indent = int(rng.integers(2)) * (text_area.width - font.measure_width(date))
    canvas.draw_text(date, text_area.x + indent, y + 190, font)
    y += 270
    addressee = f"{rng.choice(_FIRMS)} {rng.choice(_FIRM_SUFFIXES)}"
    for line in "Accounts Department", addressee, f"PO Box {rng.integers(999)}, Anytown", "":
        canvas.draw_text(line, text_area.x, y, font)
        y += font.size + 10
    canvas.draw_text("Dear Sir or Madam,", text_area.x, y, font)
    return y + 75


def _draw_body(canvas: PageCanvas, text_area: Box, y: int, font: Font, rng: Generator) -> int:
    """Draw paragraphs, and sometimes a table, from `y` downward. Return the y below them."""
    line_height = round(font.size * rng.uniform(1.3, 1.65))
    for paragraph_index in range(rng.integers(2, 8)):
        lines = [""]
        for _ in range(rng.integers(2, 5)):
            for word in " ".join(map(rng.choice, (_OPENINGS, _SUBJECTS, _ENDINGS))).split():
                if font.measure_width(lines[-1] + word) > text_area.width:
                    lines.append("")
                lines[-1] += f"{word} "
        if y + (len(lines) + 1) * line_height > text_area.height:
            break
        for line_index, line in enumerate(lines):
            canvas.draw_text(line, text_area.x, y + line_index * line_height, font)
        y += (len(lines) + 1) * line_height
        if paragraph_index == 0 and rng.random() < 0.35 and y + 260 < text_area.height:
            _draw_table(canvas, Box(text_area.x, y, text_area.width // 3, 52), rng)
            y += 260
    return y


def _draw_table(canvas: PageCanvas, first_cell: Box, rng: Generator) -> None:
    rows = [("Item", "Reference", "Amount")] + [
        (item, f"INV-{rng.integers(1000, 9999)}", f"{rng.uniform(50, 9000):,.2f}")
        for item in rng.permutation(_ITEMS)[:3]
    ]
    for row_index, row in enumerate(rows):
        for column_index, text in enumerate(row):
            cell = first_cell.translate(
                column_index * first_cell.width, row_index * first_cell.height
            )
            canvas.draw_rectangle(cell)
            canvas.draw_text(text, cell.x + 16, cell.y + 9, Font(26, bold=row_index == 0))
