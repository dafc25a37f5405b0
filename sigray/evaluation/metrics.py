"""Error rates with bootstrap confidence intervals.

A score is a distance: a lower score is more similar, and an infinite score is never accepted.
Forged is the positive class. Functions take one array per writer. A metric pools all writers, and
its confidence interval resamples writers.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

RESAMPLE_COUNT = 500
MAX_THRESHOLD_COUNT = 2000

type Estimate = tuple[float, float, float]
"""A value, then the lower and upper bounds of its 95% confidence interval."""
type WriterArrays = Sequence[np.ndarray]
"""One one-dimensional array per writer."""


class ErrorCurves(NamedTuple):
    """Rates of shape [row_count, threshold_count]. A rate is NaN if its denominator is 0."""

    far: np.ndarray
    frr: np.ndarray
    precision: np.ndarray


def select_thresholds(*scores: np.ndarray, max_count: int = MAX_THRESHOLD_COUNT) -> np.ndarray:
    """Return the sorted distinct finite scores, evenly subsampled to at most `max_count`."""
    values = np.unique(np.concatenate(scores))
    values = values[np.isfinite(values)]
    indices = np.linspace(0, len(values) - 1, min(max_count, len(values))).astype(int)
    return np.asarray(values[indices])


def count_accepted(scores: WriterArrays, thresholds: np.ndarray) -> np.ndarray:
    """Count the scores at or below each threshold. Returns [writer_count, threshold_count]."""
    return np.stack([np.searchsorted(np.sort(array), thresholds, "right") for array in scores])


def sample_bootstrap_counts(writer_count: int, seed: int = 0) -> np.ndarray:
    """Return how often each resample draws each writer, as [RESAMPLE_COUNT, writer_count]."""
    probabilities = [1 / writer_count] * writer_count
    return np.random.default_rng(seed).multinomial(writer_count, probabilities, RESAMPLE_COUNT)


def get_bootstrap_weights(writer_count: int) -> np.ndarray:
    """Return [1 + RESAMPLE_COUNT, writer_count] weights. Row 0 is the original sample."""
    return np.vstack([np.ones(writer_count), sample_bootstrap_counts(writer_count)])


def summarize_bootstrap(values: np.ndarray) -> Estimate:
    """Summarize a metric's value for each row of `get_bootstrap_weights`. NaN is ignored."""
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return float(values[0]), float(low), float(high)


def compute_error_curves(
    genuine: WriterArrays,
    forged: WriterArrays,
    weights: np.ndarray | None = None,
    max_count: int = MAX_THRESHOLD_COUNT,
) -> ErrorCurves:
    """Compute error rates at increasing thresholds, from accepting nothing to accepting all.

    Args:
        genuine: The scores of genuine signatures.
        forged: The scores of forgeries.
        weights: Writer weights, [row_count, writer_count]. By default, one row of ones.
        max_count: The maximum number of finite thresholds.
    """
    thresholds = np.append(select_thresholds(*genuine, *forged, max_count=max_count), np.inf)
    weights = np.ones((1, len(genuine))) if weights is None else weights
    true_negatives, false_negatives = (
        np.pad(weights @ count_accepted(scores, thresholds), ((0, 0), (1, 0)))
        for scores in (genuine, forged)
    )
    true_positives = false_negatives[:, -1:] - false_negatives
    rejections = true_positives + true_negatives[:, -1:] - true_negatives
    return ErrorCurves(
        far=_divide(false_negatives, false_negatives[:, -1:]),
        frr=1 - _divide(true_negatives, true_negatives[:, -1:]),
        precision=_divide(true_positives, rejections),
    )


def estimate_eer(genuine: WriterArrays, forged: WriterArrays) -> Estimate:
    """Estimate the equal error rate, interpolated between adjacent thresholds."""
    return _estimate_metric(_interpolate_eer, genuine, forged)


def compute_eer(genuine: np.ndarray, forged: np.ndarray) -> float:
    """Return the equal error rate of two score arrays, without a confidence interval."""
    return float(_interpolate_eer(compute_error_curves([genuine], [forged]))[0])


def estimate_roc_auc(genuine: WriterArrays, forged: WriterArrays) -> Estimate:
    """Estimate the probability that a forgery scores above a genuine signature. Ties count 0.5."""
    return _estimate_metric(
        lambda curves: np.trapezoid(1 - curves.frr, curves.far), genuine, forged
    )


def estimate_average_precision(genuine: WriterArrays, forged: WriterArrays) -> Estimate:
    """Estimate the area under the precision-recall curve, as scikit-learn defines it."""
    return _estimate_metric(
        lambda curves: (np.diff(curves.far) * np.nan_to_num(curves.precision[:, :-1])).sum(1),
        genuine,
        forged,
    )


def estimate_best_accuracy(genuine: WriterArrays, forged: WriterArrays) -> Estimate:
    """Estimate the balanced accuracy at the threshold that maximizes it."""
    return _estimate_metric(
        lambda curves: 1 - (curves.far + curves.frr).min(1) / 2, genuine, forged
    )


def estimate_mean(values: WriterArrays) -> Estimate:
    """Estimate the pooled mean, which for boolean values is a rate."""
    return summarize_bootstrap(_divide(*_bootstrap_sums(values)))


def estimate_f_beta(
    genuine_rejected: WriterArrays, forged_rejected: WriterArrays, beta: float
) -> Estimate:
    """Estimate F-beta from rejection flags. Recall weighs `beta` times as much as precision."""
    false_positives, _ = _bootstrap_sums(genuine_rejected)
    true_positives, forgery_count = _bootstrap_sums(forged_rejected)
    denominator = beta**2 * forgery_count + true_positives + false_positives
    return summarize_bootstrap(_divide((1 + beta**2) * true_positives, denominator))


def estimate_cllr(genuine: WriterArrays, forged: WriterArrays) -> Estimate:
    """Estimate the balanced log loss, in bits, of forgery probabilities. A constant 0.5 costs 1."""
    genuine_loss, forged_loss = (
        _divide(*_bootstrap_sums([-np.log2(array.clip(1e-4)) for array in true_class]))
        for true_class in ([1 - array for array in genuine], forged)
    )
    return summarize_bootstrap((genuine_loss + forged_loss) / 2)


def compute_detection_ap(
    confidences: np.ndarray, is_correct: np.ndarray, ground_truth_count: int
) -> float:
    """Return the average precision of detections: the area under PASCAL VOC's precision envelope.

    Args:
        confidences: The confidence of each detection.
        is_correct: 1 for each detection that matches a ground-truth box, and 0 otherwise.
        ground_truth_count: The number of ground-truth boxes.
    """
    is_correct = is_correct[np.lexsort((is_correct, -confidences))]
    precision = is_correct.cumsum() / np.arange(1, len(is_correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float((envelope * is_correct).sum() / ground_truth_count)


def _interpolate_eer(curves: ErrorCurves) -> np.ndarray:
    eers = [np.interp(0, far - frr, far) for far, frr in zip(curves.far, curves.frr, strict=True)]
    return np.where(np.isnan(curves.far + curves.frr).any(1), np.nan, eers)


def _estimate_metric(
    metric: Callable[[ErrorCurves], Any], genuine: WriterArrays, forged: WriterArrays
) -> Estimate:
    """Estimate a `metric` that reduces each row of error curves to a number.

    The value uses every distinct score as a threshold. The interval uses subsampled thresholds,
    and is shifted by the error that the subsampling causes.
    """
    pooled = [np.concatenate(genuine)], [np.concatenate(forged)]
    (exact,) = metric(compute_error_curves(*pooled, max_count=sys.maxsize))
    approximate = metric(compute_error_curves(genuine, forged, get_bootstrap_weights(len(genuine))))
    return summarize_bootstrap((approximate - approximate[0] + exact).clip(0, 1))


def _bootstrap_sums(values: WriterArrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum and the count of the values, for each row of `get_bootstrap_weights`."""
    totals = [(array.sum(), array.size) for array in values]
    sums, counts = (get_bootstrap_weights(len(values)) @ totals).T
    return sums, counts


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with NaN where `denominator` is 0."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
