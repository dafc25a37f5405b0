import math

import pytest

from sigray.verification.calibration import Calibration, TargetErrorRates, classify_scores
from tests.verification.calibrations import SCORE_CALIBRATION


@pytest.mark.parametrize(
    ("rates", "expected_accept", "expected_reject"),
    [((0.019, 0.02), 0.25, 0.5), ((0.02, 0.01), 0.3, 0.55), ((0.02, 0.001), 0.3, math.inf)],
)
def test_thresholds_use_highest_measured_rate_within_target(
    rates, expected_accept, expected_reject
):
    assert SCORE_CALIBRATION.get_accept_threshold(TargetErrorRates(*rates)) == expected_accept
    assert SCORE_CALIBRATION.get_reject_threshold(TargetErrorRates(*rates)) == expected_reject


def test_accept_threshold_is_extrapolated_for_many_comparisons():
    threshold = SCORE_CALIBRATION.get_accept_threshold(TargetErrorRates(), comparison_count=50)
    assert threshold == pytest.approx(0.27 - (0.35 - 0.27))


def test_score_calibration_depends_on_reference_count():
    steeper = SCORE_CALIBRATION.model_copy(update={"slope": 30})
    calibration = Calibration(scales={1: SCORE_CALIBRATION, 5: steeper})
    slopes = [calibration.get_score_calibration(count).slope for count in (1, 4, 5, 50)]
    assert slopes == [10, 10, 30, 30]


def test_higher_reference_count_inherits_missing_thresholds():
    curves = {"skilled": {}, "genuine": {0.05: 0.45}, "spread_cap": 0.5}
    scales = {1: SCORE_CALIBRATION, 10: SCORE_CALIBRATION.model_copy(update=curves)}
    inherited = Calibration(scales=scales).get_score_calibration(10)
    # The spread cap is 0.1 higher, which lowers scores by 0.06. 0.44 would be laxer than 0.45.
    assert inherited.skilled == {0.01: 0.19, 0.02: 0.24}
    assert inherited.genuine == {0.01: 0.49, 0.02: 0.45, 0.05: 0.45}


def test_forgery_probability_is_logistic():
    probabilities = SCORE_CALIBRATION.compute_forgery_probability([0.4, 0.5])
    assert probabilities == pytest.approx([0.5, 1 / (1 + math.exp(-1))])


def test_classify_scores_excludes_thresholds_and_rejects_infinity():
    accepted, rejected = classify_scores([0.29, 0.3, 0.5, 0.51, math.inf], 0.3, 0.5)
    assert accepted.tolist() == [True, False, False, False, False]
    assert rejected.tolist() == [False, False, False, True, True]
    assert classify_scores([9, math.inf], -math.inf, math.inf).rejected.tolist() == [False, True]
