"""Rates with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from sigray import Box


@dataclass(frozen=True)
class Rate:
    """`value`, `low` and `high` are fractions. An EER has no `count` or `total`."""

    value: float
    low: float
    high: float
    count: int | None = None
    total: int | None = None

    def __str__(self) -> str:
        text = f"{100 * self.value:.1f} ({100 * self.low:.0f}-{100 * self.high:.0f})"
        return text if self.total is None else f"{self.count}/{self.total} = {text}"


def estimate_rate(outcomes: Sequence[bool]) -> Rate:
    """Return the fraction of true `outcomes` with its Wilson interval."""
    count, total = int(sum(outcomes)), len(outcomes)
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return Rate(count / total, float(low), float(high), count, total)


def compute_eer(genuine: np.ndarray, forged: np.ndarray) -> float:
    """Scores up to a threshold are accepted. An infinite score is rejected at every threshold."""
    scores = np.concatenate([genuine, forged])
    thresholds = np.append(-np.inf, np.unique(scores[np.isfinite(scores)]))[:, None]
    false_reject = np.append((genuine > thresholds).mean(axis=1), 0)
    false_accept = np.append((forged <= thresholds).mean(axis=1), 1)
    false_reject[-1] = false_reject[-2]
    return float(np.interp(0, false_accept - false_reject, false_reject))


def estimate_eer(writer_scores: list[tuple[list[float], list[float]]]) -> Rate:
    """Pool each writer's (genuine, forged) scores, and bootstrap over the writers."""

    def compute_pooled(indices: np.ndarray) -> float:
        return compute_eer(
            *(np.concatenate([writer_scores[i][k] for i in indices]) for k in (0, 1))
        )

    count = len(writer_scores)
    resamples = np.random.default_rng(0).integers(count, size=(400, count))
    low, high = np.percentile([compute_pooled(indices) for indices in resamples], [2.5, 97.5])
    return Rate(compute_pooled(np.arange(count)), float(low), float(high))


def count_matches(expected: Sequence[Box], detected: Sequence[Box], min_iou: float) -> int:
    """Match greedily, one to one, in the order of `detected`."""
    unmatched = list(expected)
    for box in detected:
        if unmatched and box.iou(best := max(unmatched, key=box.iou)) >= min_iou:
            unmatched.remove(best)
    return len(expected) - len(unmatched)


def compute_coverage(points: np.ndarray, box: Box) -> float:
    """Return the fraction of the (x, y) `points` that are inside `box`."""
    inside = (points >= (box.x, box.y)) & (points < (box.x + box.width, box.y + box.height))
    return float(inside.all(axis=1).mean())
