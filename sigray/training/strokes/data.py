"""Batches of signatures for the `strokes` recipe."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sigray.corpora.cache import Transform
from sigray.corpora.layouts import NO_FORGER, UNKNOWN_FORGER
from sigray.corpora.samples import Sample
from sigray.imaging import GrayImage, InkMap
from sigray.training.preprocessing import extract_cropped_ink
from sigray.training.strokes.variation import WriterAugmentation, augment_signature, splice_writers
from sigray.verification.preprocessing import STROKES_HEIGHT, STROKES_WIDTH

WRITERS_PER_BATCH, SAMPLES_PER_CLASS = 4, 4
"""Each writer has `SAMPLES_PER_CLASS` genuine signatures, followed by as many forgeries."""

Rng = np.random.Generator


@dataclass(frozen=True)
class Writer[ItemT]:
    corpus: str
    hands: dict[str, list[ItemT]]
    """Each hand's attempts at this writer's signature."""


def _quantize_ink(scan: GrayImage) -> GrayImage:
    """In sixteen levels, which halves the cache."""
    return (extract_cropped_ink(scan, 90_000, 4) * 15).round().astype(np.uint8) * np.uint8(17)


INK_TRANSFORM = Transform("strokes ink 2", _quantize_ink)


def group_writers[ItemT](attempts: Iterable[tuple[Sample, ItemT]]) -> list[Writer[ItemT]]:
    """The writers who have two genuine signatures."""
    writers: dict[tuple[str, str], Writer[ItemT]] = {}
    for sample, held in attempts:
        new: Writer[ItemT] = Writer(sample.corpus, defaultdict(list))
        writers.setdefault((sample.corpus, sample.writer), new).hands[sample.forger_id].append(held)
    return [writer for writer in writers.values() if len(writer.hands.get(NO_FORGER, ())) > 1]


def has_enough_writers[ItemT](writers: list[Writer[ItemT]], count: int = WRITERS_PER_BATCH) -> bool:
    """To draw a batch. A writer with no forgeries needs a stranger from outside it."""
    return len(writers) >= count + any(len(writer.hands) == 1 for writer in writers)


def sample_batch(
    writers: list[Writer[GrayImage]], rng: Rng, count: int = WRITERS_PER_BATCH
) -> InkMap:
    """Normalised signatures, [count × 2 × SAMPLES_PER_CLASS, 1, HEIGHT, WIDTH]."""
    # Corpora weigh nearly alike, however many writers they have.
    sizes = Counter(writer.corpus for writer in writers)
    weights = np.array([sizes[writer.corpus] ** -0.7 for writer in writers])
    chosen = rng.choice(len(writers), count, replace=False, p=weights / weights.sum())
    images = []
    for writer in (writers[i] for i in chosen):
        hands = writer.hands
        if len(hands) == 1:
            impostors = rng.choice(np.setdiff1d(range(len(writers)), chosen), SAMPLES_PER_CLASS)
            pools = (writers[i].hands[NO_FORGER] for i in impostors)
            hands = hands | {UNKNOWN_FORGER: [pool[rng.integers(len(pool))] for pool in pools]}
        images.append(_sample_attempts(hands, rng))
    return splice_writers(np.array(images), rng).reshape(-1, 1, STROKES_HEIGHT, STROKES_WIDTH)


def _sample_attempts(hands: dict[str, list[GrayImage]], rng: Rng) -> list[InkMap]:
    # A forger's attempts resemble each other as a signer's do, so a forger is one more signer.
    forgers = [
        h for h, inks in hands.items() if h not in (NO_FORGER, UNKNOWN_FORGER) and len(inks) > 3
    ]
    signer = NO_FORGER
    if forgers and rng.random() < len(forgers) / (len(forgers) + 12):
        signer = forgers[rng.integers(len(forgers))]
    others = [ink for hand, inks in hands.items() if hand != signer for ink in inks]
    inks = [
        pool[index]
        for pool in (hands[signer], others)
        for index in np.resize(rng.permutation(len(pool)), SAMPLES_PER_CLASS)
    ]
    augmentation = WriterAugmentation.drawn(rng)
    return [augment_signature(ink, augmentation, rng) for ink in inks]
