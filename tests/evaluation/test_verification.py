import numpy as np
import pytest

from sigray.evaluation.scoring import Trials, WriterTrials
from sigray.evaluation.verification import TrialSet, WriterMetrics, compute_metrics
from sigray.verification.calibration import ScoreCalibration, TargetErrorRates

CALIBRATION = ScoreCalibration(
    slope=1, intercept=-3, spread_cap=0, skilled={0.02: 2}, random={0.001: 9}, genuine={0.02: 4}
)


def compute_metrics_from_scores(**writers):
    """Compute metrics from each writer's genuine and skilled scores, for one reference set."""

    def build_trials(scores):
        signature_scores = np.array(scores, float).reshape(1, len(scores), 1)
        is_legible = np.ones(signature_scores.shape, bool)
        return Trials(signature_scores, is_legible, ~is_legible)

    trials = [
        WriterTrials("corpus", name, *map(build_trials, (genuine, skilled, [])))
        for name, (genuine, skilled) in writers.items()
    ]
    return compute_metrics(
        TrialSet("corpus", "scanned", 1, CALIBRATION, trials), TargetErrorRates()
    )


def test_verdict_rates_and_worst_writers_match_known_values():
    metrics = compute_metrics_from_scores(
        error_free=([1, 1], [5, 5]), with_errors=([1, 2, 4, 5, np.inf, 1], [1, 3])
    )
    rates = [
        [kind.accepted[0], kind.review[0], kind.rejected[0], kind.not_judged[0]]
        for kind in (metrics.genuine, metrics.skilled)
    ]
    # A score that equals a threshold goes to review.
    assert rates == [[4 / 8, 2 / 8, 2 / 8, 1 / 8], [1 / 4, 1 / 4, 2 / 4, 0]]
    assert metrics.skilled.f_beta[0] == pytest.approx(0.5) and metrics.random is None
    assert metrics.worst_writers == [WriterMetrics("with_errors", eer=0.5, far=0.5, frr=2 / 6)]


def test_uncertain_mark_is_never_rejected():
    flags = np.ones((1, 2, 1), bool)
    trials = Trials(np.array([[[1.0], [9.0]]]), is_legible=flags, is_uncertain=flags)
    accepted, rejected = trials.classify(CALIBRATION, TargetErrorRates())
    assert accepted.tolist() == [[True, False]] and not rejected.any()


def test_trial_that_is_not_judged_adds_one_bit_to_cllr():
    metrics = compute_metrics_from_scores(writer=([-50, np.inf], [50, 50]))
    assert metrics.skilled.cllr[0] == pytest.approx(0.25)
