"""Pages with several signers, adjacent signatures, grids and faint ink."""

import cv2
import numpy as np
import pytest

from sigray import Box
from sigray.corpora.synthetic import Font, PageCanvas, SyntheticWriter, render_card, render_letter
from sigray.detection import segment_crop
from sigray.errors import MultipleWritersError
from tests.end_to_end.samples import GENUINE_SIGNATURE, IMPOSTOR_SIGNATURE, get_outcome


def test_card_is_enrolled_without_its_grid_lines(verifier):
    card = render_card([SyntheticWriter(1).sign(attempt) for attempt in range(6)], 2)
    image = card.pixels.copy()
    for x, y, width, height in card.boxes:  # The bottom line crosses each signature.
        cv2.rectangle(image, (x - 15, y - 12), (x + width + 15, y + height - 4), 70, 2)
    references = verifier.enroll("one", image)
    assert len(references) == 6
    for reference in references:
        ink_mask = segment_crop(reference.crop, verifier.model).ink > 0.3
        assert ink_mask.sum(1).max() < 0.7 * reference.crop.box.width
    assert verifier.verify("one", GENUINE_SIGNATURE).verdict == "genuine"


def test_each_claim_is_assigned_its_signers_signature(check_claims):
    page = render_letter([SyntheticWriter(2).sign(10), GENUINE_SIGNATURE], 6)
    first, second = check_claims(page.pixels, "one", "two")
    assert (first.verdict, second.verdict) == ("genuine", "genuine")
    assert first.box.iou(page.boxes[1]) > 0.5 and second.box.iou(page.boxes[0]) > 0.5


def test_missing_cosigner_needs_review(check_claims):
    results = check_claims(render_letter([GENUINE_SIGNATURE], 3).pixels, "one", "two")
    assert list(map(get_outcome, results)) == [("genuine", "match"), ("review", "signer_not_found")]


def test_joint_claim_accepts_either_signer_and_rejects_impostor(check_claims):
    (result,) = check_claims(GENUINE_SIGNATURE, "two one")
    assert (result.verdict, result.signer) == ("genuine", "one")
    assert check_claims(IMPOSTOR_SIGNATURE, "two one")[0].verdict == "suspect"


def test_document_without_claims_is_signed_or_unsigned(check_claims):
    assert check_claims(render_letter([GENUINE_SIGNATURE], 3).pixels)[0].verdict == "signed"
    assert check_claims(render_letter([], 3).pixels)[0].verdict == "unsigned"


def test_name_split_by_detector_is_merged_for_its_signer(verifier):
    def render_two_word_name(attempt):
        words = (cv2.resize(SyntheticWriter(seed).sign(attempt), (400, 150)) for seed in (1, 2))
        return np.hstack([np.pad(word, 40, constant_values=255) for word in words])

    page, signature = render_letter([], 3).pixels.copy(), render_two_word_name(10)
    size = signature.shape[::-1]
    page[Box(300, 1750, *size).slices] = signature
    verifier.enroll("two words", map(render_two_word_name, range(5)), box=(0, 0, *size))
    assert len(verifier.detect(page)) == 2
    result = verifier.verify("two words", page)
    assert len(result.signatures) == 1 and result.verdict != "suspect"


def test_loose_box_does_not_merge_two_signers(verifier):
    page = render_letter([], 3).pixels.copy()
    for x, seed in (250, 1), (830, 2):
        page[1790:1940, x : x + 400] = cv2.resize(SyntheticWriter(seed).sign(0), (400, 150))
    with pytest.raises(MultipleWritersError):
        verifier.enroll("one", page, box=(0, 300, 1700, 1800))


@pytest.mark.parametrize(
    ("contrast", "blur_sigma", "expected"),
    [
        (25, 2, ("unsigned", "no_signature")),
        (40, 0.1, ("review", "poor_image")),
        (55, 0.1, ("review", "poor_image")),
        (90, 0.1, ("suspect", "mismatch")),
    ],
    ids=["show-through", "very faint pen", "faint pen", "gray pen"],
)
def test_outcome_near_dark_print_depends_on_ink_contrast(
    verify_document, contrast, blur_sigma, expected
):
    canvas = PageCanvas(1700, 2200)
    ink = cv2.GaussianBlur(255.0 - IMPOSTOR_SIGNATURE, (0, 0), blur_sigma)
    canvas.draw_image(render_letter([], 3).pixels[:1550], 0, 0)
    canvas.draw_rectangle(Box(280, 1690 + len(ink), 600, 0))
    canvas.draw_text("Managing Director", 300, 1692 + len(ink), Font(30, bold=True))
    canvas.draw_image((255 - contrast * ink / ink.max()).astype(np.uint8), 300, 1700)
    assert get_outcome(verify_document(canvas.pixels)) == expected
