"""Verification metrics for each corpus, condition and number of references.

The field names of the metric classes are keys of `evaluation.json`, and rates are fractions.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import numpy as np

from sigray.evaluation import metrics
from sigray.evaluation.metrics import Estimate
from sigray.evaluation.scoring import WriterTrials, score_writers
from sigray.evaluation.trials import TRIAL_KINDS, WriterDistances
from sigray.verification.calibration import Calibration, ScoreCalibration, TargetErrorRates

DEFAULT_REFERENCE_COUNTS = (1, 3, 5, 10)
WORST_WRITER_COUNT = 5


@dataclass(frozen=True)
class VerdictRates:
    """The outcomes of one kind of questioned signature. The first three rates sum to 1."""

    accepted: Estimate
    """The verdict `genuine`. For forgeries, this is the FAR."""
    review: Estimate
    rejected: Estimate
    """The verdict `suspect`, or not judged. For genuine signatures, this is the FRR."""
    not_judged: Estimate
    """The questioned signature was not detected or was illegible."""


@dataclass(frozen=True)
class ForgeryMetrics(VerdictRates):
    """The outcomes of one kind of forgery, and its separation from genuine signatures."""

    eer: Estimate
    auc: Estimate
    average_precision: Estimate
    f_beta: Estimate
    cllr: Estimate


@dataclass(frozen=True)
class WriterMetrics:
    """One writer's error rates on skilled forgeries, or on random ones if the corpus has none."""

    writer: str
    eer: float
    far: float
    frr: float


@dataclass(frozen=True)
class VerificationMetrics:
    """The metrics of one `TrialSet`. A kind of forgery is None if the corpus has none."""

    corpus: str
    condition: str
    references: int
    writers: int
    can_accept: bool
    """Whether the calibration has an accept threshold for the target rates."""
    can_reject: bool
    """Whether the calibration has a reject threshold for the target rates."""
    genuine: VerdictRates
    skilled: ForgeryMetrics | None
    random: ForgeryMetrics | None
    worst_writers: list[WriterMetrics]


@dataclass(frozen=True, eq=False)
class TrialSet:
    """The trials of one corpus, under one condition, with one number of references."""

    corpus: str
    condition: str
    reference_count: int
    calibration: ScoreCalibration
    writers: list[WriterTrials]

    def get_scores(self, kind: str) -> list[np.ndarray]:
        """Return each writer's flattened scores of one of the `TRIAL_KINDS`."""
        return [getattr(writer, kind).scores.ravel() for writer in self.writers]


class _Outcomes(NamedTuple):
    """The trials of one kind, as one flat array per writer."""

    scores: list[np.ndarray]
    probabilities: list[np.ndarray]
    accepted: list[np.ndarray]
    rejected: list[np.ndarray]


def build_trial_sets(
    distances: Mapping[str, Sequence[WriterDistances]],
    calibration: Calibration,
    rates: TargetErrorRates,
    reference_counts: Sequence[int],
) -> Iterator[TrialSet]:
    """Score `distances`, which are keyed by condition, for each number of references."""
    for condition, writers in distances.items():
        for reference_count in reference_counts:
            score_calibration = calibration.get_score_calibration(reference_count)
            scored_writers = score_writers(writers, reference_count, score_calibration, rates)
            for corpus in sorted({writer.corpus for writer in scored_writers}):
                subset = [writer for writer in scored_writers if writer.corpus == corpus]
                yield TrialSet(corpus, condition, reference_count, score_calibration, subset)


def evaluate_distances(
    distances: Mapping[str, Sequence[WriterDistances]],
    calibration: Calibration,
    rates: TargetErrorRates,
    reference_counts: Sequence[int],
) -> list[VerificationMetrics]:
    """Return the metrics of each trial set that `build_trial_sets` yields."""
    trial_sets = build_trial_sets(distances, calibration, rates, reference_counts)
    return [compute_metrics(trial_set, rates) for trial_set in trial_sets]


def compute_metrics(
    trial_set: TrialSet, rates: TargetErrorRates, beta: float = 1
) -> VerificationMetrics:
    """Return the metrics at the thresholds for `rates`. `beta` is F-beta's weight on recall."""
    genuine, skilled, random = (_classify_trials(trial_set, kind, rates) for kind in TRIAL_KINDS)
    skilled_metrics = _compute_forgery_metrics(genuine, skilled, beta)
    return VerificationMetrics(
        corpus=trial_set.corpus,
        condition=trial_set.condition,
        references=trial_set.reference_count,
        writers=len(trial_set.writers),
        can_accept=isfinite(trial_set.calibration.get_accept_threshold(rates)),
        can_reject=isfinite(trial_set.calibration.get_reject_threshold(rates)),
        genuine=_compute_verdict_rates(genuine),
        skilled=skilled_metrics,
        random=_compute_forgery_metrics(genuine, random, beta),
        worst_writers=_find_worst_writers(
            trial_set, genuine, skilled if skilled_metrics else random
        ),
    )


def _classify_trials(trial_set: TrialSet, kind: str, rates: TargetErrorRates) -> _Outcomes:
    calibration, scores = trial_set.calibration, trial_set.get_scores(kind)
    classes = [getattr(writer, kind).classify(calibration, rates) for writer in trial_set.writers]
    return _Outcomes(
        scores=scores,
        # A trial that was not judged is no evidence for either class.
        probabilities=[
            np.where(np.isfinite(array), calibration.compute_forgery_probability(array), 0.5)
            for array in scores
        ],
        accepted=[masks.accepted.ravel() for masks in classes],
        rejected=[masks.rejected.ravel() for masks in classes],
    )


def _compute_verdict_rates(outcomes: _Outcomes) -> VerdictRates:
    pairs = zip(outcomes.accepted, outcomes.rejected, strict=True)
    return VerdictRates(
        accepted=metrics.estimate_mean(outcomes.accepted),
        review=metrics.estimate_mean([~accepted & ~rejected for accepted, rejected in pairs]),
        rejected=metrics.estimate_mean(outcomes.rejected),
        not_judged=metrics.estimate_mean([np.isinf(scores) for scores in outcomes.scores]),
    )


def _compute_forgery_metrics(
    genuine: _Outcomes, forged: _Outcomes, beta: float
) -> ForgeryMetrics | None:
    if not any(scores.size for scores in forged.scores):
        return None
    return ForgeryMetrics(
        **vars(_compute_verdict_rates(forged)),
        eer=metrics.estimate_eer(genuine.scores, forged.scores),
        auc=metrics.estimate_roc_auc(genuine.scores, forged.scores),
        average_precision=metrics.estimate_average_precision(genuine.scores, forged.scores),
        f_beta=metrics.estimate_f_beta(genuine.rejected, forged.rejected, beta),
        cllr=metrics.estimate_cllr(genuine.probabilities, forged.probabilities),
    )


def _find_worst_writers(
    trial_set: TrialSet, genuine: _Outcomes, forged: _Outcomes
) -> list[WriterMetrics]:
    """Return the writers with errors, ordered by decreasing EER and then by FAR + FRR."""
    writers = [
        WriterMetrics(
            writer=writer.writer,
            eer=metrics.compute_eer(genuine.scores[index], forged.scores[index]),
            far=float(forged.accepted[index].mean()),
            frr=float(genuine.rejected[index].mean()),
        )
        for index, writer in enumerate(trial_set.writers)
        if forged.scores[index].size
    ]
    writers.sort(key=lambda writer: (-writer.eer, -writer.far - writer.frr))
    return [writer for writer in writers if writer.eer + writer.far + writer.frr][
        :WORST_WRITER_COUNT
    ]
