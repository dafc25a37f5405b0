from itertools import combinations

import cv2
import numpy as np
import pytest

from sigray.corpora.synthetic import SyntheticWriter, render_card, render_cheque, render_letter
from sigray.imaging import Box, get_image_box

SIGNATURE = SyntheticWriter(0).sign(0)


@pytest.mark.parametrize(
    ("render", "content"),
    [(render_letter, [SIGNATURE]), (render_card, [SIGNATURE]), (render_cheque, SIGNATURE)],
)
def test_page_depends_only_on_arguments(render, content):
    assert np.array_equal(render(content, 1).pixels, render(content, 1).pixels)
    assert not np.array_equal(render(content, 1).pixels, render(content, 2).pixels)


@pytest.mark.parametrize("seed", range(4))
def test_signature_changes_only_pixels_in_its_box(seed):
    signature = SyntheticWriter(seed).sign(0)
    for signed, unsigned in (
        (render_letter([signature], seed), render_letter([], seed)),
        (render_cheque(signature, seed), render_cheque(None, seed)),
    ):
        is_darker = cv2.subtract(unsigned.pixels, signed.pixels) > 20
        assert unsigned.boxes == ()
        assert Box(*cv2.boundingRect(is_darker.astype(np.uint8))).iou(signed.boxes[0]) > 0.93


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("render", "count"), [(render_letter, 3), (render_card, 6)])
def test_large_signatures_are_scaled_to_fit_without_overlap(render, count, seed):
    large_signature = SyntheticWriter(seed).sign(0).repeat(3, axis=0).repeat(3, axis=1)
    page = render([large_signature] * count, seed)
    assert len(page.boxes) == count
    assert all(box.intersection(get_image_box(page.pixels)) == box for box in page.boxes)
    assert all(first.iou(second) == 0 for first, second in combinations(page.boxes, 2))


def test_invalid_signatures_raise_value_error():
    with pytest.raises(ValueError, match="at most 3"):
        render_letter([SIGNATURE] * 4, 0)
    with pytest.raises(ValueError, match="1 to 6"):
        render_card([], 0)
    with pytest.raises(ValueError, match="blank"):
        render_cheque(np.full((80, 200), 255, np.uint8), 0)
