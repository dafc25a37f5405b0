"""Signatures close together on bare paper, where a name in two words must not count as two."""

import numpy as np

from sigray.detection.postprocessing import preprocess_page
from sigray.imaging import Box, InkMap, get_ink_bounding_box, rescale
from sigray.training.detector import clutter
from sigray.training.detector.material import Rng, SourceImages


def sample_close_up(
    material: SourceImages, rng: Rng, height: int, width: int
) -> tuple[InkMap, list[Box]]:
    """The finder's input, and the boxes in it."""
    count = int(rng.choice([0, 1, 2, 3], p=[0.1, 0.38, 0.42, 0.1]))
    marks, boxes = (
        _align_signatures(material, rng, count) if count else (_sample_unsigned_crop(rng), [])
    )
    scale = min(rng.uniform(0.6, 0.97) * width / marks.shape[1], 0.95 * height / len(marks))
    marks = rescale(marks, scale)
    sheet = np.zeros((height, width), np.float32)
    target_box = clutter.paste_ink(
        sheet, marks, *(np.array([width, height]) - marks.shape[::-1]) * rng.random(2)
    )
    scan = (255 - rng.uniform(150, 255) * sheet.clip(0, 1)).astype(np.uint8)
    return preprocess_page(scan), [
        box.scale(scale, scale).translate(target_box.x, target_box.y) for box in boxes
    ]


def _sample_unsigned_crop(rng: Rng) -> InkMap:
    if rng.random() < 0.6:
        return clutter.render_smudge(rng, int(rng.uniform(80, 300)), 400)
    return clutter.render_print(rng, 60, int(rng.integers(1, 4)))


def _align_signatures(material: SourceImages, rng: Rng, count: int) -> tuple[InkMap, list[Box]]:
    """Signatures of one script in a row or a column: several people's, or one person's."""
    corpus, one_person = rng.choice(list(material.signatures)), rng.random() < 0.3
    in_row, inks = rng.random() < 0.7, [material.signature(rng, corpus) for _ in range(count)]
    canvas, boxes, along = np.zeros((1100, 2600), np.float32), [], 0.0
    for ink in inks[:1] * count if one_person else inks:
        ink = clutter.rotate_mark(ink, rng.normal(0, 2))
        ink = rescale(
            ink, min(rng.uniform(380, 480) / ink.shape[1], rng.uniform(150, 190) / len(ink))
        )
        x, y = (
            (along, rng.normal(150, 12) - len(ink) / 2) if in_row else (rng.uniform(0, 80), along)
        )
        boxes.append(clutter.paste_ink(canvas, ink, x, y))
        along += (
            ink.shape[1] + len(ink) * rng.uniform(0.25, 2)
            if in_row
            else len(ink) * rng.uniform(1.05, 1.9)
        )
    inked = get_ink_bounding_box(canvas)
    return canvas[inked.slices], [box.translate(-inked.x, -inked.y) for box in boxes]
