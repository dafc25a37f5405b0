"""Tests of the shipped model on real validation data. They never evaluate the test split."""

from collections import Counter

import pytest

from sigray.corpora.pages import discover_pages
from sigray.corpora.samples import discover_samples, read_image
from sigray.corpora.splits import Split
from sigray.evaluation.execution import ExecutionOptions
from sigray.evaluation.leakage import check_leakage, measure_traits
from sigray.evaluation.overlap import get_item_key
from sigray.evaluation.runner import EvaluationProtocol, run_evaluation

EXPECTED_GENUINE_AND_FORGED_COUNTS = {
    "bengali": (2400, 3000),
    "cedar": (1320, 1320),
    "chinese": (235, 340),
    "crossmedia": (3997, 0),
    "dutch": (1317, 762),
    "hindi": (3840, 4800),
    "mobisig": (3735, 1655),
    "nfi": (928, 624),
    "nisdcc": (60, 1838),
    "svc2004-task1": (800, 800),
    "svc2004-task2": (800, 800),
    "utsig": (2160, 3360),
}


def evaluate_validation_split(directory, verifier, conditions=("scanned",)):
    protocol = EvaluationProtocol(Split.VALIDATION, conditions, references=[1])
    execution = ExecutionOptions(use_ray=False)
    return run_evaluation([directory], {"shipped": verifier}, protocol, execution).models[0]


def test_discovery_finds_every_signature(real_corpora_directory):
    samples, _ = discover_samples([real_corpora_directory])
    counts = Counter((sample.corpus, sample.is_genuine) for sample in samples)
    counts_by_corpus = {
        corpus: (counts[corpus, True], counts[corpus, False]) for corpus, _ in counts
    }
    assert counts_by_corpus == EXPECTED_GENUINE_AND_FORGED_COUNTS


def test_shipped_model_used_no_test_writer_or_page(real_corpora_directory, model):
    samples, _ = discover_samples([real_corpora_directory])
    items = [*samples, *discover_pages([real_corpora_directory])]
    splits = {get_item_key(item): item.split for item in items}
    assert model.manifest.recipes.keys() == {"strokes", "detector"}
    for record in model.manifest.recipes.values():
        for names, expected in (record.trained_on, "train"), (record.tuned_on, "validation"):
            assert {splits[corpus, name] for corpus in names for name in names[corpus]} == {
                expected
            }


def test_cedar_eer_does_not_depend_on_background(real_corpora_directory, verifier):
    conditions = "scanned", "repainted"
    result = evaluate_validation_split(real_corpora_directory / "cedar", verifier, conditions)
    scanned, repainted = result.verification
    assert scanned.skilled.eer[0] < 0.15 and scanned.skilled.accepted[0] < 0.05
    assert abs(scanned.skilled.eer[0] - repainted.skilled.eer[0]) <= 0.005


@pytest.mark.parametrize(
    ("directory", "trait"), [("cedar", "paper tone"), ("bhsig260/Bengali", "stroke width")]
)
def test_leakage_check_reports_known_leaks(real_corpora_directory, directory, trait):
    samples, _ = discover_samples([real_corpora_directory / directory])
    samples = [sample for sample in samples if sample.split is Split.VALIDATION]
    results = check_leakage({sample: measure_traits(read_image(sample.path)) for sample in samples})
    assert trait in [result.trait for result in results if result.leaks]


def test_detection_ap_on_real_letters(real_corpora_directory, verifier):
    result = evaluate_validation_split(real_corpora_directory / "tobacco800", verifier)
    assert result.detection[0].ap50[0] > 0.9


def test_top_detection_on_real_cheques_is_at_lower_right(real_corpora_directory, verifier):
    paths = (real_corpora_directory / "cheques").glob("*.jpg")
    boxes = [signature.box for path in paths for signature in verifier.detect(path)[:1]]
    assert sum(box.x > 1000 and box.y > 300 for box in boxes) >= 26
