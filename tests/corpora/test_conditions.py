import numpy as np
import pytest
from numpy.random import default_rng

from sigray.corpora.conditions import CONDITIONS, place_on_form, simulate_cheque
from sigray.corpora.synthetic import SyntheticWriter
from sigray.detection import detect_signatures

BLANK = np.full((90, 300), 255, np.uint8)
VERY_WIDE = np.tile(SyntheticWriter(1).sign(0), (1, 12))


@pytest.mark.parametrize("name", [name for name in CONDITIONS if name != "scanned"])
def test_condition_depends_on_seed_and_does_not_modify_input(name):
    image = SyntheticWriter(1).sign(0)
    first, repeated, other = (CONDITIONS[name](image, default_rng(seed)) for seed in (0, 0, 1))
    assert first.dtype == np.uint8 and np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert np.array_equal(image, SyntheticWriter(1).sign(0))


@pytest.mark.parametrize("image", [BLANK, BLANK[:1, :1], VERY_WIDE])
def test_page_conditions_return_full_page_for_any_input(image):
    assert place_on_form(image, default_rng(0)).shape == (3508, 2480)
    cheque = simulate_cheque(image, default_rng(0))
    assert cheque.shape == (2339, 1653) and np.isin(cheque, [0, 255]).all()


@pytest.mark.parametrize("name", ["on-a-form", "cheque"])
def test_signatures_are_detectable_under_page_conditions(name, model):
    pages = (
        CONDITIONS[name](SyntheticWriter(seed).sign(0), default_rng(seed)) for seed in range(4)
    )
    assert sum(bool(detect_signatures(page, model)) for page in pages) >= 3
