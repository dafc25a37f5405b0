"""Tests of the `evaluate` and `calibrate` commands."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.io.storage import copy_directory, parse_storage_path, read_bytes
from sigray.model import Model
from sigray.model.manifest import TrainingRecord, write_manifest
from tests.isolation import run_isolated
from tests.programs import require_program

NAME_WITH_MARKUP = "<img src=x onerror=document.title='run'> $^^$ 署名"
HIGH_RATES = "--false-accept", "0.15", "--false-reject", "0.15"
SCANNED_ONLY = "--condition", "scanned"


@pytest.fixture
def run_evaluate(run_cli):
    """A function that runs `sigray evaluate --json` and returns the parsed output."""

    def run_and_parse(*arguments):
        status, stdout, stderr = run_cli("evaluate", *arguments, "--json", "--no-track")
        assert (status, stderr) == (0, "")
        return json.loads(stdout)

    return run_and_parse


@pytest.fixture
def make_model(model, tmp_path):
    """A function that copies the shipped model and lists the given writers as its training data.

    The copy's minimum detection confidence is 0.99.
    """

    def copy_model(*writers, name="other"):
        record = TrainingRecord(settings={}, trained_on={"mine": writers}, tuned_on={}, figures={})
        directory = shutil.copytree(model.directory, tmp_path / name)
        write_manifest(
            directory, model.manifest, recipes={"strokes": record}, least_confidence=0.99
        )
        return directory

    return copy_model


@pytest.fixture(scope="module")
def page_corpus(tmp_path_factory, save_image):
    """One unsigned and two signed letters, with labeled boxes."""
    directory, rows = tmp_path_factory.mktemp("labeled") / "letters", []
    for seed in range(3):
        page = render_letter([SyntheticWriter(seed).sign(0)] if seed else [], seed)
        save_image(directory / f"pages/{seed}.png", page)
        rows += [f"{seed}.png,{','.join(map(str, box))}\n" for box in page.boxes]
    (directory / "boxes.csv").write_text("page,x,y,width,height\n" + "".join(rows))
    (directory / "pages.csv").write_text("page,role\n0.png,test\n1.png,test\n2.png,test\n")
    return directory


@pytest.fixture(scope="module")
def calibration_corpus(tmp_path_factory, save_image):
    """Twelve validation writers and one test writer."""
    directory = tmp_path_factory.mktemp("calibration") / "mine"
    for index in range(13):
        writer = SyntheticWriter(200 + index)
        for attempt in range(3):
            save_image(directory / f"w{index}/genuine/{attempt}.png", writer.sign(attempt))
        for attempt in range(2):
            save_image(directory / f"w{index}/forged/{attempt}.png", writer.forge(attempt))
    rows = "".join(f"mine,w{index},validation\n" for index in range(12)) + "mine,w12,test\n"
    (directory / "writers.csv").write_text("corpus,writer,role\n" + rows)
    return directory


def read_json(path):
    return json.loads(Path(path).read_text())


def test_evaluate_prints_writes_and_logs_metrics(run_cli, synthetic_corpus):
    from mlflow import MlflowClient

    from sigray.runtime.tracking import get_tracking_uri

    status, stdout, _ = run_cli("evaluate", synthetic_corpus, "--role", "test", "--out", "out")
    single, triple = read_json("out/evaluation.json")["models"][0]["verification"]
    assert (single["references"], triple["references"], single["writers"]) == (1, 3, 2)
    assert single["random"]["eer"][0] < 0.05
    assert status == 0 and f" {100 * single['skilled']['eer'][0]:.1f} (" in stdout
    passed_count = round(100 * single["genuine"]["accepted"][0], 1)
    assert stdout.startswith(
        f"With 1 reference (scanned), of 100 genuine signatures {passed_count:g} pass"
    )
    assert "Review share against risk" in stdout
    assert "fewer than 10 writers" in stdout and "Cllr" not in stdout

    client = MlflowClient(get_tracking_uri())
    (run,) = client.search_runs([client.get_experiment_by_name("sigray evaluate").experiment_id])
    assert run.data.metrics["mine/scanned/3/skilled cllr"] == triple["skilled"]["cllr"][0]
    artifact_names = sorted(artifact.path for artifact in client.list_artifacts(run.info.run_id))
    assert artifact_names == ["evaluation.html", "evaluation.json"]


def test_all_models_are_evaluated_on_same_data(
    run_evaluate, synthetic_corpus, page_corpus, make_model
):
    models = "--model", "shipped", "--model", make_model(*(f"w{index}" for index in range(6)))
    report = run_evaluate(synthetic_corpus, page_corpus, *models)
    shipped, other = report["models"]
    assert report["left_out"] == 36 and shipped["id"] != other["id"]
    assert shipped["verification"] == other["verification"]
    assert shipped["verification"][0]["writers"] == 2
    (shipped_detection,), (other_detection,) = shipped["detection"], other["detection"]
    assert (shipped_detection["signatures"], shipped_detection["unsigned_pages"]) == (2, 1)
    assert shipped_detection["recall"][0] > other_detection["recall"][0]


def test_evaluate_warns_about_training_writers(run_evaluate, synthetic_corpus, make_model):
    report = run_evaluate(synthetic_corpus, "--role", "validation", "--model", make_model("w4"))
    assert "was trained on 1 of the 2 writers" in report["warnings"][0]


def test_evaluate_warns_about_rate_without_threshold(run_evaluate, synthetic_corpus):
    report = run_evaluate(synthetic_corpus, "--role", "test", "--false-reject", "0.00001")
    assert "return suspect at these rates with 1 or 3 references" in " ".join(report["warnings"])


def test_duplicates_are_reported_and_excluded(run_evaluate, synthetic_corpus):
    shutil.copytree(synthetic_corpus, "mine")
    Image.open("mine/w7/genuine/0.png").save("mine/w6/forged/conflict.tif")
    shutil.copy("mine/w6/genuine/0.png", "mine/w6/genuine/repeat.png")
    arguments = "mine", "--role", "test"
    excluded, kept = run_evaluate(*arguments), run_evaluate(*arguments, "--keep-duplicates")
    assert excluded["duplicates"] == kept["duplicates"] and kept["duplicates"]["repeats"] == 1
    assert "conflict.tif" in excluded["warnings"][0] and "excluded" in excluded["warnings"][0]
    assert "do not trust" in kept["warnings"][0]

    for name in ("w6/forged/conflict.tif", "w7/genuine/0.png", "w6/genuine/repeat.png"):
        Path("mine", name).unlink()
    assert run_evaluate(*arguments)["models"] == excluded["models"] != kept["models"]


def test_published_protocols_do_not_change_other_metrics(run_cli, run_evaluate, synthetic_corpus):
    shutil.copytree(synthetic_corpus / "w6", "cedar/w6")
    shutil.copytree(synthetic_corpus / "w7", "cedar/w7")
    shutil.copy("cedar/w6/forged/0.png", "cedar/w6/forged/repeat.png")
    protocols = "--protocol", "pairs", "--protocol", "thesis"
    status, stdout, _ = run_cli("evaluate", "cedar", *protocols, "--out", "out", "--no-track")
    assert status == 0 and "Warning: The protocol thesis" in stdout and " 34.55" in stdout
    assert "no metrics for 5 or 10 references" in stdout
    assert "Protocol pairs" in Path("out/evaluation.html").read_text()
    (result,) = read_json("out/evaluation.json")["models"]
    assert result["verification"] == run_evaluate("cedar")["models"][0]["verification"]
    with_duplicates = run_evaluate("cedar", "--keep-duplicates")["models"][0]["verification"][0]
    assert result["papers"]["pairs"][0]["value"] == pytest.approx(with_duplicates["skilled"]["eer"])


def test_plot_failure_keeps_json_and_removes_stale_html(run_cli, synthetic_corpus, monkeypatch):
    Path("out").mkdir()
    Path("out/evaluation.html").write_text("stale")
    monkeypatch.setattr("sigray.evaluation.plots.plot_det", lambda curves: 1 / 0)
    arguments = synthetic_corpus, "--role", "test", "--out", "out", "--json"
    status, stdout, _ = run_cli("evaluate", *arguments)
    assert status == 2 and [path.name for path in Path("out").iterdir()] == ["evaluation.json"]
    assert read_json("out/evaluation.json") == json.loads(stdout)


def test_mlflow_failure_keeps_output_files(run_cli, synthetic_corpus, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mistyped://runs")
    status, _, stderr = run_cli("evaluate", synthetic_corpus, "--role", "test", "--out", "out")
    assert status == 0 and "logging to MLflow failed" in stderr
    assert {path.suffix for path in Path("out").iterdir()} == {".json", ".html"}


def test_evaluate_reads_and_writes_object_store(run_evaluate, synthetic_corpus, bucket_uri):
    copy_directory(synthetic_corpus / "w6", parse_storage_path(f"{bucket_uri}/mine/w6"))
    report = run_evaluate(f"{bucket_uri}/mine", "--out", f"{bucket_uri}/out")
    assert report["models"][0]["verification"][0]["writers"] == 1
    assert json.loads(read_bytes(parse_storage_path(f"{bucket_uri}/out/evaluation.json"))) == report


def test_images_in_misnamed_directory_are_reported(run_cli, run_evaluate, synthetic_corpus):
    shutil.copytree(synthetic_corpus / "w6", "mine/w6")
    Path("mine/w6/forged").rename("mine/w6/forgeries")
    _, _, calibrate_error = run_cli("calibrate", "mine", "--out", "new")
    for message in run_evaluate("mine")["warnings"][0], calibrate_error:
        assert "Skipped 2 (in no known layout)" in message and "w6/forgeries/0.png" in message


def test_evaluate_warns_about_corpus_without_boxes(run_evaluate, page_corpus):
    shutil.copytree(page_corpus, "letters")
    Path("letters/pages.csv").write_text("page,role\n0.png,test\n")
    assert "only its false alarms" in " ".join(run_evaluate("letters")["warnings"])


def test_corrupt_file_is_named_in_error(run_cli, synthetic_corpus):
    shutil.copytree(synthetic_corpus / "w6", "mine/w6")
    Path("mine/w6/forged/0.png").write_bytes(b"not an image")
    status, _, stderr = run_cli("evaluate", "mine")
    assert status == 2 and "w6/forged/0.png" in stderr


def test_leakage_warning_names_trait_and_condition(run_cli, save_image):
    for seed in range(5):
        writer = SyntheticWriter(seed)
        for attempt in range(2):
            save_image(Path(f"gray/{seed}/genuine/{attempt}.png"), writer.sign(attempt) // 5 * 4)
        save_image(Path(f"gray/{seed}/forged/0.png"), writer.forge(0))
    _, stdout, _ = run_cli("evaluate", "gray", "--full", "--no-track")
    (warning,) = (line for line in stdout.splitlines() if "without reading the handwriting" in line)
    assert "paper tone (EER 0.0%)" in warning and "repainted" in warning and "Cllr" in stdout


def test_html_report_works_offline_and_escapes_names(run_cli, synthetic_corpus, make_model):
    from playwright.sync_api import sync_playwright

    shutil.copytree(synthetic_corpus / "w0", Path(NAME_WITH_MARKUP, NAME_WITH_MARKUP))
    shutil.copytree(synthetic_corpus / "w1", Path(NAME_WITH_MARKUP, "b"))
    model_name = make_model(name=f"model {NAME_WITH_MARKUP}").name
    models = "--model", "shipped", "--model", model_name
    assert run_cli("evaluate", NAME_WITH_MARKUP, *models, "--out", "out", "--no-track")[0] == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        page, requested_urls = browser.new_page(offline=True), []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(report_url := Path("out/evaluation.html").absolute().as_uri())
        assert page.title() == f"Evaluation of shipped, {model_name}"
        assert page.locator("td").first.inner_text() == NAME_WITH_MARKUP
        image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(image_widths) == 6 and all(image_widths)
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_url]


def test_ray_gives_same_metrics_without_torch_or_network_access(
    run_evaluate, synthetic_corpus, page_corpus
):
    arguments = [str(synthetic_corpus), str(page_corpus), "--role", "test", "--condition", "fax"]
    Path("torch.py").write_text("raise ModuleNotFoundError('torch')")
    result = run_isolated(
        [sys.executable, "-m", "sigray", "evaluate", *arguments, "--ray", "--json", "--no-track"],
        {"SIGRAY_HOME": os.environ["SIGRAY_HOME"]},
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout) == run_evaluate(*arguments, "--no-ray")
    assert (result.contacted_addresses, result.listening_addresses) == ([], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--condition", "rain"), "Unknown condition 'rain'"),
        (("--references", "0"), "1 or more"),
        (("--references", "4", "--role", "test"), "5 distinct genuine"),
        (("--samples", "1"), "samples per writer must be 2 or more"),
        (("--beta", "nan"), "beta"),
        (("--protocol", "mine"), "Unknown protocol 'mine'"),
        (("--protocol", "stacking"), "recipe signet-stack"),
        (("--model", "absent"), "not a model directory"),
    ],
)
def test_evaluate_rejects_invalid_options(run_cli, synthetic_corpus, options, message):
    status, _, stderr = run_cli("evaluate", synthetic_corpus, *options)
    assert status == 2 and message in stderr


def test_calibrate_writes_model_with_new_thresholds(
    run_cli, run_evaluate, calibration_corpus, make_model
):
    base_directory = make_model("w0")
    options = "--model", base_directory, *HIGH_RATES, *SCANNED_ONLY, "--condition", "fax"
    status, stdout, _ = run_cli("calibrate", calibration_corpus, "--out", "new", *options)
    assert status == 0 and "writers.csv): 2." in stdout and " ".join(HIGH_RATES) in stdout
    assert stdout.startswith("Before calibration") and "After calibration" in stdout
    (new_model := Model("new")).validate_files()
    expected_writers = sorted(f"w{index}" for index in range(1, 12))
    assert new_model.manifest.recipes["calibration"].tuned_on == {"mine": expected_writers}
    changed = new_model.manifest.files.items() ^ Model(base_directory).manifest.files.items()
    assert {name for name, _ in changed} == {"calibration.json"}

    arguments = calibration_corpus, "--model", "new", *HIGH_RATES
    (metrics,) = run_evaluate(*arguments)["models"][0]["verification"]
    assert metrics["can_accept"] and metrics["can_reject"] and metrics["writers"] == 1
    (validation,) = run_evaluate(*arguments, "--role", "validation")["models"]
    assert validation["exposure"][0]["tuned_on"]
    assert validation["verification"][0]["genuine"]["accepted"][0]
    assert run_cli("calibrate", calibration_corpus, "--out", "new", *HIGH_RATES)[0] == 2


def test_calibrate_without_forgeries_sets_only_reject_threshold(run_cli, calibration_corpus):
    shutil.copytree(calibration_corpus, "mine", ignore=shutil.ignore_patterns("forged"))
    status, stdout, _ = run_cli("calibrate", "mine", "--out", "new", *SCANNED_ONLY, *HIGH_RATES)
    assert status == 0 and "never genuine" in stdout and "needs 20 skilled forgeries" in stdout
    verifier = Verifier("new", false_accept=0.15, false_reject=0.15)
    reference = SyntheticWriter(1).sign(0)
    assert verifier.compare(SyntheticWriter(2).sign(0), reference).verdict == "suspect"
    assert verifier.compare(SyntheticWriter(1).sign(1), reference).verdict != "genuine"


def test_calibrate_reports_required_sample_counts(run_cli, calibration_corpus, synthetic_corpus):
    arguments = calibration_corpus, "--out", "new", "--false-accept", "0.001"
    status, _, stderr = run_cli("calibrate", *arguments)
    assert status == 2 and "needs 3,000 skilled forgeries" in stderr and "are 24 from 12" in stderr
    assert "needs 150 genuine" in stderr and "enough for a false-accept rate of 0.125" in stderr
    _, _, stderr = run_cli("calibrate", synthetic_corpus, "--out", "new", *HIGH_RATES)
    assert "at least 10 writers" in stderr
    assert not Path("new").exists()


def test_calibrate_does_not_count_duplicates(run_cli, calibration_corpus):
    for directory in shutil.copytree(calibration_corpus, Path("mine")).glob("*/forged"):
        shutil.copy(directory / "0.png", directory / "1.png")
    status, _, stderr = run_cli("calibrate", "mine", "--out", "new", *SCANNED_ONLY, *HIGH_RATES)
    assert status == 2 and "there are 12 from 12" in stderr
