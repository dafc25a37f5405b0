"""Documents that were scanned sideways or upside down."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from PIL import Image

from sigray import Box
from sigray.corpora.samples import discover_samples, group_by_writer, read_image
from sigray.corpora.synthetic import (
    PageCanvas,
    SyntheticWriter,
    render_card,
    render_cheque,
    render_letter,
)
from tests.end_to_end.samples import GENUINE_SIGNATURE, IMPOSTOR_SIGNATURE, encode_image
from tests.non_latin_text import NON_LATIN_TEXTS, render_text_page


def render_non_latin_page(script, signature):
    canvas = PageCanvas(1400, 1200)
    canvas.draw_image(render_text_page(NON_LATIN_TEXTS[script] * 8), 0, 0)
    canvas.draw_signature(signature, Box(700, 900, 500, 190), 0)
    return canvas.pixels


PAGE_RENDERERS = {
    "letter": lambda signature: render_letter([signature], 3).pixels,
    "cheque": lambda signature: render_cheque(signature, 3).pixels,
    "crop": lambda signature: signature,
    "Cyrillic": partial(render_non_latin_page, "Cyrillic"),
    "Arabic": partial(render_non_latin_page, "Arabic"),
}


@pytest.mark.parametrize("document_type", PAGE_RENDERERS)
def test_rotated_page_has_same_score_as_upright_page(verify_document, document_type):
    image = PAGE_RENDERERS[document_type](GENUINE_SIGNATURE)
    upright_result = verify_document(image)
    assert upright_result.verdict == "genuine"
    for quarter_turns in 1, 2, 3:
        result = verify_document(np.rot90(image, quarter_turns))
        assert (result.verdict, result.signatures) == ("genuine", upright_result.signatures)


@pytest.mark.parametrize("document_type", PAGE_RENDERERS)
def test_impostor_page_keeps_its_rotation(check_claims, verify_document, document_type):
    image = PAGE_RENDERERS[document_type](IMPOSTOR_SIGNATURE)
    result = verify_document(image)
    assert (result.verdict, result.box) == ("suspect", check_claims(image)[0].box)


@pytest.mark.parametrize("degrees", [-30, -20, 20, 30])
def test_skewed_crop_is_suspect_only_for_an_impostor(verify_document, degrees):
    def verify_skewed(signature):
        image = Image.fromarray(signature).rotate(
            degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255
        )
        return verify_document(np.asarray(image), pictures=["genuine", "review"])

    result = verify_skewed(GENUINE_SIGNATURE)
    assert result.verdict in ("genuine", "review") and result.pictures.marked
    assert verify_skewed(IMPOSTOR_SIGNATURE).verdict == "suspect"


def test_pages_are_rotated_independently_and_previewed_upright(check_claims):
    second_page = Image.fromarray(SyntheticWriter(2).sign(10))
    document = encode_image(np.rot90(GENUINE_SIGNATURE, 2), "TIFF", append_images=[second_page])
    results = check_claims(document, "one", "two", pictures=["genuine"])
    assert [(result.verdict, result.page) for result in results] == [("genuine", 1), ("genuine", 2)]
    (upright_result,) = check_claims(GENUINE_SIGNATURE, "one", pictures=["genuine"])
    assert results[0].pictures == upright_result.pictures


def test_box_rotates_with_page(verify_document):
    page = np.pad(np.rot90(GENUINE_SIGNATURE, 2), [(40, 400), (40, 300)], constant_values=255)
    result = verify_document(
        page, box=Box(40, 40, *GENUINE_SIGNATURE.shape[::-1]), pictures=["genuine"]
    )
    assert result.verdict == "genuine" and result.pictures.signature


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_card_is_enrolled_upright(verifier, quarter_turns):
    card = render_card([SyntheticWriter(1).sign(attempt) for attempt in range(4)], 2)
    references = verifier.enroll("one", np.rot90(card.pixels, quarter_turns))
    assert all(max(reference.box.iou(box) for reference in references) > 0.5 for box in card.boxes)


def test_rotation_causes_no_wrong_verdict_on_real_signatures(real_corpora_directory, verifier):
    outcomes = Counter()  # by (label, upright verdict, rotated verdict)
    samples, _ = discover_samples([real_corpora_directory])
    validation_samples = (sample for sample in samples if sample.split == "validation")
    for index, writer_samples in enumerate(group_by_writer(validation_samples)):
        genuine = [sample for sample in writer_samples if sample.is_genuine]
        forged = [sample for sample in writer_samples if not sample.is_genuine]
        verifier.enroll(signer := str(index), [genuine[0].path])
        for sample in genuine[8:9] + forged[:1]:
            upright = read_image(sample.path)
            images = upright, np.rot90(upright, index % 3 + 1)
            verdicts = (verifier.verify(signer, image).verdict.value for image in images)
            outcomes["genuine" if sample.is_genuine else "forged", *verdicts] += 1
    print(sorted(outcomes.items()))
    assert not outcomes["forged", "review", "genuine"] + outcomes["forged", "suspect", "genuine"]
    assert not outcomes["genuine", "genuine", "suspect"]
