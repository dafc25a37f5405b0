"""The parts of a form that lie about a signature, or could be taken for one."""

import cv2
import numpy as np

from sigray.corpora import augmentation
from sigray.corpora.synthetic import render_handwriting
from sigray.imaging import Box, InkMap, convert_to_ink_map, resize
from sigray.training.detector import clutter
from sigray.training.detector.material import FIRST_SEED, Rng


def draw_signature_field(ink: InkMap, target_box: Box, rng: Rng) -> None:
    """What a form has about the place to sign: a line or a frame, a label, and perhaps a date."""
    height, width = ink.shape
    baseline = target_box.y + target_box.height * rng.uniform(0.7, 1.05)
    if (kind := rng.random()) < 0.45:
        clutter.paste_ink(
            ink,
            clutter.render_line(rng, target_box.width + width // 7, 1.5),
            target_box.x - 15,
            baseline,
        )
    elif kind < 0.85:
        around = target_box.expand(int(rng.uniform(3, width / 14)), int(rng.uniform(3, 22)))
        edge = clutter.render_frame(rng, around.height, around.width, int(rng.integers(1, 4)))
        clutter.paste_ink(ink, edge, *(around[:2] + rng.normal(0, 4, 2)))
        baseline = around.y + around.height
    label = clutter.render_print(rng, height / 90, int(rng.integers(1, 3)))
    if rng.random() < 0.5:
        clutter.paste_ink(ink, label, target_box.x - label.shape[1] - 20, baseline - len(label))
    else:
        clutter.paste_ink(ink, label, target_box.x, baseline + 6)
    if rng.random() < 0.4:
        day = "/".join(str(n) for n in rng.integers(1, 29, 3))
        date = convert_to_ink_map(
            ~render_handwriting(day, height // 45, int(rng.integers(FIRST_SEED)))
        )
        x = target_box.x + target_box.width + width * rng.uniform(0.07, 0.2)
        clutter.paste_ink(ink, date, x, baseline - len(date))


def render_digits(rng: Rng) -> InkMap:
    """A handwritten date in a row of cells, or an amount in a frame."""
    ink, seed = np.zeros((70, 480), np.float32), int(rng.integers(FIRST_SEED))
    cells = int(rng.integers(6, 9)) if rng.random() < 0.5 else 1
    wide = int(rng.integers(40, 58) if cells > 1 else rng.integers(280, 470))
    for x in range(0, cells * wide, wide):
        amount = f"{rng.integers(10**4, 10**7):,}{rng.choice(['/-', '.00', ''])}"
        text = str(rng.integers(10)) if cells > 1 else amount[:: rng.choice([1, 1, 2])]
        hand = clutter.rotate_mark(
            convert_to_ink_map(~render_handwriting(text, 60, seed)), rng.normal(0, 8 - 6 // cells)
        )
        hand = resize(hand, int(wide * rng.uniform(0.45, 0.9)), int(rng.uniform(28, 60)))
        hand = augmentation.scale_stroke_width(hand, rng.uniform(0.9, 1.6)) * np.float32(
            rng.uniform(0.4, 1)
        )
        clutter.paste_ink(ink, hand, x + rng.uniform(2, 10), rng.uniform(0, 12))
        cv2.rectangle(ink, (x + 1, 4), (x + wide + 1, 62), (0.9,), 2)
    return ink[:, : cells * wide + 4]


def render_guilloche(rng: Rng, height: int, width: int) -> InkMap:
    """The pale, crossing waves of security paper."""
    lines, x = np.zeros((2 * height, 2 * width), np.uint8), np.arange(0, 2 * width, 4)
    for _ in range(rng.integers(1, 4)):
        period, phase, swing = rng.uniform(20, 120), rng.uniform(0, 7), rng.uniform(0.2, 1) * height
        for line in range(rng.integers(3, 14)):
            y = height + swing * np.sin(x / period + phase + 0.15 * line) + 4 * line
            cv2.polylines(lines, [np.column_stack([x, y]).astype(np.int32)], False, (255,), 1)
    return resize(convert_to_ink_map(lines), width, height) * np.float32(rng.uniform(0.2, 0.8))
