"""A check for label leakage: whether paper, pen or image size alone identifies forgeries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from sigray.corpora.augmentation import estimate_stroke_width
from sigray.corpora.samples import Sample, index_by_writer
from sigray.evaluation.metrics import Estimate, estimate_eer
from sigray.imaging import MAX_INK_PIXELS, GrayImage, extract_ink, limit_pixel_count

CONDITION_BY_TRAIT = {
    "paper tone": "repainted",
    "ink darkness": "other-pen",
    "stroke width": "other-pen",
    "image width": "on-a-form",
    "image height": "on-a-form",
}
"""Each image trait that is checked, with the condition that randomizes it."""

type Traits = tuple[float, ...]
"""The trait values of one image, in the order of `CONDITION_BY_TRAIT`."""

# A trait leaks if all three limits hold. With fewer writers, the interval is unreliable.
MAX_LEAK_EER = 0.35
MAX_LEAK_EER_UPPER_BOUND = 0.45
MIN_WRITER_COUNT = 5


@dataclass(frozen=True)
class TraitLeakage:
    """How well one trait identifies skilled forgeries. The field names are JSON keys."""

    corpus: str
    trait: str
    eer: Estimate
    """0.5 means that the trait carries no information."""
    by: str
    """The best rule for a forgery: a `high` value, a `low` value, or `unlike` a reference's."""
    leaks: bool


def measure_traits(image: GrayImage) -> Traits:
    """Return the trait values of a signature image."""
    resized, ink = limit_pixel_count(image, MAX_INK_PIXELS), extract_ink(image)
    # Rounding ignores differences below one gray level, which come from specks.
    background = round(cv2.mean(resized, (ink == 0).astype(np.uint8))[0])
    stroke_pixels = resized[ink > 0.5]
    darkness = 1 - float(stroke_pixels.mean()) / max(background, 1) if stroke_pixels.size else 0
    height, width = image.shape
    stroke_width = estimate_stroke_width(ink) * width / resized.shape[1]
    return background, darkness, stroke_width, width, height


def check_leakage(traits: Mapping[Sample, Traits]) -> Iterator[TraitLeakage]:
    """Yield the result for each trait of each corpus that has skilled forgeries."""
    samples, values = list(traits), np.array(list(traits.values()))
    corpora: dict[str, list[tuple[list[int], list[int]]]] = {}
    for genuine, forged in index_by_writer(samples):
        if len(genuine) > 1 and forged:
            corpora.setdefault(samples[forged[0]].corpus, []).append((genuine, forged))
    for corpus, writers in sorted(corpora.items()):
        for trait, column in zip(CONDITION_BY_TRAIT, values.T, strict=True):
            pairs = [(column[genuine], column[forged]) for genuine, forged in writers]
            rule, eer = _select_best_rule(pairs)
            is_significant = eer[2] < MAX_LEAK_EER_UPPER_BOUND and len(writers) >= MIN_WRITER_COUNT
            yield TraitLeakage(corpus, trait, eer, rule, eer[0] <= MAX_LEAK_EER and is_significant)


def _select_best_rule(writers: list[tuple[np.ndarray, np.ndarray]]) -> tuple[str, Estimate]:
    """Return the rule with the lowest EER, given each writer's genuine and forged values."""
    scores = {
        "high": writers,
        "low": [(-genuine, -forged) for genuine, forged in writers],
        "unlike": [
            (
                abs(genuine[:, None] - genuine)[~np.eye(len(genuine), dtype=bool)],
                abs(forged[:, None] - genuine).ravel(),
            )
            for genuine, forged in writers
        ],
    }
    eers = {rule: estimate_eer(*zip(*pairs, strict=True)) for rule, pairs in scores.items()}
    return min(eers.items(), key=lambda item: item[1])
