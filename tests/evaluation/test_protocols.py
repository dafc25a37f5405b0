from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.evaluation.protocols.base import EncodedCorpus
from sigray.evaluation.protocols.pairs import evaluate_pairs
from sigray.evaluation.protocols.stacking import evaluate_stacking
from sigray.evaluation.protocols.thesis import evaluate_thesis


def run_fake_scorer(graph, questioned, references):
    """Score by the difference in the first feature of one ensemble member, or by their sum."""
    differences = abs(questioned[:, None] - references)[..., 0]
    return differences.sum(-1) if graph == "scorer" else differences[..., int(graph)]


def build_corpus(writers):
    """Build a corpus from each writer's genuine and forged features, [2, size] or None."""
    samples, features = [], []
    for writer, classes in enumerate(writers):
        for forger_id, class_features in zip(("", "?"), classes, strict=True):
            for values in class_features:
                path = Path(str(len(samples)))
                samples.append(Sample(path, "cedar", str(writer), forger_id, Split.TEST))
                features.append(None if values is None else np.float32(values).reshape(2, -1))
    model = SimpleNamespace(ensemble_members={"a": "0", "b": "1"}, run_graph=run_fake_scorer)
    return EncodedCorpus(samples, features, model)


def test_pairs_scores_each_member_and_whole_model():
    corpus = build_corpus([([(0, 0), (1, 0)], [(9, 0)]), ([(0, 0), (0, 0)], [])])
    assert [result.value[0] for result in evaluate_pairs(corpus)] == [0, 0.5, 0]


def test_thesis_tables_match_known_values():
    # A writer's genuine signatures are equal, so the choice of the base does not matter.
    writers = [([(0, 0)] * 3, [(0, 0), (5, 0), None]), ([(0, 0)] * 3, [(7, 0)])]
    results = {
        (result.case.split(":")[0], result.figure): result
        for result in evaluate_thesis(build_corpus(writers))
    }
    values = {key: result.value[0] for key, result in results.items()}
    assert values["Table 9", "accuracy"] == (3 * 2 + 3 * 1) / (3 * 3 + 3 * 1)
    assert [values[f"Table {number}", "FAR"] for number in (11, 12, 13)] == [1 / 4, 2 / 8, 8 / 14]
    assert values["Table 11", "FRR"] == 0
    assert values["Table 11", "AUC"] == pytest.approx(3 / 4 + 1 / 4 * 4 / 8)
    assert results["Table 11", "error"].published == 0.3455
    assert results["Table 13", "FRR"].published == 0.1632


def test_stacking_uses_informative_member_and_tests_on_held_out_images():
    rng = np.random.default_rng(0)

    def sample_features(second_member_mean):
        return list(rng.normal(size=(40, 2, 3)) + np.array([[0], [second_member_mean]]))

    writers = [(sample_features(0), [*sample_features(9), None]) for _ in range(5)]
    results = list(evaluate_stacking(build_corpus(writers)))
    uninformative, informative, stacked = (result.value[0] for result in results)
    assert uninformative < 0.65 and min(informative, stacked) > 0.95
    assert [result.published for result in results] == [None, None, 0.92]


def test_stacking_yields_nothing_for_too_few_images():
    assert list(evaluate_stacking(build_corpus([([(0, 0), (1, 0)], [(9, 0)])]))) == []
