import pickle
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from sigray import Verdict
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.detection import DetectionGroup, detect_signatures, get_default_detections
from sigray.io.document import open_document
from sigray.verification.analysis import Claim
from sigray.verification.decision import decide_claims
from sigray.verification.fingerprints import SignatureLocation

GENUINE, IMPOSTOR = SyntheticWriter(1).sign(10), SyntheticWriter(4).sign(10)


@pytest.fixture
def pipeline(enrolled_verifier):
    return enrolled_verifier.pipeline


@pytest.fixture
def claims(enrolled_verifier):
    return [Claim([enrolled_verifier.profile("one")], enrolled_verifier.rates)]


def test_separate_stages_equal_verify_document(pipeline, claims, tmp_path, save_image):
    pages = np.rot90(GENUINE, 2), render_letter([], 1)
    document = open_document(save_image(tmp_path / "two.tif", *pages))
    _, (expected,) = pipeline.verify_document(document, claims, picture_verdicts=set(Verdict))
    serialized = pickle.dumps(pipeline.analyze_document(document, claims, with_fingerprints=True))
    assert len(serialized) < 10_000  # too small to contain an image
    analysis = pickle.loads(serialized)
    results = decide_claims(analysis, claims)
    (actual,) = pipeline.render_pictures(document, analysis, claims, results, set(Verdict))
    assert (actual, actual.pictures) == (expected, expected.pictures)
    assert actual.verdict == "genuine" and actual.pictures.marked
    assert analysis.page_rotations[1] == 2


def test_render_pictures_does_not_run_page_detector(pipeline, claims, monkeypatch):
    page = render_letter([IMPOSTOR], 3)
    document, region = open_document(page.pixels), page.boxes[0].expand(200, 150)
    analysis, results = pipeline.verify_document(
        document, claims, region=region, picture_verdicts=set(Verdict)
    )
    run_graph = Mock(wraps=pipeline.model.run_graph)
    monkeypatch.setattr(pipeline.model, "run_graph", run_graph)
    (result,) = pipeline.render_pictures(document, analysis, claims, results, set(Verdict))
    assert result.pictures == results[0].pictures and result.pictures.marked
    assert "finder" not in [call.args[0] for call in run_graph.call_args_list]


def test_pickled_pipeline_verifies_and_omits_store_url(enrolled_verifier, pipeline, claims):
    serialized = pickle.dumps(pipeline)
    assert b"signers.db" not in serialized
    _, results = pickle.loads(serialized).verify_document(open_document(GENUINE), claims)
    assert results == [enrolled_verifier.verify("one", GENUINE)]


def test_signature_is_encoded_and_scored_once_for_repeated_claims(pipeline, claims, monkeypatch):
    monkeypatch.setattr(
        pipeline.model, "run_graph", run_graph := Mock(wraps=pipeline.model.run_graph)
    )
    pipeline.analyze_document(open_document(GENUINE), claims * 2)
    graphs = [call.args[0] for call in run_graph.call_args_list]
    assert (graphs.count("encoder"), graphs.count("scorer")) == (1, 1)


def test_fingerprints_are_optional_and_independent_of_claims(pipeline, claims):
    document = open_document(GENUINE)
    assert pipeline.analyze_document(document, claims).fingerprints == {}
    claimed, unclaimed = (
        pipeline.analyze_document(document, some_claims, with_fingerprints=True)
        for some_claims in (claims, [])
    )
    location = SignatureLocation(1, claimed.signatures[0].box)
    first, second = (
        item.fingerprints[location].decode_thumbnail() for item in (claimed, unclaimed)
    )
    assert np.array_equal(first, second) and first.any()


@pytest.mark.parametrize(
    ("signatures", "claim_count", "expected"),
    [
        ([GENUINE], 1, ("review", "copy")),
        ([IMPOSTOR], 1, ("suspect", "mismatch")),
        ([GENUINE], 0, ("signed", "copy")),
        ([IMPOSTOR, GENUINE], 1, ("genuine", "match")),
    ],
    ids=["genuine", "forgery", "no claim", "cosigner"],
)
def test_decide_claims_reports_copy_source(pipeline, claims, signatures, claim_count, expected):
    page, claims = render_letter(signatures, 6), claims[:claim_count]
    analysis = pipeline.analyze_document(open_document(page.pixels), claims)
    box = max((signature.box for signature in analysis.signatures), key=page.boxes[0].iou)
    (result,) = decide_claims(analysis, claims, {SignatureLocation(1, box): "other.pdf"})
    assert (result.verdict, result.reason) == expected
    assert result.copy_of == "other.pdf" and "other.pdf" in result.message
    assert decide_claims(analysis, claims)[0].copy_of is None


@pytest.fixture
def make_detections_uncertain(monkeypatch):
    """A function after which every detection that intersects `region` is an uncertain mark."""

    def patch_detector(region):
        def detect_with_uncertainty(*arguments):
            return [
                DetectionGroup(replace(item, is_uncertain=item.box.intersection(region).area > 0))
                for item in get_default_detections(detect_signatures(*arguments))
            ]

        monkeypatch.setattr("sigray.verification.pages.detect_signatures", detect_with_uncertainty)

    return patch_detector


@pytest.mark.parametrize(
    ("signatures", "claim_count", "expected", "expected_with_copy"),
    [
        ([GENUINE], 0, ("review", "uncertain_mark"), None),
        ([GENUINE, IMPOSTOR], 0, ("signed", "no_claim"), None),
        ([IMPOSTOR], 1, ("review", "uncertain_mark"), None),
        ([IMPOSTOR, GENUINE], 1, ("genuine", "match"), None),
        ([GENUINE], 1, ("genuine", "match"), ("review", "copy")),
    ],
)
def test_uncertain_mark_is_reported_as_copy_only_if_it_matches(
    pipeline,
    claims,
    make_detections_uncertain,
    signatures,
    claim_count,
    expected,
    expected_with_copy,
):
    page, claims = render_letter(signatures, 6), claims[:claim_count]
    make_detections_uncertain(page.boxes[0])
    analysis, (result,) = pipeline.verify_document(
        open_document(page.pixels), claims, with_fingerprints=True, picture_verdicts=set(Verdict)
    )
    assert (result.verdict, result.reason) == expected
    assert result.box.iou(page.boxes[-1]) > 0.5 and result.pictures.signature
    (location,) = (
        SignatureLocation(1, item.box) for item in result.signatures if item.is_uncertain
    )
    assert (location in analysis.fingerprints) == bool(expected_with_copy)
    (copied,) = decide_claims(analysis, claims, {location: "other.pdf"})
    assert (copied.verdict, copied.reason) == (expected_with_copy or expected)
    assert bool(copied.copy_of) == bool(expected_with_copy)
