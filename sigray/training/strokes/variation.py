"""More writers than there are, and each signature as another pen, sheet and scanner give it."""

from dataclasses import dataclass

import cv2
import numpy as np

from sigray.corpora import augmentation
from sigray.imaging import GrayImage, InkMap, convert_to_ink_map, get_ink_bounding_box
from sigray.training.strokes.damage import apply_degradations
from sigray.verification.preprocessing import STROKES_HEIGHT, STROKES_WIDTH, normalize_strokes

Rng = np.random.Generator


@dataclass(frozen=True, eq=False)
class WriterAugmentation:
    """What is done alike to all of a writer's signatures, which makes a new writer."""

    mirror: tuple[slice, slice]
    part: tuple[float, float]
    """From and to which share of the ink, left to right, is kept."""
    degrees: float
    slant: float
    bend: np.ndarray

    @classmethod
    def drawn(cls, rng: Rng) -> WriterAugmentation:
        down, across = (slice(None, None, -1 if rng.random() < p else 1) for p in (0.3, 0.45))
        kept = rng.uniform(0.6, 0.85) if rng.random() < 0.2 else 1
        return cls(
            (down, across),
            (0, kept) if rng.random() < 0.5 else (1 - kept, 1),
            rng.normal(0, 9) * (rng.random() < 0.4),
            rng.normal(0, 0.2),
            _sample_warp(rng, 3, 7.0) + _sample_warp(rng, 7, rng.uniform(0, 3)),
        )


def augment_signature(levels: GrayImage, writer_changes: WriterAugmentation, rng: Rng) -> InkMap:
    """One signature, normalised."""
    ink = _crop_ends(convert_to_ink_map(levels[writer_changes.mirror]), *writer_changes.part)
    ink = _rotate_signature(
        _vary_pen(ink, rng), writer_changes.degrees + rng.normal(0, rng.choice([0.5, 3]))
    )
    if rng.random() < 0.25:
        ink = apply_degradations(ink, rng)
    if rng.random() < 0.25:
        ink = augmentation.binarize_ink(ink, rng.uniform(0.5, 0.9), rng)
    linear = np.array([[1, writer_changes.slant], [0, 1]]) @ (
        np.eye(2) + rng.normal(0, 0.03, (2, 2))
    )
    image = normalize_strokes(ink, np.column_stack([linear, rng.normal(0, 1.5, 2)]))
    columns, rows = np.meshgrid(
        np.arange(STROKES_WIDTH, dtype="f4"), np.arange(STROKES_HEIGHT, dtype="f4")
    )
    across, down = writer_changes.bend
    bent = cv2.remap(image, columns + across, rows + down / 2, cv2.INTER_LINEAR)
    return np.asarray(bent, np.float32)


def splice_writers(batch: InkMap, rng: Rng) -> InkMap:
    """Half of [writers, signatures, HEIGHT, WIDTH] end as another writer's begin, mirrored."""
    cuts = (
        np.where(rng.random(len(batch)) < 0.5, rng.uniform(0.35, 0.65, len(batch)), 1)
        * STROKES_WIDTH
    )
    is_kept = np.arange(STROKES_WIDTH) < cuts[:, None, None, None]
    return np.where(is_kept, batch, np.roll(batch, 1, 0)[..., ::-1])


def _crop_ends(ink: InkMap, start: float, end: float) -> InkMap:
    running = ink.sum(0).cumsum()
    left, right = running.searchsorted([start * running[-1], end * running[-1]])
    return np.pad(ink[:, left : right + 1], [(0, 0), (4, 4)])


def _vary_pen(ink: InkMap, rng: Rng) -> InkMap:
    pen = rng.random()
    if pen < 0.12:
        ink = augmentation.redraw_strokes(
            ink, augmentation.estimate_stroke_width(ink) * rng.uniform(0.7, 1.4)
        )
    elif pen < 0.55:
        ink = augmentation.scale_stroke_width(ink, float(np.exp(rng.uniform(-0.5, 0.6))))
    if not ink.any():
        return ink
    full = np.percentile(ink[ink > 0.3 * ink.max()], 80)
    return np.asarray(np.minimum(ink * rng.choice([1, rng.uniform(1, 1.8)]) / full, 1), np.float32)


def _rotate_signature(ink: InkMap, degrees: float) -> InkMap:
    # Resampling blurs, so a turn too small to matter is not made.
    if abs(degrees) < 1:
        return ink
    ink = np.pad(ink, int(max(ink.shape) * abs(np.sin(np.radians(degrees))) / 2) + 1)
    height, width = ink.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turned = np.asarray(cv2.warpAffine(ink, matrix, (width, height)), np.float32)
    return np.pad(turned[get_ink_bounding_box(turned).slices], 4)


def _sample_warp(rng: Rng, knots: int, pixels: float) -> np.ndarray:
    """A smooth field of shifts, [2, HEIGHT, WIDTH]."""
    coarse = rng.normal(0, pixels, (2, knots, 2 * knots)).astype(np.float32)
    return np.stack(
        [
            cv2.resize(c, (STROKES_WIDTH, STROKES_HEIGHT), interpolation=cv2.INTER_CUBIC)
            for c in coarse
        ]
    )
