from collections import Counter

import numpy as np
import pytest

from sigray.corpora.pages import discover_pages
from sigray.corpora.synthetic import SyntheticWriter, render_card, render_cheque, render_letter
from sigray.detection.orientation import estimate_orientation, get_alternative_rotations
from sigray.imaging import Box
from sigray.io.document import open_document
from sigray.io.page import Page
from sigray.verification.pages import detect_page
from tests.non_latin_text import NON_LATIN_TEXTS, render_text_page


def estimate_rotation(image):
    return estimate_orientation(image).quarter_turns


@pytest.mark.parametrize("seed", range(3))
def test_estimate_recovers_each_rotation_of_a_letter(seed):
    image = render_letter([SyntheticWriter(seed).sign(0)], seed).pixels
    assert [estimate_rotation(np.rot90(image, -rotation)) for rotation in range(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize("script", NON_LATIN_TEXTS)
def test_upright_non_latin_page_is_not_rotated(script):
    assert estimate_rotation(render_text_page(NON_LATIN_TEXTS[script] * 15)) == 0


def test_letter_has_no_alternative_rotation_and_cheque_has_one():
    assert get_alternative_rotations(render_letter([], 1).pixels) == ()
    assert get_alternative_rotations(render_cheque(None, 1).pixels) == (2,)


def test_image_with_little_text_is_not_rotated():
    signature = SyntheticWriter(1).sign(0)
    noise = np.random.default_rng(0).integers(256, size=(900, 900), dtype=np.uint8)
    forms = render_cheque(signature, 1).pixels, render_card([signature] * 4, 1).pixels
    for image in (signature, noise, noise[:1, :1], noise[:1], noise[:, :2], *forms):
        assert estimate_rotation(image) == 0


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_pdf_overlay_boxes_rotate_with_page(quarter_turns):
    upright_image = render_text_page("We have read the lease, and it is fine. " * 15)
    image, overlay_box = np.rot90(upright_image, quarter_turns).copy(), Box(10, 20, 50, 30)
    image[overlay_box.slices] = 200
    page = Page(1, image, (overlay_box,)).rotate(estimate_rotation(image))
    assert page.pixels.shape == (1200, 1400) and page.overlay_boxes != (overlay_box,)
    assert (page.pixels[page.overlay_boxes[0].slices] == 200).sum() == overlay_box.area


def test_real_pages_are_corrected_if_rotated_and_unchanged_if_upright(
    real_corpora_directory, model
):
    def correct_rotation(image):
        return detect_page(Page(1, image), model).page.pixels

    labeled_pages = discover_pages([real_corpora_directory])
    letter_paths = [
        page.path for page in labeled_pages if page.split == "validation" and page.boxes
    ]
    for paths in letter_paths, sorted((real_corpora_directory / "cheques").iterdir()):
        outcomes = Counter()
        for index, path in enumerate(paths):
            (page,) = open_document(path).iter_pages()
            assert np.array_equal(correct_rotation(page.pixels), page.pixels), path
            rotated = np.ascontiguousarray(np.rot90(page.pixels, index % 3 + 1))
            output = correct_rotation(rotated)
            if np.array_equal(output, page.pixels):
                outcomes["corrected"] += 1
            else:
                outcomes["unchanged" if np.array_equal(output, rotated) else "wrong"] += 1
        print(outcomes)
        assert outcomes["corrected"] >= 0.8 * len(paths)
