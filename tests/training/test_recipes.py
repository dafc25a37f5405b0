import csv
import logging
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from mlflow import MlflowClient
from safetensors.torch import load

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.errors import UsageError
from sigray.model import Model
from sigray.runtime.config import get_data_directory
from sigray.runtime.tracking import TRAINING_EXPERIMENT, get_or_create_experiment, get_tracking_uri
from sigray.training.detector.recipe import DetectorSettings
from sigray.training.run import RunOptions, load_recipe, train_model
from sigray.training.strokes.encoders import build_student
from sigray.training.strokes.recipe import StrokesSettings
from sigray.training.strokes.scorer import Scorer
from sigray.training.xception import recipe as xception

WITHOUT_RAY = RunOptions(worker_count=0)
IMAGES = np.random.default_rng(0).random((3, 128, 256), np.float32) ** 8


@pytest.fixture
def page_corpus(tmp_path, save_image):
    page_rows, box_rows = [("page", "role")], [("page", "x", "y", "width", "height", "signer")]
    for seed, split in enumerate(["train", "train", "validation", "test"]):
        page = render_letter([SyntheticWriter(seed).sign(0)], seed)
        save_image(tmp_path / f"letters/pages/{seed}.png", page)
        page_rows.append((f"{seed}.png", split))
        box_rows.append((f"{seed}.png", *page.boxes[0], ""))
    for name, rows in (("pages", page_rows), ("boxes", box_rows)):
        with (tmp_path / f"letters/{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return tmp_path / "letters"


def get_changed_file_stems(old_model, new_model):
    old_hashes, new_hashes = old_model.manifest.files, new_model.manifest.files
    return {name.split(".")[0] for name in new_hashes if new_hashes[name] != old_hashes.get(name)}


def compute_distances_from_first(model, images):
    features = np.stack([model.encode_image(image) for image in images])
    return model.compute_distances(features[0], features)


def get_runs_by_name():
    experiment_id = get_or_create_experiment(TRAINING_EXPERIMENT)
    runs = MlflowClient(get_tracking_uri()).search_runs([experiment_id])
    return {run.info.run_name: run for run in runs}


def assert_has_no_thresholds(model):
    writer = SyntheticWriter(1)
    result = Verifier(model.directory).compare(writer.sign(1), writer.sign(0))
    assert (result.verdict, result.reason) == ("review", "uncalibrated")


def test_fine_tuning_resumes_and_registers_model_with_provenance(synthetic_corpus, model, caplog):
    def interrupt_after_first_step(title, completed, total):
        if (title, completed) == ("encoder", 1):
            raise KeyboardInterrupt

    settings = StrokesSettings(init="shipped", steps=2, checkpoint_steps=1)
    arguments = "strokes", [synthetic_corpus], settings, WITHOUT_RAY
    with pytest.raises(KeyboardInterrupt):
        train_model(*arguments, interrupt_after_first_step)
    with caplog.at_level(logging.INFO, "sigray"):
        assert train_model(*arguments) == "models:/strokes/1"
    assert "step 1 of 2" not in caplog.text
    assert "step 2 of 2" in caplog.text
    assert "every verdict will be review" in caplog.text
    assert list((get_data_directory() / "training/checkpoints").iterdir()) == []

    new_model = Model("models:/strokes@candidate")
    changed_stems = get_changed_file_stems(model, new_model)
    assert changed_stems - {"scorer", "evidence"} == {"encoder", "strokes", "calibration"}
    record, shipped_record = (
        new_model.manifest.recipes["strokes"],
        model.manifest.recipes["strokes"],
    )
    assert record.trained_on == shipped_record.trained_on | {"mine": ["w0", "w1", "w2", "w3"]}
    assert record.tuned_on == {"mine": ["w4", "w5"]}
    assert_has_no_thresholds(new_model)
    weights = load(new_model.read_file("strokes.safetensors"))
    shipped_weights = load(model.read_file("strokes.safetensors"))
    update = weights["vector_head.0.weight"] - shipped_weights["vector_head.0.weight"]
    assert 0 < update.abs().max() < 0.002

    network = build_student().eval()
    network.load_state_dict(weights)
    features = network(torch.from_numpy(IMAGES)[:, None])
    expected = Scorer()(features[:1], features)[0].detach().numpy()
    assert compute_distances_from_first(new_model, IMAGES) == pytest.approx(expected, abs=2e-3)

    run, stage_run = (get_runs_by_name()[name] for name in ("strokes", "encoder"))
    assert (run.info.status, run.data.params["init"]) == ("FINISHED", "shipped")
    assert {"code", "data"} <= run.data.tags.keys()
    assert "mine skilled EER" in run.data.metrics
    assert stage_run.data.tags["mlflow.parentRunId"] == run.info.run_id
    client = MlflowClient(get_tracking_uri())
    loss_history = client.get_metric_history(stage_run.info.run_id, "loss")
    assert [metric.step for metric in loss_history] == [1, 2]
    artifact_paths = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert artifact_paths == {"det.png", "precision-recall.png", "model"}


def test_detector_recipe_replaces_detector_and_drops_thresholds(page_corpus, model, monkeypatch):
    monkeypatch.setattr("sigray.training.stage.VALIDATION_BATCH_COUNT", 1)
    settings = DetectorSettings(init="shipped", steps=1)
    new_model = Model(train_model("detector", [page_corpus], settings, WITHOUT_RAY))
    assert get_changed_file_stems(model, new_model) == {"finder", "cleaner", "calibration"}
    record = new_model.manifest.recipes["detector"]
    assert record.trained_on["letters"] == ["0.png", "1.png"]
    assert record.figures.keys() == {"ap50", "precision", "recall"}
    maps = new_model.run_graph("finder", np.zeros((1, 1, 64, 320), np.float32))
    assert maps.shape == (1, 5, 8, 40)
    assert_has_no_thresholds(new_model)


def test_xception_export_matches_trained_networks(synthetic_corpus, tmp_path, monkeypatch):
    torch.manual_seed(0)
    weights_path = tmp_path / "xception.pth"
    torch.save(timm.create_model("legacy_xception").state_dict(), weights_path)
    results, fit_stages = [], xception.fit_stages

    def fit_and_record(job):
        results.append(fit_stages(job))
        return results[-1]

    monkeypatch.setattr(xception, "fit_stages", fit_and_record)
    settings = xception.XceptionSettings(
        weights=str(weights_path), steps=2, triplets=8, mining="online"
    )
    options = RunOptions(worker_count=0, output_directory=tmp_path / "new")
    train_model("xception-triplet", [synthetic_corpus], settings, options)

    new_model, (trained,), images = Model(tmp_path / "new"), results, IMAGES[..., :128].copy()
    with torch.no_grad():
        embeddings = trained.embedder(trained.trunk(torch.from_numpy(images)[:, None]))
        expected = trained.heads["dense"](embeddings[:1], embeddings)[0].numpy()
    exported_embedding = new_model.encode_image(images[0])
    assert exported_embedding == pytest.approx(embeddings[0].numpy(), rel=1e-3, abs=1e-3)
    assert compute_distances_from_first(new_model, images) == pytest.approx(expected, abs=1e-3)
    assert_has_no_thresholds(new_model)
    assert new_model.manifest.recipes.keys() == {"detector", "xception-triplet"}
    metrics = new_model.manifest.recipes["xception-triplet"].figures
    # Two validation writers, each with six genuine pairs and two forgeries.
    assert sum(metrics[f"{name} triplets"] for name in ("easy", "semi-hard", "hard")) == 2 * 6 * 2
    assert {"dense head average precision", "logistic head average precision"} <= metrics.keys()
    runs = get_runs_by_name()
    assert runs.keys() == {"xception-triplet", "triplets", "classifier"}
    assert runs["triplets"].data.params["trained parameters"] == "6851072"


def test_loading_a_recipe_does_not_import_other_recipes():
    script = (
        "import sys, sigray.training.run as run; run.load_recipe('strokes'); print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "sigray.training.strokes.recipe" in module_names
    assert not {"xgboost", "sigray.training.signet", "sigray.training.xception"} & {*module_names}


@pytest.mark.parametrize(
    ("recipe_name", "settings", "options", "message"),
    [
        ("detector", {}, {}, "pages with boxes"),
        ("strokes", {"batches": 2}, {}, "needs 8 writers"),
        ("signet", {}, {}, "The recipes are strokes"),
        ("strokes", {}, {"model_name": "it's"}, "letters, digits"),
        ("strokes", {}, {"alias": "latest"}, "reserves the alias"),
        ("xception-triplet", {"init": "shipped"}, {}, "not trained by the recipe"),
    ],
)
def test_invalid_request_writes_no_model(
    synthetic_corpus, tmp_path, recipe_name, settings, options, message
):
    options = RunOptions(worker_count=0, output_directory=tmp_path / "new", **options)
    with pytest.raises(UsageError, match=message):
        train_model(
            recipe_name,
            [synthetic_corpus],
            load_recipe(recipe_name).settings_class(**settings),
            options,
        )
    assert list(tmp_path.iterdir()) == []


def test_single_validation_writer_without_forgeries_is_rejected_before_training(tmp_path):
    rows = "file,signer,label,role\na.png,x,genuine,validation\nb.png,x,genuine,validation\n"
    (table_path := tmp_path / "list.csv").write_text(rows)
    with pytest.raises(UsageError, match="a forgery or a second writer"):
        train_model("strokes", [table_path], StrokesSettings(), WITHOUT_RAY)


def test_existing_output_directory_is_rejected(synthetic_corpus, tmp_path):
    options = RunOptions(worker_count=0, output_directory=tmp_path)
    with pytest.raises(UsageError, match="already exists"):
        train_model("strokes", [synthetic_corpus], StrokesSettings(), options)
