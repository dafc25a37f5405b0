"""Batches for the cleaner: signatures among clutter, with each pixel's kind known."""

import cv2
import numpy as np

from sigray.corpora import augmentation
from sigray.imaging import Box, InkMap, convert_to_ink_map, get_image_box, rescale, resize
from sigray.training.detector import clutter
from sigray.training.detector.clutter import paste_ink
from sigray.training.detector.material import Rng, SourceImages

BATCH_SIZE = 16
HEIGHT, WIDTH = 256, 448
"""Patches are drawn at twice the size that the cleaner sees."""


def sample_patches(material: SourceImages, rng: Rng) -> list[InkMap]:
    """The ink, its handwriting and its clutter, each [BATCH_SIZE, 1, HEIGHT / 2, WIDTH / 2]."""
    patches = [
        (_sample_real_patch if rng.random() < 0.15 else _compose_patch)(material, rng)
        for _ in range(BATCH_SIZE)
    ]
    return [
        np.stack([resize(layer, WIDTH // 2, HEIGHT // 2) for layer in layers])[:, None]
        for layers in zip(*patches, strict=True)
    ]


def _create_blank() -> InkMap:
    return np.zeros((HEIGHT, WIDTH), np.float32)


def _sample_real_patch(material: SourceImages, rng: Rng) -> tuple[InkMap, InkMap, InkMap]:
    """A signature on its own letter. Only a box is known, so marks that could be either are not
    scored: tall ones inside it are handwriting, and small ones outside it are clutter."""
    signed = [page for page in material.pages if page.boxes]
    page = signed[rng.integers(len(signed))]
    box = page.boxes[rng.integers(len(page.boxes))]
    around = box.expand(box.width // 3, box.height).intersection(get_image_box(page.pixels))
    scale = (rng.uniform(0.35, 0.9) * HEIGHT * WIDTH / box.area) ** 0.5
    inside = box.translate(-around.x, -around.y).scale(scale, scale)
    shift = np.array([WIDTH - inside.width, HEIGHT - inside.height]) / 2 + rng.normal(0, 15, 2)
    ink = _create_blank()
    patch = rescale(convert_to_ink_map(~page.pixels[around.slices]), scale)
    where = paste_ink(ink, patch, shift[0] - inside.x, shift[1] - inside.y)
    inside = inside.translate(where.x, where.y)
    _, labels, stats, _ = cv2.connectedComponentsWithStats((ink > 0.3).astype(np.uint8))
    marks = np.asarray(labels, np.int32)
    boxes = [Box(*row[:4]) for row in stats[1:]]
    share = np.array([0.5, *(b.intersection(inside).area / b.area for b in boxes)])
    tall = np.array([False, *(b.height > max(0.4 * inside.height, 32 * scale) for b in boxes)])
    # Typed names touch the foot of a signature, so the foot says nothing.
    above_foot = np.arange(HEIGHT)[:, None] < inside.y + 0.6 * inside.height
    small = (share < 0.1) & ~tall & (len(page.boxes) == 1)
    return ink, ink * ((share > 0.8) & tall)[marks] * above_foot, ink * small[marks]


def _compose_patch(material: SourceImages, rng: Rng) -> tuple[InkMap, InkMap, InkMap]:
    hand, kind = _create_blank(), rng.random()
    if kind < 0.17:
        clutter_ink = _sample_unsigned_patch(material, rng)
    else:
        # Most stay level, or a level stroke would come to mean a ruled line.
        ink = clutter.rotate_mark(material.signature(rng), rng.normal(0, 8) * (rng.random() < 0.3))
        scale = (rng.uniform(0.15, 1) * HEIGHT * WIDTH / ink.size) ** 0.5
        # Half of the time even a long name fits, so that what lies at its ends is seen.
        ink = rescale(ink, min(scale, rng.choice([0.7, 2]) * WIDTH / ink.shape[1]))
        x, y = (np.array([WIDTH, HEIGHT]) - ink.shape[::-1]) * rng.uniform(0.05, 0.95, 2)
        box = paste_ink(hand, ink, x, y)
        clutter_ink = _create_blank() if kind < 0.42 else _draw_surroundings(material, rng, box)
        if rng.random() < 0.3 and kind >= 0.42:
            (hand if rng.random() < 0.6 else clutter_ink)[:] *= rng.uniform(0.35, 1)
    both = np.maximum(hand, clutter_ink)
    if rng.random() < 0.45:
        # One scanner for both, so that its grain does not tell them apart.
        blurred = np.asarray(cv2.GaussianBlur(both, (0, 0), rng.uniform(0.5, 1.3)), np.float32)
        both = resize(augmentation.binarize_ink(blurred, rng.uniform(0.5, 1), rng), WIDTH, HEIGHT)
    is_handwriting = cv2.blur(hand, (3, 3)) > np.minimum(cv2.blur(clutter_ink, (3, 3)), 0.25)
    return both, both * is_handwriting, both * ~is_handwriting


def _draw_surroundings(material: SourceImages, rng: Rng, box: Box) -> InkMap:
    clutter_ink, size = _create_blank(), rng.uniform(10, 38)
    foot = box.y + box.height * rng.uniform(0.6, 1.1)
    head = box.y + box.height * rng.uniform(-0.15, 0.25)
    if rng.random() < 0.3:
        clutter.paste_beside(
            clutter_ink, clutter.render_stamp(rng, rng.uniform(110, 300)), box, rng
        )
    if rng.random() < 0.5:
        length = int(box.width * rng.uniform(1, 2))
        line = clutter.render_line(rng, length, rng.uniform(1, 4))
        paste_ink(clutter_ink, line, box.x - (length - box.width) * rng.random(), foot - size / 4)
    for y, chance, above in ((foot, 0.6, False), (head, 0.4, True)):
        if rng.random() < chance:
            if rng.random() < 0.6:
                text = clutter.sample_scanned_print(
                    material, rng, 70, int(rng.uniform(200, 450)), size / 18
                )
            else:
                text = clutter.render_print(rng, size, int(rng.integers(1, 5)))
            paste_ink(clutter_ink, text, box.x + rng.uniform(-120, 120), y - above * len(text))
    if rng.random() < 0.2:
        label = clutter.render_print(rng, size, 1)
        paste_ink(
            clutter_ink, label, box.x - label.shape[1] + rng.uniform(-20, 20), foot - 1.3 * size
        )
    if rng.random() < 0.15:
        around = box.expand(*(int(n) for n in rng.uniform(-5, 40, 2)))
        ring = clutter.render_frame(
            rng, max(around.height, 30), max(around.width, 30), int(size / 12) + 1
        )
        paste_ink(clutter_ink, ring, around.x + rng.normal(0, 10), around.y + rng.normal(0, 10))
    if rng.random() < 0.08:
        stamp = clutter.rotate_mark(clutter.render_print(rng, 1.3 * size, 2), rng.normal(0, 15))
        paste_ink(clutter_ink, stamp, rng.uniform(-50, WIDTH - 100), rng.uniform(0, HEIGHT - 50))
    if rng.random() < 0.15:
        blot = clutter.render_smudge(rng, int(rng.integers(8, 60)), int(rng.integers(8, 60)))
        paste_ink(clutter_ink, blot, rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))
    if rng.random() < 0.2:
        specks = (rng.random((HEIGHT // 3, WIDTH // 3)) < rng.uniform(0, 0.01)).astype(np.float32)
        paste_ink(clutter_ink, rescale(specks, 3), 0, 0)
    return clutter_ink


def _sample_unsigned_patch(material: SourceImages, rng: Rng) -> InkMap:
    """Clutter alone, and as large as it is when it fills a crop."""
    clutter_ink = _create_blank()
    match rng.integers(7):
        case 0:
            ink = clutter.sample_scanned_print(
                material, rng, HEIGHT, WIDTH, np.exp(rng.uniform(-0.7, 2))
            )
        case 1 | 2:
            ink = clutter.render_print(rng, rng.uniform(30, 200), int(rng.integers(1, 4)))
        case 3 | 4:
            ink = clutter.render_smudge(rng, int(rng.uniform(100, 350)), int(rng.uniform(200, 550)))
        case 5:
            ink = clutter.render_stamp(rng, rng.uniform(150, 250))
        case _:
            return _draw_surroundings(material, rng, Box(40, 50, WIDTH - 80, HEIGHT - 100))
    paste_ink(clutter_ink, ink, *(np.array([WIDTH, HEIGHT]) - ink.shape[::-1]) * rng.random(2))
    return clutter_ink
