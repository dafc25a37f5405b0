"""Real cheques, as scanned or with the signature moved."""

import io
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.paperwork.canvas import Sample
from benchmarks.paperwork.corpora import read_boxes
from sigray import Box


def move_signature(path: Path, box: Box, destination: str) -> Sample:
    """Erase `box` and redraw its ink at the `destination` "middle" or "blank"."""
    with Image.open(path) as image:
        pixels = np.array(image.convert("RGB"))
    height, width = pixels.shape[:2]
    region = pixels[box.y - 8 : box.y + box.height + 8, box.x - 8 : box.x + box.width + 8]
    background = cv2.medianBlur(region, 41)
    transmittance = np.minimum(region / np.maximum(background, 1), 1)
    transmittance[transmittance.min(axis=2) > 0.8] = 1
    region[:] = background
    x, y = round(0.42 * width), round(0.72 * height) - len(region)
    if destination == "blank":
        gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        marked = (gray < 0.67 * cv2.medianBlur(gray, 41))[: round(0.85 * height), : 2 * width // 3]
        window = np.ones(region.shape[:2], np.float32)
        counts = np.rint(cv2.matchTemplate(marked.astype(np.float32), window, cv2.TM_CCORR))
        x, y = np.add(cv2.minMaxLoc(counts[20:, 20:])[2], 20).tolist()
    target = pixels[y : y + region.shape[0], x : x + region.shape[1]]
    target[:] = target * transmittance
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90)
    return Sample(buffer.getvalue(), [Box(x + 8, y + 8, box.width, box.height)])


def generate_cheques(root: Path, destination: str | None) -> Iterator[tuple[str, Sample]]:
    for name, boxes in read_boxes(Path(__file__).with_suffix(".csv"), "file").items():
        path = root / "cheques" / name
        if destination:
            yield path.stem, move_signature(path, boxes[0], destination)
        else:
            yield path.stem, Sample(path.read_bytes(), boxes)
