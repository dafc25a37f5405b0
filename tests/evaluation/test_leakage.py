from pathlib import Path

import numpy as np
import pytest

from sigray.corpora.augmentation import redraw_strokes, scale_stroke_width
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.synthetic import SyntheticWriter
from sigray.evaluation.leakage import CONDITION_BY_TRAIT, check_leakage, measure_traits
from sigray.imaging import extract_ink


@pytest.fixture(scope="module")
def ink_maps():
    """Genuine and forged signatures, all with the same stroke width and image size."""
    ink_maps = {}
    for seed in range(8):
        writer = SyntheticWriter(seed)
        for attempt in range(10):
            forger_id = "?" * (attempt % 2)
            sample = Sample(Path(f"{seed}/{attempt}"), "corpus", str(seed), forger_id, Split.TEST)
            image = writer.sign(attempt) if sample.is_genuine else writer.forge(attempt)
            ink = extract_ink(image)[:200, :600]
            padded = np.pad(ink, [(0, 200 - ink.shape[0]), (0, 600 - ink.shape[1])])
            ink_maps[sample] = redraw_strokes(padded, 3)
    return ink_maps


def find_leaking_traits(ink_maps, background=0, darkness=0, stroke_width=0, height=0):
    """Randomize all traits, add the given offsets to the forgeries, and run the check."""
    rng, traits = np.random.default_rng(0), {}
    for sample, ink in ink_maps.items():
        is_forged = not sample.is_genuine
        ink = scale_stroke_width(ink, rng.uniform(1, 1.5) + stroke_width * is_forged)
        ink = np.pad(ink, [(0, rng.integers(30) + height * is_forged), (0, rng.integers(30))])
        gray_level = rng.uniform(200, 220) + background * is_forged
        contrast = rng.uniform(0.5, 0.7) + darkness * is_forged
        traits[sample] = measure_traits((gray_level * (1 - contrast * ink)).astype(np.uint8))
    results = list(check_leakage(traits))
    assert [result.trait for result in results] == list(CONDITION_BY_TRAIT)
    return [result.trait for result in results if result.leaks]


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        ({}, []),
        ({"background": 30}, ["paper tone"]),
        ({"darkness": -0.2}, ["ink darkness"]),
        ({"stroke_width": 0.5}, ["stroke width"]),
        ({"height": 30}, ["image height"]),
    ],
)
def test_check_reports_only_the_leaking_trait(ink_maps, offsets, expected):
    assert find_leaking_traits(ink_maps, **offsets) == expected


def test_check_finds_trait_that_leaks_only_relative_to_reference(ink_maps):
    traits = {
        sample: (10 * int(sample.writer) + (not sample.is_genuine), 0, 0, 0, 0)
        for sample in ink_maps
    }
    paper_tone, *others = check_leakage(traits)
    assert (paper_tone.eer[0], paper_tone.by, paper_tone.leaks) == (0, "unlike", True)
    assert {result.eer[0] for result in others} == {0.5}
