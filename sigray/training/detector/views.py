"""Batches for the finder: windows on real and composed pages, and the maps wanted for them."""

import cv2
import numpy as np

from sigray.corpora import augmentation
from sigray.corpora.synthetic import (
    AnnotatedPage,
    TextRenderer,
    render_card,
    render_cheque,
    render_handwriting,
    render_letter,
)
from sigray.detection.postprocessing import PAGE_PIXELS, STRIDE, preprocess_page
from sigray.imaging import (
    Box,
    GrayImage,
    InkMap,
    convert_to_ink_map,
    get_image_box,
    rescale,
    resize,
)
from sigray.training.detector import clutter, fields
from sigray.training.detector.close_ups import sample_close_up
from sigray.training.detector.letterheads import render_letterhead
from sigray.training.detector.material import FIRST_SEED, Rng, SourceImages, downscale_page

BATCH_SIZE, LETTERHEADS = 12, 4
HEIGHT, WIDTH = 256, 352


def compose_forms(material: SourceImages, rng: Rng) -> list[AnnotatedPage]:
    """Cheques, letters and specimen cards that carry the training signatures."""
    sheets = []
    for seed in range(FIRST_SEED, FIRST_SEED + 2 * len(material.pages)):
        scans = [
            _simulate_scan(_sample_signature(material, rng, rng.uniform(180, 480)))
            for _ in range(6)
        ]
        if (kind := rng.random()) < 0.6:
            sheet = render_cheque(
                scans[0] if rng.random() < 0.4 else None, seed, _create_text_renderer(material, rng)
            )
            if not sheet.boxes and rng.random() < 0.8:
                sheet = _sign_emptiest_region(sheet, material, rng)
        elif kind < 0.85:
            sheet = render_letter(scans[: rng.choice([0, 1, 1, 2, 3])], seed)
        else:
            sheet = render_card(scans[: rng.integers(1, 7)], seed)
        sheets.append(downscale_page(sheet, 4 * PAGE_PIXELS))
    return sheets


def _sign_emptiest_region(sheet: AnnotatedPage, material: SourceImages, rng: Rng) -> AnnotatedPage:
    """Signed in the barest of a few places, or the finder would go by the place alone."""
    ink, pixels = _sample_signature(material, rng, rng.uniform(130, 380)), sheet.pixels.copy()
    spare = np.subtract(pixels.shape, ink.shape)[::-1]
    positions = [get_image_box(ink).translate(*rng.integers(spare).tolist()) for _ in range(12)]
    target_box = max(positions, key=lambda box: np.mean(pixels[box.slices] > 150))
    pixels[target_box.slices] = pixels[target_box.slices] * (1 - ink * rng.uniform(0.5, 0.95))
    return AnnotatedPage(pixels, (target_box,))


def _simulate_scan(ink: InkMap) -> GrayImage:
    return (255 - 240 * np.pad(ink, 12)).astype(np.uint8)


def _sample_signature(material: SourceImages, rng: Rng, width: float) -> InkMap:
    ink = material.signature(rng)
    tilt = rng.normal(2, 4) if rng.random() < 0.8 else rng.uniform(0, 35)
    ink = rescale(ink, min(width / ink.shape[1], 0.5 * width / ink.shape[0]))
    if (thin := width / 130 / max(augmentation.estimate_stroke_width(ink), 0.1)) > 1:
        ink = augmentation.scale_stroke_width(np.pad(ink, 2), min(thin, 2))
    return clutter.rotate_mark(ink, tilt)


def _create_text_renderer(material: SourceImages, rng: Rng) -> TextRenderer:
    """Fills in a form. Real names in a row look like real writing, which synthetic does not."""
    corpora = [c for c in material.signatures if c in ("cedar", "nisdcc", "hindi")]

    def write(text: str, height: int, seed: int) -> GrayImage:
        if len(text) < 10 or not corpora or rng.random() < 0.3:
            return render_handwriting(text, height, seed)
        return _simulate_scan(
            _render_words(material, rng, corpora, height, len(text) * height * 0.55)
        )[12:-12]

    return write


def _render_words(
    material: SourceImages, rng: Rng, corpora: list[str], height: int, width: float
) -> InkMap:
    line, x = np.zeros((height, round(width) + 6 * height), np.float32), 0.0
    while x < width:
        word = material.signature(rng, rng.choice(corpora))
        if word.shape[1] > 1.8 * word.shape[0] or rng.random() < 0.05:
            word = rescale(word, height * rng.uniform(0.8, 1) / word.shape[0])
            word = augmentation.scale_stroke_width(
                word, float(np.clip(2.5 / max(augmentation.estimate_stroke_width(word), 0.1), 1, 2))
            )
            x += clutter.paste_ink(line, word, x, height - len(word)).width + height * rng.uniform(
                0.2, 0.8
            )
    return line


def sample_views(
    material: SourceImages, forms: list[AnnotatedPage], rng: Rng, close_ups: int = 0
) -> list[InkMap]:
    """Return windows [BATCH_SIZE, 1, HEIGHT, WIDTH], with `close_ups` close-ups, and targets."""
    views = [sample_close_up(material, rng, HEIGHT, WIDTH) for _ in range(close_ups)]
    for _ in range(BATCH_SIZE - close_ups):
        kind = rng.random()
        sheet = forms[rng.integers(len(forms))] if kind < 0.3 else _sample_real_page(material, rng)
        if kind > 0.65:
            sheet = _replace_signatures(sheet, material, rng)
        views.append(_add_stamp(*_add_handwritten_entries(*_sample_window(sheet, rng), rng), rng))
    for view, boxes in views[-LETTERHEADS:]:
        _add_letterhead(view, boxes, rng)
    return [
        np.stack([v for v, _ in views])[:, None],
        np.stack([build_targets(b) for _, b in views]),
    ]


def _sample_real_page(material: SourceImages, rng: Rng) -> AnnotatedPage:
    # Signed pages are drawn more often: they hold most of the notes and stamps as well.
    first, second = (material.pages[int(i)] for i in rng.integers(len(material.pages), size=2))
    return first if first.boxes or rng.random() < 0.4 else second


def _replace_signatures(sheet: AnnotatedPage, material: SourceImages, rng: Rng) -> AnnotatedPage:
    """The page with other signatures in place of its own, or on lines added as a form has them."""
    ink, boxes = convert_to_ink_map(~sheet.pixels), []
    height, width = ink.shape
    for box in sheet.boxes:
        ink[box.slices] = 0
        if rng.random() < 0.85:
            new = _sample_signature(material, rng, box.width * rng.uniform(0.7, 1.1))
            new *= _sample_darkness(rng)
            boxes.append(clutter.paste_ink(ink, new, box.x, box.y + (box.height - len(new)) / 2))
    for _ in range(rng.integers(0 if sheet.boxes else 1, 3)):
        new = _sample_signature(material, rng, width * rng.uniform(0.09, 0.4))
        target_box = get_image_box(new).translate(
            int(rng.uniform(0.12, 0.6) * width), int(rng.uniform(0.15, 0.85) * height)
        )
        free_region = target_box.expand(width // 8, 30).intersection(get_image_box(ink))
        if any(free_region.intersection(box).area for box in boxes):
            continue
        if rng.random() < 0.85:  # or else it is signed across the print
            ink[free_region.slices] = 0
            fields.draw_signature_field(ink, target_box, rng)
        if rng.random() < 0.85:
            boxes.append(clutter.paste_ink(ink, new * _sample_darkness(rng), *target_box[:2]))
        elif rng.random() < 0.6:
            clutter.paste_ink(ink, clutter.render_smudge(rng, *new.shape), *target_box[:2])
    return AnnotatedPage((255 - 255 * ink.clip(0, 1)).astype(np.uint8), tuple(boxes))


def _sample_darkness(rng: Rng) -> np.float32:
    return np.float32(rng.uniform(0.15, 0.45) if rng.random() < 0.25 else rng.uniform(0.45, 1))


def _sample_window(sheet: AnnotatedPage, rng: Rng) -> tuple[InkMap, list[Box]]:
    """A window at about the detector's scale, more often than not on a signature."""
    zoom = np.exp(rng.normal(0, 0.15) if rng.random() < 0.8 else rng.uniform(-0.4, 0.7))
    scale = (PAGE_PIXELS / sheet.pixels.size) ** 0.5 * zoom
    size = np.array([WIDTH, HEIGHT]) / scale * np.exp(rng.normal(0, 0.06, 2))
    spare = sheet.pixels.shape[::-1] - size
    corner = spare * np.clip(rng.uniform(-0.15, 1.15, 2), 0, 1)
    if sheet.boxes and rng.random() < 0.65:
        box = sheet.boxes[rng.integers(len(sheet.boxes))]
        corner = box[:2] - (size - box[2:]) * rng.uniform(0.05, 0.95, 2)
    window = Box(*corner.round().astype(int), *size.round().astype(int))
    seen = window.intersection(get_image_box(sheet.pixels))
    x, y = WIDTH / window.width, HEIGHT / window.height
    target_box = seen.translate(-window.x, -window.y).scale(x, y)
    view = np.zeros((HEIGHT, WIDTH), np.float32)
    if target_box.area:
        pixels = sheet.pixels[seen.slices]
        if rng.random() < 0.1:
            pixels = np.where(pixels < 0.7 * np.median(pixels[::4, ::4]), 0, 255).astype(np.uint8)
        marks = preprocess_page(resize(pixels, target_box.width, target_box.height))
        marks = np.minimum(marks ** np.exp(rng.normal(0, 0.2)) * rng.uniform(0.75, 1.25), 1)
        if rng.random() < 0.25:
            marks = np.asarray(cv2.GaussianBlur(marks, (3, 3), rng.uniform(0.3, 0.7)), np.float32)
        if rng.random() < 0.25:
            marks = marks + rng.random(marks.shape, np.float32) * rng.uniform(0, 0.15)
        clutter.paste_ink(view, marks.astype(np.float32), target_box.x, target_box.y)
    return view, [box.translate(-window.x, -window.y).scale(x, y) for box in sheet.boxes]


def _add_handwritten_entries(view: InkMap, boxes: list[Box], rng: Rng) -> tuple[InkMap, list[Box]]:
    """Now and then, what a cheque has that is like a signature and is not one."""
    if rng.random() < 0.15:
        lines = fields.render_guilloche(
            rng, int(rng.uniform(50, 150)), int(rng.uniform(100, WIDTH))
        )
        clutter.paste_ink(view, lines, *rng.random(2) * (WIDTH - 100, HEIGHT - 50))
    for _ in range(rng.choice(3, p=[0.55, 0.3, 0.15])):
        entry = rescale(fields.render_digits(rng), rng.uniform(0.25, 0.55))
        target_box = get_image_box(entry).translate(
            *rng.integers((WIDTH - 80, HEIGHT - 30)).tolist()
        )
        if not any(target_box.expand(8, 8).intersection(box).area for box in boxes):
            view[target_box.slices] *= 0.1
            clutter.paste_ink(view, entry, *target_box[:2])
    return view, boxes


def _add_letterhead(view: InkMap, boxes: list[Box], rng: Rng) -> None:
    """Clear of the signatures, and often against the top edge."""
    ink = render_letterhead(rng, 7 * 3 ** rng.random())
    x, y = rng.uniform(0, WIDTH - 120), rng.uniform(0, rng.choice([16, HEIGHT - 40]))
    target_box = get_image_box(ink).translate(round(x), round(y))
    free_region = target_box.expand(*rng.integers(3, 25, 2).tolist()).intersection(
        get_image_box(view)
    )
    if not any(free_region.intersection(box).area for box in boxes):
        view[free_region.slices] = 0
        clutter.paste_ink(view, ink, *target_box[:2])


def _add_stamp(view: InkMap, boxes: list[Box], rng: Rng) -> tuple[InkMap, list[Box]]:
    """Now and then, a stamp against a signature or anywhere else."""
    if rng.random() < 0.35:
        stamp = clutter.render_stamp(rng, rng.uniform(30, 85))
        stamp *= rng.uniform(0.5, 1.3) / stamp.max()
        if boxes and rng.random() < 0.75:
            clutter.paste_beside(view, stamp.clip(0, 1), boxes[rng.integers(len(boxes))], rng)
        else:
            clutter.paste_ink(view, stamp.clip(0, 1), *rng.random(2) * (WIDTH - 40, HEIGHT - 40))
    return view, boxes


def build_targets(boxes: list[Box]) -> InkMap:
    """[6, rows, columns]: a bell that is 1 at each centre, the four sides, and their weight."""
    maps = np.zeros((6, HEIGHT // STRIDE, WIDTH // STRIDE), np.float32)
    maps[1:5] = 1
    y, x = (np.mgrid[: maps.shape[1], : maps.shape[2]] + 0.5) * STRIDE
    for box in boxes:
        sides = np.stack([x - box.x, y - box.y, box.x + box.width - x, box.y + box.height - y])
        inside = sides.min(0) > 0
        if not inside.any():
            continue
        if box.intersection(Box(0, 0, WIDTH, HEIGHT)).area < 0.7 * box.area:
            # What the window cuts off is neither asked for nor held against the network.
            maps[0][inside] = np.maximum(maps[0][inside], 0.99)
            continue
        off = ((sides[0] - sides[2]) / box.width) ** 2 + ((sides[1] - sides[3]) / box.height) ** 2
        gaussian = np.exp(-off / 0.22) * inside
        gaussian = gaussian / gaussian.max()
        is_nearest = gaussian > np.maximum(maps[0], 0.05)
        maps[1:5, is_nearest], maps[5, is_nearest] = (
            sides[:, is_nearest],
            (gaussian**2 / (gaussian**2).sum())[is_nearest],
        )
        maps[0] = np.maximum(maps[0], gaussian)
    return maps
