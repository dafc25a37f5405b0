import csv
import math
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load

from benchmarks import comparison
from sigray import Verifier
from sigray.cli import main
from sigray.corpora.samples import Sample
from sigray.corpora.splits import Split
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import UsageError
from sigray.evaluation.execution import ExecutionOptions
from sigray.evaluation.reporting.output import to_dict
from sigray.evaluation.runner import EvaluationProtocol, run_evaluation
from sigray.training.run import RunOptions, train_model
from sigray.training.signet import networks, recipe
from sigray.training.signet.data import build_pair_folds
from sigray.training.signet.networks import IGNORE_INDEX, Encoder, SignetLoss, build_signet
from sigray.training.signet.scorer import build_member_graph, build_stacked_graph
from sigray.training.signet.stack import fit_stack
from sigray.verification.preprocessing import CANVAS_CROP_SHAPE, CANVAS_SHAPE


@pytest.fixture
def narrow_networks(monkeypatch):
    """Reduce the channel counts, so that training and export are fast."""
    layers = [(8, *geometry) for _, *geometry in networks.CONV_LAYERS]
    monkeypatch.setattr(networks, "CONV_LAYERS", layers)
    monkeypatch.setattr(networks, "FEATURE_SIZE", 16)


def test_architecture_matches_hafemann_et_al():
    with torch.device("meta"):
        network = build_signet()
        assert network(torch.empty(2, 1, *CANVAS_CROP_SHAPE)).shape == (2, 2048)
    assert round(sum(parameter.numel() for parameter in network.parameters()), -5) == 15_800_000


def test_learning_rate_is_divided_by_ten_after_each_third():
    first_cut = recipe.SignetSettings().first_cut
    factors = [recipe.compute_step_decay(first_cut, step, 60) for step in (0, 19, 20, 39, 40, 59)]
    assert factors == pytest.approx([1, 1, 0.1, 0.1, 0.01, 0.01])


@pytest.mark.parametrize(
    ("labels", "writer_loss"), [([2, IGNORE_INDEX], math.log(5)), ([IGNORE_INDEX] * 2, 0)]
)
def test_signet_f_weights_losses_and_ignores_writer_of_forgeries(
    narrow_networks, labels, writer_loss
):
    loss, labels = SignetLoss(build_signet(), 5, use_forgeries=True), torch.tensor(labels)
    for parameter in (*loss.writer_head.parameters(), *loss.forgery_head.parameters()):
        torch.nn.init.zeros_(parameter)
    crops = torch.ones(2, 1, *CANVAS_CROP_SHAPE, dtype=torch.uint8)
    metrics = loss(crops, labels, labels == IGNORE_INDEX)
    assert metrics["loss"].item() == pytest.approx(0.05 * writer_loss + 0.95 * math.log(2))


def build_samples_and_pairs():
    """Twelve writers have six genuine signatures each, and nine of them also four forgeries."""
    samples = [
        Sample(Path(f"{writer}/{index}"), "c", str(writer), "?" * (index > 5), Split.TRAIN)
        for writer in range(12)
        for index in range(10 if writer < 9 else 6)
    ]
    return samples, build_pair_folds(samples, fold_count=3, max_pair_count=1000, seed=0)


def test_each_writer_is_in_one_fold():
    samples, pairs = build_samples_and_pairs()
    writer_folds = {(samples[index].writer, row[3]) for row in pairs for index in row[:2]}
    assert len(writer_folds) == 12


def test_pairs_are_balanced_and_correctly_labeled():
    samples, pairs = build_samples_and_pairs()
    for reference_index, questioned_index, is_forged, _ in pairs:
        reference, questioned = samples[reference_index], samples[questioned_index]
        assert reference.is_genuine
        assert is_forged != (questioned.writer == reference.writer and questioned.is_genuine)
    assert any(
        samples[reference].writer == samples[questioned].writer and is_forged
        for reference, questioned, is_forged, _ in pairs
    )
    assert pairs[:, 2].mean() == 0.5


def test_combiner_ignores_overfitted_booster_and_graphs_match_stack():
    samples, pairs = build_samples_and_pairs()
    features = np.random.default_rng(0).normal(size=(len(samples), 2, 30)).astype(np.float32)
    features[:, 1, 0] += [
        8 * int(sample.writer) + 4 * (not sample.is_genuine) for sample in samples
    ]
    # Integer features coincide with the split thresholds, which distinguishes < from <=.
    stack = fit_stack(features := features.round(), pairs)
    noise_weight, signal_weight = stack.combiner.coef_[0]
    assert abs(noise_weight) < signal_weight / 4

    questioned, references = features[:40], features[3:10]
    differences = abs(questioned[:, None] - references).reshape(-1, 2, 30)
    member_probabilities = [
        booster.inplace_predict(differences[:, index])
        for index, booster in enumerate(stack.boosters)
    ]
    stacked_probabilities = stack.combiner.predict_proba(np.column_stack(member_probabilities))[
        :, 1
    ]
    graphs = [
        build_member_graph(stack, 0),
        build_member_graph(stack, 1),
        build_stacked_graph(stack),
    ]
    for graph, expected in zip(graphs, [*member_probabilities, stacked_probabilities], strict=True):
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        (logits,) = session.run(None, {"questioned": questioned, "references": references})
        assert 1 / (1 + np.exp(-logits)) == pytest.approx(expected.reshape(40, 7), abs=1e-5)


def test_run_resumes_after_export_failure_and_produces_usable_model(
    narrow_networks, synthetic_corpus, tmp_path, monkeypatch
):
    settings = recipe.SignetSettings(steps=2, forgery_steps=1)
    model_directory = tmp_path / "new"
    options = RunOptions(worker_count=0, output_directory=model_directory)
    arguments, totals = ("signet-stack", [synthetic_corpus], settings, options), {}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="export failed"):
        patch.setattr(recipe, "export_graph", Mock(side_effect=OSError("export failed")))
        train_model(*arguments, lambda title, completed, total: totals.update({title: total}))
    assert (totals["signet"], totals["signet-f"]) == (2, 1)
    monkeypatch.setattr(SignetLoss, "forward", None)  # Any further training step would raise.
    train_model(*arguments)

    verifier = Verifier(model_directory)
    model, trained_networks = verifier.model, [build_signet(), build_signet()]
    for name, network in zip(model.ensemble_members, trained_networks, strict=True):
        network.load_state_dict(load(model.read_file(f"{name}.safetensors")))
    image = torch.rand(1, 1, *CANVAS_SHAPE)
    expected = Encoder(trained_networks).eval()(image)[0].detach().numpy()
    assert model.encode_image(image[0, 0].numpy()) == pytest.approx(expected, abs=2e-3)
    assert tuple(model.ensemble_members) == recipe.NETWORK_NAMES

    verifier.enroll("genuine", SyntheticWriter(106).sign(9))
    result = verifier.verify("genuine", synthetic_corpus / "w6/genuine/0.png")
    assert (result.verdict, result.reason) == ("review", "uncalibrated")
    command = ["batch", str(synthetic_corpus / "w6"), "--signer-from-folder", "--workers=0"]
    with pytest.raises(SystemExit):
        main([*command, f"--out={tmp_path / 'out'}", f"--model={model_directory}"])
    rows = csv.DictReader((tmp_path / "out/results.csv").read_text("utf-8-sig").splitlines())
    (row,) = (row for row in rows if row["document"] == "genuine/0.png")
    assert float(row["forgery_probability"]) == pytest.approx(result.forgery_probability, abs=1e-3)

    protocol = EvaluationProtocol(Split.TEST, papers=["pairs", "stacking"])
    verifiers = {"shipped": Verifier("shipped"), "new": verifier}
    execution = ExecutionOptions(use_ray=False)
    evaluation = run_evaluation([synthetic_corpus], verifiers, protocol, execution)
    cases = [[row.case for row in metrics.papers["stacking"]] for metrics in evaluation.models]
    assert cases == [[], ["signet alone", "signet-f alone", "stacked"]]
    page = comparison.render_page(to_dict(evaluation))
    eer = evaluation.models[1].papers["pairs"][1].value[0]
    assert f"| `signet-stack`, signet-f alone | {100 * eer:.1f} (" in page
    assert "| Skilled, 1 | `strokes` |" in page and "steps 2" in page


def test_corpus_without_forgeries_is_rejected(synthetic_corpus, tmp_path):
    corpus = tmp_path / "mine"
    shutil.copytree(synthetic_corpus, corpus, ignore=shutil.ignore_patterns("forged"))
    with pytest.raises(UsageError, match="Without forgeries"):
        train_model("signet-stack", [corpus], recipe.SignetSettings(), RunOptions(worker_count=0))
