"""Markdown tables and contact sheets."""

import io
import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.paperwork.canvas import Sample
from benchmarks.paperwork.metrics import Rate
from sigray import Box

CELL_SIZE, COLUMN_COUNT, MAX_FAILURES = 400, 5, 30


@dataclass(frozen=True)
class Failure:
    label: str
    sample: Sample
    detections: list[tuple[Box, float]]
    """Each detected box with its confidence."""


def format_table(rows: dict[str, dict[str, Rate]], columns: list[str] | None = None) -> str:
    """Metrics that are not in `columns` share a last column. By default each has its own."""
    headers = columns or list(next(iter(rows.values())))
    lines = [["row", *headers] + ["other"] * bool(columns)]
    lines.append(["---"] * len(lines[0]))
    for row, rates in rows.items():
        other = "; ".join(f"{name} {rate}" for name, rate in rates.items() if name not in headers)
        cells = [row, *(str(rates.get(name, "")) for name in headers), other]
        lines.append(cells[: len(lines[0])])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def render_failure(failure: Failure) -> Image.Image:
    """Expected boxes are green and detected boxes are magenta."""
    original = Image.open(io.BytesIO(failure.sample.data))
    image = original.convert("RGB")
    image.thumbnail((CELL_SIZE - 6, CELL_SIZE - 22))
    draw, scale = ImageDraw.Draw(image), image.width / original.width
    boxes = [(box, "green", "") for box in failure.sample.boxes]
    boxes += [(box, "magenta", f"{confidence:.2f}") for box, confidence in failure.detections]
    for (x, y, width, height), color, text in boxes:
        draw.rectangle([scale * value for value in (x, y, x + width, y + height)], outline=color)
        draw.text((scale * x, max(0, scale * y - 12)), text, color)
    return image


def write_contact_sheet(failures: list[Failure], path: Path) -> None:
    """Write the first MAX_FAILURES to `path`. With no failures, remove any previous sheet."""
    path.unlink(missing_ok=True)
    if not (shown := failures[:MAX_FAILURES]):
        return
    images = [render_failure(failure) for failure in shown]
    row_height = 22 + max(image.height for image in images)
    size = COLUMN_COUNT * CELL_SIZE, math.ceil(len(shown) / COLUMN_COUNT) * row_height
    sheet = Image.new("RGB", size, "dimgray")
    for index, (failure, image) in enumerate(zip(shown, images, strict=True)):
        x, y = index % COLUMN_COUNT * CELL_SIZE, index // COLUMN_COUNT * row_height
        sheet.paste(image, (x, y + 18))
        ImageDraw.Draw(sheet).text((x, y + 1), failure.label, "white", font_size=14)
    sheet.save(path, compress_level=1)
