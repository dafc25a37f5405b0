import numpy as np
import pytest

from sigray.detection import Detection, DetectionGroup
from sigray.verification.selection import flatten_candidates, select_candidates

# Candidates 0 to 2 are an upright group (merged, then two parts). 3 and 4 are other rotations.
CASES = {
    "all rejected": ([1, 2, 3, 0.5, 4], [1, 2]),
    "merged is best": ([-2, -1, 3, 4, 4], [0]),
    "part is best": ([-1, 3, -2, 4, 4], [1, 2]),
    "upright is kept if not rejected": ([0, 1, 1, -5, -5], [0]),
    "best rotation replaces rejected upright": ([1, 1, 1, -1, -2], [4]),
}


def make_detection(confidence=0.5):
    return Detection(box=None, confidence=confidence, crop=None, crop_region=None, ink=None)


@pytest.fixture
def layout():
    group = DetectionGroup(make_detection(), (make_detection(0.6), make_detection(0.9)), True)
    alternatives = [[DetectionGroup(make_detection())] for _ in range(2)]
    return flatten_candidates([[group], alternatives[0], [], alternatives[1]])[1]


def test_default_indices_are_in_descending_order_of_confidence(layout):
    assert layout.default_indices == [2, 1]


@pytest.mark.parametrize("case", CASES)
def test_select_candidates_chooses_grouping_and_rotation(layout, case):
    margins, expected_indices = CASES[case]
    mask = select_candidates(layout, np.array(margins, float))
    assert np.flatnonzero(mask).tolist() == expected_indices


def test_select_candidates_broadcasts_over_trailing_axes(layout):
    margins, expected_indices = zip(*CASES.values(), strict=True)
    mask = select_candidates(layout, np.array(margins, float).T)
    assert tuple(np.flatnonzero(column).tolist() for column in mask.T) == expected_indices


def test_select_candidates_accepts_page_without_candidates():
    assert select_candidates(flatten_candidates([[]])[1], np.zeros((0, 3))).shape == (0, 3)
