import pytest

from sigray import Box, Signature
from sigray.verification.analysis import Claim, DocumentAnalysis
from sigray.verification.calibration import TargetErrorRates
from sigray.verification.decision import decide_claims
from sigray.verification.matcher import Comparison, Profile
from tests.verification.calibrations import SCORE_CALIBRATION

ON_SIGNATURE_LINE = Signature(1, Box(200, 1400, 400, 120), 0.9)
IN_FOOTER = Signature(1, Box(1200, 2080, 180, 50), 0.9)
MATCH, MISMATCH = 0.1, 0.9


def decide_document(signatures, calibration=SCORE_CALIBRATION, **scores_by_signer):
    """Return the result of one claim for each signer, on pages that are 2200 pixels high."""
    comparisons = [
        [
            Comparison(
                signer,
                score,
                calibration,
                signature_index=index,
                is_uncertain=signatures[index].is_uncertain,
            )
            for index, score in enumerate(scores)
        ]
        for signer, scores in scores_by_signer.items()
    ]
    analysis = DocumentAnalysis(
        name="letter.pdf",
        sha256="",
        has_certificate=False,
        signatures=signatures,
        are_all_pasted=False,
        comparisons=comparisons,
        fingerprints={},
        page_rotations={1: 0, 2: 0},
        page_heights={1: 2200, 2: 2200},
        crop_boxes={},
        model_id="",
        claim_model_ids=[""] * len(comparisons),
    )
    profiles = [Profile(signer, ("reference",), None, None, 0) for signer in scores_by_signer]
    return decide_claims(analysis, [Claim([profile], TargetErrorRates()) for profile in profiles])


@pytest.mark.parametrize(
    ("page", "box"),
    [
        (1, IN_FOOTER.box),
        (1, Box(1200, 2000, 400, 120)),
        (1, Box(1200, 40, 400, 120)),
        (1, Box(1200, 800, 200, 60)),
        (1, Box(1200, 1430, 120, 40)),
        (2, Box(200, 1400, 200, 60)),
    ],
    ids=["small footer", "large footer", "header", "small in body", "tiny in row", "other page"],
)
def test_secondary_match_does_not_clear_unmatched_signature(page, box):
    signatures = [ON_SIGNATURE_LINE, Signature(page, box, 0.9)]
    (result,) = decide_document(signatures, a=[MISMATCH, MATCH])
    assert (result.verdict, result.reason) == ("review", "unmatched_signature")
    assert (result.page, result.box) == (1, ON_SIGNATURE_LINE.box)


@pytest.mark.parametrize(
    ("page", "box"),
    [(1, Box(1000, 1420, 220, 70)), (1, Box(200, 1650, 330, 100)), (2, Box(200, 600, 400, 120))],
    ids=["smaller in row", "below", "other page"],
)
def test_cosigned_letter_is_genuine_and_names_unmatched_signature(page, box):
    (result,) = decide_document([ON_SIGNATURE_LINE, Signature(page, box, 0.9)], a=[MISMATCH, MATCH])
    assert (result.verdict, result.box) == ("genuine", box)
    assert result.message.endswith("page 1 box 200,1400,400,120.")


def test_footer_match_is_genuine_if_another_claim_accounts_for_principal_signature():
    signatures = [ON_SIGNATURE_LINE, IN_FOOTER]
    results = decide_document(signatures, a=[MISMATCH, MATCH], b=[MATCH, MISMATCH])
    assert [result.message for result in results] == ["The signature matches the references."] * 2


def test_footer_match_is_genuine_beside_uncertain_mark():
    mark = Signature(1, ON_SIGNATURE_LINE.box, 0.5, is_uncertain=True)
    assert decide_document([mark, IN_FOOTER], a=[MISMATCH, MATCH])[0].verdict == "genuine"


def test_one_principal_match_is_enough():
    signatures = [ON_SIGNATURE_LINE, Signature(1, Box(900, 1400, 400, 120), 0.9), IN_FOOTER]
    assert decide_document(signatures, a=[MISMATCH, 0.2, MATCH])[0].verdict == "genuine"


@pytest.mark.parametrize(("score", "is_warning_expected"), [(0.35, False), (0.79, True)])
def test_review_message_agrees_with_forgery_probability(score, is_warning_expected):
    calibration = SCORE_CALIBRATION.model_copy(update={"genuine": {0.02: 0.8}})
    (result,) = decide_document([ON_SIGNATURE_LINE], calibration, a=[score])
    assert result.reason == "uncertain"
    assert (result.forgery_probability > 0.97) == is_warning_expected
    assert ("more like a forgery" in result.message) == is_warning_expected
