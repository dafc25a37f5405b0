from itertools import combinations, starmap

import cv2
import numpy as np
import pytest

from sigray.corpora.synthetic import SyntheticWriter, render_handwriting


def compute_ink_iou(*images):
    """Return the intersection over union of two images' ink, after resizing them to one size."""
    first, second = (cv2.resize(image, (400, 160)) < 180 for image in images)
    return (first & second).sum() / (first | second).sum()


def test_rendering_is_deterministic():
    assert np.array_equal(SyntheticWriter(3).sign(1), SyntheticWriter(3).sign(1))
    assert np.array_equal(SyntheticWriter(3).forge(1), SyntheticWriter(3).forge(1))
    assert np.array_equal(render_handwriting("Forty", 50, 3), render_handwriting("Forty", 50, 3))


@pytest.mark.parametrize("seed", range(8))
def test_signature_is_cropped_with_blank_margin(seed):
    for image in SyntheticWriter(seed).sign(0), SyntheticWriter(seed).forge(0):
        assert 300 <= image.shape[1] <= 520
        assert 0.01 < (image < 180).mean() < 0.2
        assert (image < 255).sum() == (image[8:-8, 8:-8] < 255).sum()


@pytest.mark.parametrize("seed", range(8))
def test_different_attempts_have_low_ink_overlap(seed):
    signatures = map(SyntheticWriter(seed).sign, range(4))
    assert max(starmap(compute_ink_iou, combinations(signatures, 2))) < 0.4


def test_overlap_is_higher_within_writers_than_between_writers():
    def compute_mean_iou(seed_offset):
        pairs = (
            (SyntheticWriter(seed).sign(0), SyntheticWriter(seed + seed_offset).sign(1))
            for seed in range(12)
        )
        return np.mean(list(starmap(compute_ink_iou, pairs)))

    assert compute_mean_iou(seed_offset=0) > 1.5 * compute_mean_iou(seed_offset=1)


def test_handwriting_has_approximately_the_requested_height():
    assert render_handwriting("Eighty pounds", 60, 0).shape[0] == pytest.approx(60, rel=0.25)


def test_unknown_characters_render_as_blank():
    assert render_handwriting("~ ~", 40, 0).min() == 255
