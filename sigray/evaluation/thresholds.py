"""Fitting of thresholds and forgery probabilities to the distances of held-out writers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from sigray.errors import UsageError
from sigray.evaluation import metrics
from sigray.evaluation.scoring import (
    DEFAULT_RATES,
    UNCALIBRATED,
    WriterTrials,
    has_trials,
    sample_references,
    score_writers,
)
from sigray.evaluation.trials import TRIAL_KINDS, WriterDistances
from sigray.verification.calibration import (
    Calibration,
    ScoreCalibration,
    TargetErrorRates,
    ThresholdCurve,
)
from sigray.verification.scoring import MAX_CALIBRATED_REFERENCE_COUNT

CALIBRATION_CONDITIONS = ("scanned", "other-pen", "fax", "on-a-form", "cheque")
CURVE_RATES = (0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.2)
MIN_WRITER_COUNT = 10
MAX_CORPUS_RATE_FACTOR = 2.5
"""The error rate of each single corpus may be at most this multiple of the target rate."""
CONFIDENCE_PERCENTILE = 85
"""The percentile of the bootstrapped error rate that must meet the target.

Of 50, 70, 85 and 95, this is the lowest at which the mean rate on held-out corpora met the target.
"""
SPREAD_CAP_PERCENTILE = 80


def compute_min_sample_count(rate: float) -> int:
    """Return the sample size at which zero errors bound the error rate by `rate` (rule of 3)."""
    return math.ceil(round(3 / rate, 6))


def fit_calibration(
    distances: Mapping[str, Sequence[WriterDistances]], rates: TargetErrorRates = DEFAULT_RATES
) -> Calibration:
    """Fit thresholds that meet their error rates under every condition.

    The pipeline selects rotations and groupings by the reject threshold, so scores depend on it.
    A first pass estimates that threshold from the scores of an uncalibrated pipeline. The second
    pass fits everything to the scores that the pipeline produces with that estimate.

    Args:
        distances: Each writer's distances, by condition. The first condition determines the
            spread cap and which rates have enough data.
        rates: The target rates, which are calibrated in addition to `CURVE_RATES`.

    Raises:
        UsageError: No writer has two usable genuine signatures.
    """
    scales = {}
    curve_rates = sorted({*CURVE_RATES, rates.false_accept, rates.false_reject})
    writers = next(iter(distances.values()))
    for count in range(1, MAX_CALIBRATED_REFERENCE_COUNT + 1):
        writer_count = sum(has_trials(writer, count) for writer in writers)
        if count > 1 and writer_count < MIN_WRITER_COUNT:
            break
        spreads = np.concatenate([[], *(sample_references(writer, count)[1] for writer in writers)])
        if not (spreads := _drop_infinite(spreads)).size:
            raise UsageError("Calibration needs validation writers with two genuine signatures.")
        spread_cap = float(np.percentile(spreads, SPREAD_CAP_PERCENTILE))
        initial = UNCALIBRATED.model_copy(update={"spread_cap": spread_cap})
        trials = [score_writers(subset, count, initial, rates) for subset in distances.values()]
        initial = initial.model_copy(update={"genuine": _fit_curve(trials, "genuine", curve_rates)})
        trials = [score_writers(subset, count, initial, rates) for subset in distances.values()]
        slope, intercept = _fit_logistic([writer for subset in trials for writer in subset])
        curves = {kind: _fit_curve(trials, kind, curve_rates) for kind in TRIAL_KINDS}
        scales[count] = ScoreCalibration(
            slope=slope, intercept=intercept, spread_cap=spread_cap, **curves
        )
    return Calibration(scales=scales)


def _drop_infinite(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[np.isfinite(values)])


def _fit_logistic(writers: Sequence[WriterTrials]) -> tuple[float, float]:
    """Fit the slope and intercept of the forgery log odds, balancing classes and corpora."""
    corpus_sizes = Counter(writer.corpus for writer in writers)
    columns = []
    for writer in writers:
        forged = writer.skilled if writer.skilled.scores.size else writer.random
        for label, trials in enumerate([writer.genuine, forged]):
            if len(scores := _drop_infinite(trials.scores)):
                weight = 1 / corpus_sizes[writer.corpus] / len(scores)
                columns.append(np.broadcast_arrays(scores, label, weight))
    scores, labels, weights = map(np.concatenate, zip(*columns, strict=True))
    fitted = LogisticRegression(alpha=0.01).fit(scores[:, None], labels, weights / weights.mean())
    return float(fitted.coef_[0, 0]), float(fitted.intercept_[0])


def _fit_curve(
    trials_by_condition: Sequence[Sequence[WriterTrials]], kind: str, rates: Sequence[float]
) -> ThresholdCurve:
    """Return the most permissive threshold for each of the `rates` that the data can support."""
    # A genuine signature is misclassified by a high score and a forgery by a low score. Negating
    # genuine scores makes every error a score at or below the threshold.
    sign = -1 if kind == "genuine" else 1
    scores_by_condition = [
        [(writer.corpus, sign * getattr(writer, kind).scores) for writer in writers]
        for writers in trials_by_condition
    ]
    sample_counts = [scores.shape[1] for _, scores in scores_by_condition[0] if scores.size]
    if len(sample_counts) < MIN_WRITER_COUNT:
        return {}
    all_scores = (scores.ravel() for writers in scores_by_condition for _, scores in writers)
    thresholds = metrics.select_thresholds(*all_scores, max_count=8000)
    errors = np.max([_bound_error_rate(writers, thresholds) for writers in scores_by_condition], 0)
    return {
        rate: round(sign * float(thresholds[errors <= rate].max()), 5)
        for rate in rates
        if sum(sample_counts) >= compute_min_sample_count(rate) and errors[0] <= rate
    }


def _bound_error_rate(
    writers: Sequence[tuple[str, np.ndarray]], thresholds: np.ndarray
) -> np.ndarray:
    """Bound the error rate at each threshold, given each writer's corpus and scores.

    The bound is the larger of the `CONFIDENCE_PERCENTILE` of the mean rate over corpora, and
    the rate of the worst corpus divided by `MAX_CORPUS_RATE_FACTOR`.
    """
    resampled_rates, worst_rates = [], np.zeros(len(thresholds))
    for seed, corpus in enumerate(sorted({corpus for corpus, _ in writers})):
        finite_scores = (_drop_infinite(scores) for name, scores in writers if name == corpus)
        if corpus_scores := [scores for scores in finite_scores if len(scores)]:
            error_counts = metrics.count_accepted(corpus_scores, thresholds)
            totals = np.array([len(scores) for scores in corpus_scores])
            weights = metrics.sample_bootstrap_counts(len(totals), seed).astype(float)
            resampled_rates.append(weights @ error_counts / (weights @ totals)[:, None])
            worst_rates = np.maximum(worst_rates, error_counts.sum(0) / totals.sum())
    if not resampled_rates:  # No signature was scored under this condition, so there is no error.
        return worst_rates
    upper_bound = np.percentile(np.mean(resampled_rates, 0), CONFIDENCE_PERCENTILE, axis=0)
    return np.asarray(np.maximum(upper_bound, worst_rates / MAX_CORPUS_RATE_FACTOR))
