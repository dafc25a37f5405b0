import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from benchmarks.copy_edits import COPY_EDITS
from benchmarks.copy_score import DEGRADATIONS
from sigray.corpora.synthetic import SyntheticWriter
from sigray.imaging import extract_ink, rescale
from sigray.verification import copy_detection
from sigray.verification.calibration import Calibration, TargetErrorRates
from sigray.verification.copy_detection import (
    MIN_BATCH_COPY_SCORE,
    MIN_COPY_SCORE,
    compute_copy_score,
    find_copy_source,
)
from sigray.verification.fingerprints import Fingerprint
from sigray.verification.matcher import Matcher
from sigray.verification.preprocessing import compute_thumbnail
from tests.verification.calibrations import SCORE_CALIBRATION


def extract_thumbnail(image):
    return compute_thumbnail(extract_ink(image))


def edit_image(edit_name, image, seed=0):
    return COPY_EDITS[edit_name](image, np.random.default_rng(seed))


@pytest.fixture(scope="module", params=[1, 2, 3])
def images(request):
    return [SyntheticWriter(request.param).sign(attempt) for attempt in range(5)]


@pytest.fixture(scope="module")
def thumbnails(images):
    return [extract_thumbnail(image) for image in images]


@pytest.mark.parametrize("edit_name", sorted(COPY_EDITS.keys() - {"on-a-cheque", "traced"}))
def test_edited_copy_is_matched_to_its_source(images, thumbnails, edit_name):
    assert find_copy_source(extract_thumbnail(edit_image(edit_name, images[3])), thumbnails) == 3


def test_careful_tracing_is_matched_to_its_source(images, thumbnails):
    # The tremor is 1 pixel at any resolution, so doubling the size halves it to 0.06 mm.
    tracing = edit_image("traced", rescale(images[3], 2))
    assert find_copy_source(extract_thumbnail(tracing), thumbnails) == 3


def test_bent_copy_is_found_with_other_pen_scanner_or_ink_mask(images, thumbnails):
    rng, bent = np.random.default_rng(0), edit_image("curl", images[1])
    copies = [compute_thumbnail(degrade(bent, rng)) for degrade in DEGRADATIONS]
    assert [find_copy_source(copy, thumbnails) for copy in copies] == [1] * len(DEGRADATIONS)


def test_distinct_signatures_are_not_copies(thumbnails):
    assert max(compute_copy_score(*pair) for pair in combinations(thumbnails, 2)) < MIN_COPY_SCORE


@pytest.mark.parametrize("edit_name", ["cropped-ends", "wobble"])
def test_fingerprints_match_in_either_order(images, edit_name):
    first, second = (
        Fingerprint.from_thumbnail(extract_thumbnail(image)).decode_thumbnail()
        for image in (images[0], edit_image(edit_name, images[0]))
    )
    scores = compute_copy_score(first, second), compute_copy_score(second, first)
    assert min(scores) >= MIN_BATCH_COPY_SCORE


def test_score_is_independent_of_ink_strength(images, thumbnails):
    copy = extract_thumbnail(edit_image("gap", images[0]))
    expected = compute_copy_score(thumbnails[0], copy)
    assert compute_copy_score(thumbnails[0] / 4, copy / 2) == pytest.approx(expected, abs=0.1)


def test_other_writer_exits_before_full_resolution(thumbnails, monkeypatch):
    iter_alignments, shapes = copy_detection.iter_alignments, []

    def record_shapes(*arguments):
        for alignment in iter_alignments(*arguments):
            shapes.append(alignment.original.shape)
            yield alignment

    monkeypatch.setattr(copy_detection, "iter_alignments", record_shapes)
    assert find_copy_source(extract_thumbnail(SyntheticWriter(9).sign(0)), thumbnails) is None
    assert shapes and thumbnails[0].shape not in shapes


@pytest.mark.filterwarnings("error")
def test_degenerate_thumbnails_are_not_copies_of_a_signature(thumbnails):
    blank, dot, line = np.zeros((3, *thumbnails[0].shape), np.float32)
    dot[30, 60], line[30] = 1, 1
    for thumbnail in blank, dot, line, np.ones_like(blank):
        assert find_copy_source(thumbnail, thumbnails) is None
        assert find_copy_source(thumbnails[0], [thumbnail]) is None
    assert compute_copy_score(blank, blank) == -math.inf
    assert find_copy_source(thumbnails[0], []) is None


def test_accepted_score_is_checked_although_no_single_reference_is_similar(model):
    strict, lenient = (
        SCORE_CALIBRATION.model_copy(
            update={name: {0.0001: threshold} for name in ("skilled", "random", "genuine")}
        )
        for threshold in (-1e6, 1e6)
    )
    matcher = Matcher(model, Calibration(scales={1: strict, 2: lenient}))
    first, second = (
        matcher.encode_signature(extract_ink(SyntheticWriter(1).sign(attempt)))
        for attempt in range(2)
    )
    profile = matcher.build_profile("one", {"first": first, "second": second})
    # The features are nearest to the wrong reference, so only the thumbnail identifies the source.
    comparison = matcher.score_profile(replace(first, thumbnail=second.thumbnail), profile)
    assert comparison.score < lenient.get_accept_threshold(TargetErrorRates())
    assert comparison.copy_of == "second"


@pytest.mark.parametrize("edit_name", ["perspective", "wobble", "gap", "curl"])
def test_bent_copy_of_reference_is_neither_genuine_nor_enrolled(enrolled_verifier, edit_name):
    copy = edit_image(edit_name, SyntheticWriter(1).sign(3))
    result = enrolled_verifier.verify("one", copy)
    assert (result.verdict, result.reason) == ("review", "copy")
    assert result.copy_of == result.reference_ids[3]
    assert enrolled_verifier.enroll("one", [copy]) == []
