import io
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import sigray
from sigray import Box, Verifier
from sigray.corpora.synthetic import SyntheticWriter, render_card, render_cheque, render_letter
from sigray.errors import (
    MissingFileError,
    MultipleWritersError,
    NoSignatureError,
    TooLargeError,
    UnknownSignerError,
    UsageError,
    append_remedy,
)
from sigray.io.document import open_document
from sigray.model import SHIPPED_MODEL_DIRECTORY
from sigray.model.manifest import write_manifest
from sigray.results import REASON_MESSAGES, Reason
from sigray.store.references import Store
from sigray.verification.analysis import Claim
from sigray.verification.calibration import TargetErrorRates

SIGNER, SECOND_SIGNER, IMPOSTOR = SyntheticWriter(1), SyntheticWriter(2), SyntheticWriter(4)


def get_outcome(result):
    return result.verdict, result.reason


def encode_jpeg(image):
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=40)
    return buffer.getvalue()


def rotate_image(image, degrees):
    return np.array(Image.fromarray(image).rotate(degrees, Image.BICUBIC, True, fillcolor=255))


def concatenate_signatures(*signatures):
    images = (cv2.resize(image, (400, 150), interpolation=cv2.INTER_AREA) for image in signatures)
    return np.hstack([np.pad(image, 50, constant_values=255) for image in images])


@pytest.mark.parametrize(
    "render_document",
    [
        lambda signature: signature,
        lambda signature: render_letter([signature], 3).pixels,
        lambda signature: render_cheque(signature, 3).pixels,
    ],
    ids=["crop", "letter", "cheque"],
)
def test_verify_accepts_signer_and_rejects_impostor(enrolled_verifier, render_document):
    genuine = enrolled_verifier.verify("one", render_document(SIGNER.sign(10)))
    impostor = enrolled_verifier.verify("one", render_document(IMPOSTOR.sign(10)))
    assert get_outcome(genuine) == ("genuine", "match")
    assert get_outcome(impostor) == ("suspect", "mismatch")
    assert genuine.forgery_probability < 0.2 and impostor.forgery_probability > 0.9


def test_skilled_forgeries_are_not_genuine(enrolled_verifier):
    for attempt in range(6):
        assert enrolled_verifier.verify("one", SIGNER.forge(attempt)).verdict != "genuine"


def test_result_reports_location_and_references(enrolled_verifier, tmp_path, save_image):
    signed_page = render_letter([SIGNER.sign(10)], 4)
    path = save_image(tmp_path / "contract.pdf", render_letter([], 5), signed_page)
    result = enrolled_verifier.verify("one", path)
    assert result.page == 2 and result.box.iou(signed_page.boxes[0]) > 0.6
    assert [(signature.page, signature.box) for signature in result.signatures] == [(2, result.box)]
    references = enrolled_verifier.store.get_references("one")
    assert result.reference_ids == tuple(reference.id for reference in references)
    assert json.loads(json.dumps(result.to_dict()))["box"] == list(result.box)


def test_all_source_types_give_equal_scores(verifier, tmp_path, save_image):
    image, other_image = SIGNER.sign(1), SIGNER.sign(0)
    path = save_image(tmp_path / "questioned.png", image)
    sources = [path, str(path), path.read_bytes(), Image.open(path), image, open_document(path)]
    assert len({verifier.compare(source, other_image).signatures for source in sources}) == 1
    assert len({verifier.compare(other_image, source).signatures for source in sources}) == 1


def test_every_method_accepts_binary_file_objects(verifier, tmp_path, save_image):
    paths = [save_image(tmp_path / f"{index}.png", SIGNER.sign(index)) for index in range(3)]

    def open_stream(index):
        return io.BytesIO(paths[index].read_bytes())

    with paths[0].open("rb") as file:
        assert [reference.source for reference in verifier.enroll("one", file)] == ["0.png"]
    assert len(verifier.enroll("one", [open_stream(1)])) == 1
    assert verifier.detect(open_stream(2)) == verifier.detect(paths[2])
    expected = verifier.verify("one", paths[2]).signatures
    assert verifier.verify("one", open_stream(2)).signatures == expected
    expected = verifier.compare(paths[2], paths[0]).signatures
    assert verifier.compare(open_stream(2), open_stream(0)).signatures == expected


def test_compare_and_verify_agree(enrolled_verifier):
    references = [SIGNER.sign(attempt) for attempt in range(5)]
    verified = enrolled_verifier.verify("one", SIGNER.sign(9))
    compared = enrolled_verifier.compare(SIGNER.sign(9), references)
    assert (verified.verdict, verified.signatures) == (compared.verdict, compared.signatures)


def test_page_without_signature_is_unsigned(enrolled_verifier):
    for page in np.full((2200, 1700), 255, np.uint8), render_letter([], 1).pixels:
        result = enrolled_verifier.verify("one", page)
        assert get_outcome(result) == ("unsigned", "no_signature")
        assert result.forgery_probability is None and result.box is None


def test_empty_claim_is_unsigned_only_if_document_has_no_signature(verifier):
    (result,) = verifier.check(SIGNER.sign(10), [[]])
    assert get_outcome(result) == ("review", "signer_not_found") and len(result.signatures) == 1
    results = verifier.check(render_letter([], 1).pixels, [[], []])
    assert list(map(get_outcome, results)) == [("unsigned", "no_signature")] * 2


def test_repeated_signer_in_claim_counts_once(enrolled_verifier):
    profile, image = enrolled_verifier.profile("one"), SIGNER.sign(10)
    expected = enrolled_verifier.check(image, [[profile]])
    assert enrolled_verifier.check(image, [[profile, profile]]) == expected
    assert enrolled_verifier.check(image, [[profile, enrolled_verifier.profile("one")]]) == expected


def test_claim_rates_determine_verdict_and_model_id(enrolled_verifier):
    profiles, image = [enrolled_verifier.profile("one")], SIGNER.sign(10)
    strict_claim = Claim(profiles, TargetErrorRates(false_accept=1e-6))
    default, strict = enrolled_verifier.check(image, [profiles, strict_claim])
    assert default == enrolled_verifier.verify("one", image)
    assert strict == Verifier(false_accept=1e-6).verify("one", image)
    assert get_outcome(strict) == ("review", "uncalibrated") and strict.model != default.model


COPY_TRANSFORMS = {
    "identical": lambda image: image,
    "downscaled JPEG": lambda image: encode_jpeg(
        cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)
    ),
    "rotated 3 degrees": lambda image: rotate_image(image, 3),
    "rotated -8 degrees": lambda image: rotate_image(image, -8),
    "underlined": lambda image: cv2.line(
        image.copy(), (30, len(image) - 8), (image.shape[1] - 60, len(image) - 20), 40, 2
    ),
    "cropped": lambda image: image[:, : image.shape[1] * 85 // 100],
    "binarized": lambda image: image > 170,
    "on a letter": lambda image: render_letter([image], 2).pixels,
    "on a cheque": lambda image: render_cheque(image, 2).pixels,
}


@pytest.mark.parametrize("transform", COPY_TRANSFORMS)
def test_copy_of_reference_needs_review(enrolled_verifier, transform):
    result = enrolled_verifier.verify("one", COPY_TRANSFORMS[transform](SIGNER.sign(3)))
    assert get_outcome(result) == ("review", "copy")
    assert result.copy_of == result.reference_ids[3]


def test_forgery_next_to_genuine_signature_gives_mixed(enrolled_verifier):
    page = render_letter([SIGNER.sign(10), SIGNER.forge(0)], 6)
    result = enrolled_verifier.verify("one", page.pixels)
    assert get_outcome(result) == ("review", "mixed")
    assert result.box.iou(page.boxes[1]) > 0.5


def test_cosigner_does_not_affect_match(enrolled_verifier):
    page = render_letter([IMPOSTOR.sign(10), SIGNER.sign(10)], 6)
    result = enrolled_verifier.verify("one", page.pixels)
    assert get_outcome(result) == ("genuine", "match")
    assert result.box.iou(page.boxes[1]) > 0.5


def test_signature_below_minimum_size_is_poor_image(enrolled_verifier):
    image = Image.fromarray(SIGNER.sign(10))
    image.thumbnail((70, 70))
    result = enrolled_verifier.verify("one", image)
    assert get_outcome(result) == ("review", "poor_image") and len(result.signatures) == 1


def truncate_signature(image):
    return image[: len(image) * 11 // 20]


def fade_signature(image):
    return 255 - (255 - image) // 9


def occlude_signature(image):
    height, width = image.shape
    return cv2.ellipse(image, (width * 3 // 4, height // 2), (55, 40), 0, 0, 360, 20, cv2.FILLED)


@pytest.mark.parametrize(
    "degrade_signature", [truncate_signature, fade_signature, occlude_signature]
)
def test_degraded_signature_is_neither_verified_nor_enrolled(enrolled_verifier, degrade_signature):
    image = degrade_signature(SIGNER.sign(10).copy())
    assert get_outcome(enrolled_verifier.verify("one", image)) == ("review", "poor_image")
    with pytest.raises(NoSignatureError, match="clear and whole"):
        enrolled_verifier.enroll("new", image)


def test_references_distinguish_two_word_name_from_two_signatures(enrolled_verifier):
    box = 0, 0, 1000, 250
    reference, questioned = (
        concatenate_signatures(IMPOSTOR.sign(attempt), SECOND_SIGNER.sign(attempt))
        for attempt in range(2)
    )
    assert len(enrolled_verifier.enroll("two words", reference, box=box)) == 1
    assert len(enrolled_verifier.verify("two words", questioned).signatures) == 1
    cosigned = concatenate_signatures(IMPOSTOR.sign(0), SIGNER.sign(10))
    result = enrolled_verifier.verify("one", cosigned)
    assert len(result.signatures) == 2 and result.box.x > 500
    signed_twice = concatenate_signatures(IMPOSTOR.sign(0), IMPOSTOR.sign(1))
    assert len(enrolled_verifier.enroll("twice", signed_twice, box=box)) == 2


def test_enroll_validates_again_after_concurrent_enrollment(verifier, monkeypatch):
    add_references = verifier.store.add_references

    def add_after_concurrent_enrollment(*arguments):
        Verifier().enroll("one", IMPOSTOR.sign(0))
        return add_references(*arguments)

    monkeypatch.setattr(verifier.store, "add_references", add_after_concurrent_enrollment)
    with pytest.raises(MultipleWritersError):
        verifier.enroll("one", SIGNER.sign(0))
    assert len(verifier.store.get_references("one")) == 1


def test_enroll_adds_each_signature_on_card_once(verifier):
    image = render_card([SIGNER.sign(attempt) for attempt in range(4)], 1).pixels
    assert len(verifier.enroll("one", image)) == 4
    assert verifier.enroll("one", [image, encode_jpeg(image)]) == []
    assert len(verifier.store.get_references("one")) == 4


@pytest.mark.parametrize("render_page", [render_letter, render_card])
def test_enroll_rejects_multiple_writers_unless_box_selects_one(verifier, render_page):
    page = render_page([SIGNER.sign(0), IMPOSTOR.sign(0)], 6)
    with pytest.raises(MultipleWritersError, match=r"page 1 box \d+,\d+,\d+,\d+; "):
        verifier.enroll("one", page.pixels)
    assert verifier.store.list_signers() == []
    (reference,) = verifier.enroll("one", page.pixels, box=page.boxes[0].expand(10, 10))
    assert reference.box.iou(page.boxes[0]) > 0.7


def test_enroll_rejects_multiple_writers_unless_pages_selects_one(verifier, tmp_path, save_image):
    pages = render_letter([SIGNER.sign(0)], 1), render_letter([IMPOSTOR.sign(0)], 2)
    path = save_image(tmp_path / "two.tif", *pages)
    with pytest.raises(MultipleWritersError) as raised:
        verifier.enroll("one", path)
    assert "pages=" in raised.value.__notes__[0]
    assert "pages=" not in str(raised.value) and "--" not in str(raised.value)
    assert [reference.page for reference in verifier.enroll("one", path, pages=[1])] == [1]


def test_enroll_rejects_impostor_for_existing_signer(enrolled_verifier):
    with pytest.raises(MultipleWritersError):
        enrolled_verifier.enroll("one", IMPOSTOR.sign(0))
    assert len(enrolled_verifier.store.get_references("one")) == 5


def test_unusable_reference_files_are_excluded_and_named(verifier, tmp_path, save_image):
    blank_path = save_image(tmp_path / "blank.png", np.full((300, 600), 255, np.uint8))
    sources = [b"not an image", SIGNER.sign(0), blank_path]
    added = verifier.enroll("one", sources)
    assert isinstance(added, list) and len(added) == 1
    assert [exclusion.reason for exclusion in added.excluded] == ["unreadable", "no_signature"]
    result = verifier.compare(SIGNER.sign(1), sources)
    assert len(result.reference_ids) == 1 and "blank.png has no signature" in result.message


def test_enroll_adds_nothing_if_a_file_is_missing_or_none_is_usable(verifier):
    with pytest.raises(MissingFileError):
        verifier.enroll("one", [SIGNER.sign(0), "absent.png"])
    with pytest.raises(NoSignatureError):
        verifier.enroll("one", [np.full((300, 600), 255, np.uint8), b"not an image"])
    assert verifier.store.list_signers() == []


def test_enroll_excludes_other_handwriting_on_card(verifier):
    card = render_card([IMPOSTOR.sign(0), *map(SIGNER.sign, range(3))], 1)
    preview = verifier.preview_enrollment("one", card.pixels)
    assert verifier.store.list_signers() == [] and preview.error is None
    added = verifier.enroll("one", card.pixels)
    assert [item.id for item in added] == [item.id for item in preview.added] and len(added) == 3
    (exclusion,) = added.excluded
    assert exclusion.reason == "mismatch" and exclusion.box.iou(card.boxes[0]) > 0.5
    assert verifier.enroll("one", card.pixels) == []


def test_enroll_checks_reference_limit_before_reading_remaining_files(verifier, monkeypatch):
    monkeypatch.setattr("sigray.verification.enrollment.MAX_REFERENCE_COUNT", 2)
    with pytest.raises(TooLargeError, match="3 references exceed the maximum of 2"):
        verifier.enroll("one", [*[SIGNER.sign(0)] * 3, b"not an image"])


def test_invalid_arguments_raise_sigray_errors(verifier, tmp_path):
    with pytest.raises(sigray.SigrayError, match="absent"):
        verifier.detect(tmp_path / "absent.pdf")
    for box in Box(5000, 0, 10, 10), (1, 2, 3), (0, 0, 0, 5):
        with pytest.raises(UsageError):
            verifier.detect(SIGNER.sign(0), box=box)
    for references in [], None:
        with pytest.raises(UsageError):
            verifier.compare(SIGNER.sign(0), references)
    with pytest.raises(UsageError, match="fraction"):
        Verifier(false_accept=2)


def test_unknown_signer_error_has_one_python_remedy(verifier):
    with pytest.raises(UnknownSignerError) as raised:
        verifier.verify("nobody", SIGNER.sign(0))
    (note,) = raised.value.__notes__
    assert "Verifier.enroll" in note and note not in str(raised.value)


def test_every_reason_has_an_interface_independent_message():
    assert list(REASON_MESSAGES) == list(Reason)
    assert not any("--" in message for message in REASON_MESSAGES.values())


def test_append_remedy_uses_entry_for_reason():
    remedies = {"no_signature": "Select a box."}
    assert append_remedy("Not found.", "no_signature", remedies) == "Not found. Select a box."
    assert append_remedy("It matches.", "match", remedies) == "It matches."


def test_verifier_accepts_store_object(tmp_path):
    store = Store(tmp_path / "signers.db")
    verifier = Verifier(store=store)
    (reference,) = verifier.enroll("one", SIGNER.sign(0))
    assert verifier.store is store and store.get_reference_ids("one") == {reference.id}


def test_model_id_depends_on_target_rates(verifier):
    assert Verifier().model_id == verifier.model_id != Verifier(false_accept=0.01).model_id


def test_new_model_uses_existing_references(enrolled_verifier, tmp_path):
    model_directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "model")
    with (model_directory / "encoder.onnx").open("ab") as graph:
        graph.write(b"\x32\x01x")  # the ONNX `doc_string` field, which changes only the checksum
    write_manifest(model_directory, enrolled_verifier.model.manifest)
    before = enrolled_verifier.verify("one", SIGNER.sign(10))
    after = Verifier(model_directory).verify("one", SIGNER.sign(10))
    assert before.model != after.model and before.signatures == after.signatures


@pytest.mark.parametrize(
    "rates", [{"false_accept": 0.2}, {"false_reject": 0.1}, {"false_accept": 1e-6}]
)
def test_rates_of_one_call_equal_rates_of_verifier(enrolled_verifier, rates):
    questioned, other_verifier = SIGNER.sign(10), Verifier(**rates)
    expected = other_verifier.verify("one", questioned)
    assert enrolled_verifier.verify("one", questioned, **rates) == expected
    claims = [[enrolled_verifier.profile("one")]]
    assert enrolled_verifier.check(questioned, claims, pictures=(), **rates) == [expected]
    compared = enrolled_verifier.compare(questioned, SIGNER.sign(0), **rates)
    expected_rates = {"false_accept": 0.02, "false_reject": 0.02} | rates
    for result in (expected, compared):
        assert result.to_dict().items() >= expected_rates.items()
        assert result.model == other_verifier.model_id
    assert (expected.reason == "uncalibrated") == (rates == {"false_accept": 1e-6})
    assert enrolled_verifier.verify("one", questioned).model == enrolled_verifier.model_id


@pytest.mark.parametrize("rate", [0, 0.5, float("nan")])
def test_invalid_rate_of_one_call_is_rejected_before_reading(verifier, rate):
    with pytest.raises(UsageError, match="false-reject rate"):
        verifier.compare("missing.png", "missing.png", false_reject=rate)


def test_result_without_claim_has_no_rates(verifier):
    (result,) = verifier.check(SIGNER.sign(0), [], false_accept=0.1)
    assert result.false_accept is result.false_reject is None
