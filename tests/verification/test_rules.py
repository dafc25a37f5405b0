import pytest

from sigray.verification.calibration import TargetErrorRates
from sigray.verification.matcher import Comparison
from sigray.verification.rules import decide_verdicts
from tests.verification.calibrations import SCORE_CALIBRATION

DEFAULT_RATES = TargetErrorRates()


def make_comparisons(*scores, signer="a", calibration=SCORE_CALIBRATION, **fields):
    """Return one signer's comparisons with a document that has a signature for each score."""
    return [
        Comparison(signer, score, calibration, signature_index=index, **fields)
        for index, score in enumerate(scores)
    ]


def decide_reasons(*comparisons_by_claim, rates=DEFAULT_RATES):
    decisions = decide_verdicts(comparisons_by_claim, [rates] * len(comparisons_by_claim))
    return [decision.reason for decision in decisions]


@pytest.mark.parametrize(
    ("score", "expected_verdict"),
    [(0.29, "genuine"), (0.3, "review"), (0.5, "review"), (0.51, "suspect")],
)
def test_scores_between_thresholds_need_review(score, expected_verdict):
    (decision,) = decide_verdicts([make_comparisons(score)], [DEFAULT_RATES])
    assert decision.verdict == expected_verdict


def test_each_claim_uses_its_own_rates():
    rates_by_claim = [DEFAULT_RATES, TargetErrorRates(false_accept=0.01)]
    decisions = decide_verdicts([make_comparisons(0.26)] * 2, rates_by_claim)
    assert [decision.reason for decision in decisions] == ["match", "uncertain"]


def test_unmeasured_false_accept_rate_gives_uncalibrated():
    calibration = SCORE_CALIBRATION.model_copy(update={"skilled": {}})
    assert decide_reasons(make_comparisons(0.0, calibration=calibration)) == ["uncalibrated"]


def test_unmeasured_false_reject_rate_gives_uncalibrated():
    rates = TargetErrorRates(false_reject=0.001)
    assert decide_reasons(make_comparisons(0.9), rates=rates) == ["uncalibrated"]


@pytest.mark.parametrize("score", [0.1, 0.9])
@pytest.mark.parametrize(
    ("fields", "expected_reason"),
    [
        ({"copy_of": "reference"}, "copy"),
        ({"is_legible": False}, "poor_image"),
        ({"is_pasted": True}, "pasted_image"),
        ({"is_pasted": True, "copy_of": "reference"}, "copy"),
    ],
)
def test_copied_pasted_and_illegible_signatures_need_review(score, fields, expected_reason):
    assert decide_reasons(make_comparisons(score, **fields)) == [expected_reason]


@pytest.mark.parametrize("second_score", [0.45, 0.55])
def test_similar_unaccepted_signature_gives_mixed(second_score):
    assert decide_reasons(make_comparisons(0.1, second_score)) == ["mixed"]


@pytest.mark.parametrize("second_score", [0.2, 0.8])
def test_accepted_or_dissimilar_second_signature_is_ignored(second_score):
    assert decide_reasons(make_comparisons(0.1, second_score)) == ["match"]


def test_similar_signature_of_another_claimed_signer_is_ignored():
    claims = make_comparisons(0.1, 0.55), make_comparisons(0.7, 0.1, signer="b")
    assert decide_reasons(*claims) == ["match", "match"]


def test_similar_signature_gives_mixed_if_other_signer_matches_it_worse():
    claims = make_comparisons(0.1, 0.4), make_comparisons(0.7, 0.55, signer="b")
    assert decide_reasons(*claims)[0] == "mixed"


def test_pasted_second_signature_overrides_match():
    pasted = Comparison("a", 0.2, SCORE_CALIBRATION, is_pasted=True, signature_index=1)
    assert decide_reasons([*make_comparisons(0.1), pasted]) == ["pasted_image"]


def test_signature_is_assigned_to_only_one_signer():
    claims = make_comparisons(0.2), make_comparisons(0.1, signer="b")
    assert decide_reasons(*claims) == ["signer_not_found", "match"]


def test_dissimilar_signature_is_suspect_only_if_it_is_the_only_one():
    assert decide_reasons(make_comparisons(0.8, 0.9)) == ["signer_not_found"]
    assert decide_reasons(make_comparisons(0.8)) == ["mismatch"]


def test_any_signer_satisfies_joint_claim():
    comparisons = make_comparisons(0.9) + make_comparisons(0.1, signer="b")
    (decision,) = decide_verdicts([comparisons], [DEFAULT_RATES])
    assert (decision.verdict, decision.comparison.signer) == ("genuine", "b")


def test_accept_threshold_is_stricter_for_several_comparisons():
    assert decide_reasons(make_comparisons(0.295)) == ["match"]
    assert decide_reasons(make_comparisons(0.295, 0.9)) == ["uncertain"]


def make_uncertain_mark(score, **fields):
    return Comparison("a", score, SCORE_CALIBRATION, signature_index=9, is_uncertain=True, **fields)


@pytest.mark.parametrize(
    ("score", "fields", "expected_reason"),
    [
        (0.1, {}, "match"),
        (0.1, {"is_pasted": True}, "pasted_image"),
        (0.4, {"copy_of": "reference"}, "copy"),
        (0.4, {}, "uncertain_mark"),
        (0.55, {}, "uncertain_mark"),
        (0.9, {}, "uncertain_mark"),
        (0.9, {"is_pasted": True}, "uncertain_mark"),
        (0.9, {"is_legible": False}, "uncertain_mark"),
    ],
)
def test_uncertain_mark_is_a_signature_only_if_it_matches(score, fields, expected_reason):
    assert decide_reasons([make_uncertain_mark(score, **fields)]) == [expected_reason]


@pytest.mark.parametrize("mark_score", [0.55, 0.9])
@pytest.mark.parametrize("score", [0.1, 0.295, 0.4, 0.55, 0.8])
def test_rejected_uncertain_mark_does_not_change_decision(score, mark_score):
    comparisons = make_comparisons(score)
    with_mark = [*comparisons, make_uncertain_mark(mark_score, is_pasted=True)]
    expected = decide_verdicts([comparisons], [DEFAULT_RATES])
    assert decide_verdicts([with_mark], [DEFAULT_RATES]) == expected


@pytest.mark.parametrize(
    ("score", "expected_reason"), [(0.1, "match"), (0.55, "mismatch"), (0.8, "uncertain_mark")]
)
def test_unrejected_uncertain_mark_overrides_only_dissimilar_signature(score, expected_reason):
    comparisons = [*make_comparisons(score), make_uncertain_mark(0.4)]
    assert decide_reasons(comparisons) == [expected_reason]
