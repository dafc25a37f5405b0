from collections import Counter
from functools import partial

import cv2
import numpy as np
import pytest

from sigray.corpora.samples import read_image
from sigray.corpora.synthetic import (
    PageCanvas,
    SyntheticWriter,
    render_cheque,
    render_letter,
)
from sigray.imaging import normalize_background
from sigray.verification.rescans import is_same_document
from tests.verification.scans import (
    render_altered_cheque,
    render_handwritten_three,
    render_pencil_text,
    render_printed_text,
    simulate_other_scanner,
    simulate_rescan,
)

SIGNATURE = SyntheticWriter(1).sign(0)
CHEQUE = render_cheque(SIGNATURE, 2).pixels

SCAN_SIMULATIONS = {
    "same resolution": simulate_rescan,
    "higher resolution": partial(simulate_rescan, scale=1.5),
    "lower resolution": partial(simulate_rescan, scale=0.75),
    "other scanner": simulate_other_scanner,
    "upside down": lambda page, rng: simulate_rescan(np.rot90(page, 2).copy(), rng),
}

ALTERATIONS = {
    "printed 3 to 8": [render_printed_text(digit, 28) for digit in "38"],
    "handwritten 3 to 8": [render_handwritten_three(is_changed) for is_changed in (False, True)],
    "pale pencil": [
        render_pencil_text(text, 40, np.random.default_rng(0)) for text in ("Ann 100", "Bob 900")
    ],
}
"""The original mark and the altered mark for each kind of subtle change."""


def simulate_bilevel_scan(page, rng):
    return (normalize_background(simulate_rescan(page, rng)) > 175) * np.uint8(255)


def draw_on_page(page, image, x=800, y=480):
    canvas = PageCanvas(*page.shape[::-1])
    canvas.draw_image(page, 0, 0)
    canvas.draw_image(image, x, y)
    return canvas.pixels


@pytest.mark.parametrize("simulation", SCAN_SIMULATIONS)
def test_cheque_matches_rescan_but_not_altered_amount(simulation):
    simulate_scan, rng = SCAN_SIMULATIONS[simulation], np.random.default_rng(0)
    assert is_same_document([(CHEQUE, simulate_scan(CHEQUE, rng))])
    assert not is_same_document([(CHEQUE, simulate_scan(render_altered_cheque(SIGNATURE, 2), rng))])


def test_bilevel_cheque_matches_rescan_but_not_altered_amount():
    rng = np.random.default_rng(0)
    pages = CHEQUE, CHEQUE, render_altered_cheque(SIGNATURE, 2)
    original, rescan, altered = (simulate_bilevel_scan(page, rng) for page in pages)
    assert is_same_document([(original, rescan)]) and not is_same_document([(original, altered)])


def test_letter_with_one_changed_printed_digit_is_a_different_document():
    def render_letter_with_amount(amount):
        letter = render_letter([SIGNATURE], 1).pixels
        return draw_on_page(letter, render_printed_text(amount, 28), 900, 1900)

    original, altered = map(render_letter_with_amount, ("3,200", "8,200"))
    rng = np.random.default_rng(0)
    assert is_same_document([(original, simulate_rescan(original, rng))])
    assert not is_same_document([(original, simulate_rescan(altered, rng))])


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_subtle_alteration_is_a_different_document(alteration):
    original, altered = (draw_on_page(CHEQUE, mark) for mark in ALTERATIONS[alteration])
    rng = np.random.default_rng(0)
    assert is_same_document([(original, simulate_other_scanner(original, rng, scale=0.75))])
    assert not is_same_document([(original, simulate_other_scanner(altered, rng, scale=0.75))])


def test_pencil_mark_is_found_on_either_scan():
    rng = np.random.default_rng(0)
    altered = draw_on_page(CHEQUE, render_pencil_text("900", 30, rng))
    assert not is_same_document([(CHEQUE, simulate_rescan(altered, rng))])
    assert not is_same_document([(altered, simulate_rescan(CHEQUE, rng))])


def test_bilevel_three_changed_to_eight_is_a_different_document():
    rng, (three, eight) = np.random.default_rng(0), ALTERATIONS["printed 3 to 8"]
    original, rescan, altered = (
        simulate_bilevel_scan(draw_on_page(CHEQUE, mark), rng) for mark in (three, three, eight)
    )
    assert is_same_document([(original, rescan)]) and not is_same_document([(original, altered)])


def test_dust_and_blank_pages_are_not_differences():
    dusty, blank = CHEQUE.copy(), np.full_like(CHEQUE, 245)
    cv2.circle(dusty, (800, 480), 1, 110, -1, cv2.LINE_AA)
    assert is_same_document([(CHEQUE, dusty), (blank, blank)])
    assert not is_same_document([(CHEQUE, dusty), (blank, draw_on_page(blank, SIGNATURE))])


def test_images_with_too_little_content_are_not_rescans():
    pixel = CHEQUE[:1, :1]
    for pair in (SIGNATURE, SIGNATURE), (CHEQUE, CHEQUE[:, 700:]), (pixel, pixel), (pixel, CHEQUE):
        assert not is_same_document([pair])


@pytest.mark.parametrize("is_bilevel", [False, True])
def test_real_cheques_match_rescans_but_not_alterations(real_corpora_directory, is_bilevel):
    rng, match_counts = np.random.default_rng(0), Counter()
    simulate_scan = (
        simulate_bilevel_scan if is_bilevel else partial(simulate_other_scanner, scale=0.75)
    )
    # Binarization removes pale pencil from both scans.
    names = [name for name in ALTERATIONS if not (is_bilevel and name == "pale pencil")]

    def draw_marks(page, altered_name=None):
        for index, name in enumerate(names):
            page = draw_on_page(page, ALTERATIONS[name][name == altered_name], 400 + 100 * index)
        return page

    paths = sorted((real_corpora_directory / "cheques").iterdir())
    for page in map(read_image, paths):
        first_scan = simulate_scan(draw_marks(page), rng) if is_bilevel else draw_marks(page)
        for name in ["unchanged", *names]:
            second_scan = simulate_scan(draw_marks(page, name), rng)
            match_counts[name] += is_same_document([(first_scan, second_scan)])
    print(f"Matches among {len(paths)} cheques: {dict(match_counts)}")
    assert match_counts.pop("unchanged") > len(paths) / 2
    assert max(match_counts.values()) <= len(paths) / 10
