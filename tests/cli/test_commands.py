import json
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from sigray.cli.console import escape_control_characters
from sigray.corpora.synthetic import SyntheticWriter, render_card, render_letter
from tests.io.pdfs import build_certified_pdf, build_image_pdf


@pytest.fixture
def references(tmp_path, save_image):
    """Paths of five references. Also writes genuine.png, impostor.png and blank.pdf."""
    save_image(tmp_path / "genuine.png", SyntheticWriter(1).sign(10))
    save_image(tmp_path / "impostor.png", SyntheticWriter(4).sign(0))
    save_image(tmp_path / "blank.pdf", render_letter([], 1))
    return [
        save_image(tmp_path / f"cards/00417/{attempt}.png", SyntheticWriter(1).sign(attempt))
        for attempt in range(5)
    ]


def test_compare_exit_code_follows_verdict(run_cli, references):
    exit_code, stdout, _ = run_cli("compare", "genuine.png", *references)
    assert exit_code == 0 and stdout.startswith("genuine.png: genuine")
    assert run_cli("compare", "impostor.png", *references).exit_code == 1
    assert run_cli("compare", "blank.pdf", *references).exit_code == 1
    exit_code, stdout, stderr = run_cli("compare", "absent.png", *references, "--json")
    assert (exit_code, json.loads(stdout)["reason"]) == (2, "missing") and "absent.png" in stderr


def test_compare_imports_no_heavy_modules(references):
    command = [sys.executable, "-X", "importtime", "-m", "sigray", "compare", *references]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported_modules = {line.rsplit("|", 1)[-1].strip() for line in lines}
    assert "onnxruntime" in imported_modules
    heavy = "torch ray mlflow sqlalchemy pyarrow scipy sklearn skimage matplotlib fastapi boto3"
    assert not imported_modules & set(heavy.split())


def test_enroll_verify_and_remove_signer(run_cli, references):
    assert run_cli("enroll", "--from", "cards")[:2] == (0, "00417: 5 references added, 5 in all\n")
    assert (
        run_cli("enroll", "00417", references[0]).stdout == "00417: 0 references added, 5 in all\n"
    )
    assert "00417" in run_cli("signers", "list").stdout
    exit_code, stdout, _ = run_cli("verify", "00417", "genuine.png", "blank.pdf", "--json")
    assert (exit_code, [row["verdict"] for row in json.loads(stdout)]) == (
        1,
        ["genuine", "unsigned"],
    )
    first_reference = json.loads(run_cli("signers", "show", "00417", "--json").stdout)[0]
    assert first_reference["source"] == "0.png"
    remove = "signers", "remove", "00417"
    assert "sigray signers show" in run_cli(*remove, "--reference", "unknown").stderr
    assert "1 reference erased" in run_cli(*remove, "--reference", first_reference["id"]).stdout
    assert "4 references erased" in run_cli(*remove).stdout
    exit_code, _, stderr = run_cli("verify", "00417", "genuine.png")
    assert exit_code == 2 and "sigray enroll" in stderr


@pytest.mark.parametrize("store", ["typo.db", "typo/nested/signers.db"])
@pytest.mark.parametrize(
    "command",
    [
        ("verify", "00417", "genuine.png"),
        ("signers", "show", "00417"),
        ("signers", "remove", "00417"),
        ("signers", "export", "signers.jsonl"),
    ],
    ids=" ".join,
)
def test_missing_store_is_reported_and_not_created(run_cli, references, tmp_path, command, store):
    paths_before = set(tmp_path.rglob("*"))
    exit_code, _, stderr = run_cli(*command, "--store", store)
    assert exit_code == 2 and store in stderr
    assert set(tmp_path.rglob("*")) == paths_before


def test_enroll_continues_after_rejected_signer(run_cli, references, save_image):
    save_image(Path("cards/000/blank.png"), render_letter([], 1))
    exit_code, stdout, stderr = run_cli("enroll", "--from", "cards")
    assert exit_code == 2 and "000 was not enrolled" in stderr and "00417: 5" in stdout


def test_enroll_of_multiple_writers_prints_remedy(run_cli, save_image):
    signatures = [SyntheticWriter(seed).sign(attempt) for seed in (1, 4) for attempt in range(2)]
    exit_code, _, stderr = run_cli(
        "enroll", "a", save_image(Path("a.png"), render_card(signatures, 0))
    )
    assert exit_code == 2 and "--pages and --box" in stderr


def test_result_remedy_is_printed_but_not_serialized(run_cli, references):
    assert "--pages and --box" in run_cli("detect", "blank.pdf").stdout
    (result,) = json.loads(run_cli("detect", "blank.pdf", "--json").stdout)
    assert result["reason"] == "no_signature" and "--" not in result["message"]


def test_detect_continues_after_missing_file(run_cli, references):
    exit_code, stdout, _ = run_cli("detect", "absent.pdf", "genuine.png", "blank.pdf", "--json")
    assert exit_code == 2
    assert [row["verdict"] for row in json.loads(stdout)] == ["error", "signed", "unsigned"]


def test_detect_reports_pasted_and_electronic_signatures(run_cli, references):
    signature = SyntheticWriter(1).sign(10)
    Path("pasted.pdf").write_bytes(build_image_pdf((2200, 1700), (signature, 300, 1780)))
    Path("certified.pdf").write_bytes(build_certified_pdf(size="612 792"))
    exit_code, stdout, _ = run_cli("detect", "genuine.png", "pasted.pdf", "certified.pdf")
    assert exit_code == 0 and "certificates" in stdout
    assert [line for line in stdout.splitlines() if not line.startswith(" ")] == [
        "genuine.png: signed",
        "pasted.pdf: signed (pasted_image)",
        "certified.pdf: signed (electronic_signature)",
    ]


@pytest.mark.parametrize(
    "option", [("--box", "a,b"), ("--box", "1,2"), ("--pages", "9"), ("--model", "x")]
)
def test_invalid_option_prints_error_without_traceback(run_cli, references, option):
    exit_code, _, stderr = run_cli("detect", "genuine.png", *option)
    assert exit_code == 2 and stderr.startswith("sigray: ")


def test_control_characters_and_surrogates_are_escaped():
    assert escape_control_characters("é\x1b[2J\n\x9b\udce9") == r"é\x1b[2J\n\x9b\udce9"


def test_batch_fails_only_if_every_row_is_error(run_cli, references):
    exit_code, stdout, _ = run_cli("batch", "cards", "--out", "out")
    assert exit_code == 0 and ["signed", "5"] in [line.split() for line in stdout.splitlines()]
    assert run_cli("batch", "cards", "--out", "out", "--signer-from-folder").exit_code == 2


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--out", "."], "Choose another with --out."),
        (["--out", "out", "--claims", "results.csv"], "--document-column and --signer-column."),
        (["--out", "out", "--claims", "results.csv", "--signer-from-folder"], "not both"),
        (["--out", "out", "--signer-column", "name"], "no claims file"),
    ],
)
def test_batch_usage_error_explains_cause(run_cli, references, options, expected_text):
    Path("results.csv").write_text("file,name\na,b\n")
    exit_code, _, stderr = run_cli("batch", "cards", *options)
    assert exit_code == 2 and expected_text in stderr


def test_demo_verdicts_agree_with_ground_truth(run_cli):
    exit_code, stdout, _ = run_cli("demo")
    rows = [
        [cell.strip() for cell in line.split("   ") if cell.strip()] for line in stdout.splitlines()
    ]
    pairs = [(row[2], row[3]) for row in rows if len(row) == 5][1:]
    assert exit_code == 0 and len(pairs) == 18
    assert {truth for truth, verdict in pairs if verdict == "genuine"} == {"genuine"}
    assert {verdict for truth, verdict in pairs if truth == "genuine"} <= {"genuine", "review"}
    expected_verdicts = {"genuine", "review", "suspect", "unsigned", "error"}
    assert {verdict for _, verdict in pairs} == expected_verdicts
    assert "Nobody is enrolled" in run_cli("signers", "list").stdout


def test_demo_rejects_non_empty_directory(run_cli, references):
    assert run_cli("demo", "--out", "cards").exit_code == 2


def test_train_without_extra_prints_install_command(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "sigray.training", None)
    exit_code, _, stderr = run_cli("train", "strokes", "signatures")
    assert exit_code == 2 and stderr.endswith(" -m pip install 'sigray[train]'\n")


def test_serve_on_used_port_prints_remedy(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        exit_code, _, stderr = run_cli("serve", "--port", server.getsockname()[1])
    assert exit_code == 2 and stderr.endswith("Change --host or --port.\n")


@pytest.mark.parametrize(("genuine_count", "expected_exit_code"), [(3, 0), (1, 2)])
def test_enroll_dry_run_writes_preview_and_stores_nothing(
    run_cli, save_image, genuine_count, expected_exit_code
):
    signatures = [*map(SyntheticWriter(1).sign, range(genuine_count)), SyntheticWriter(4).sign(0)]
    path = save_image(Path("card.png"), render_card(signatures, 1))
    exit_code, stdout, _ = run_cli("enroll", "../a", path, "--dry-run")
    assert exit_code == expected_exit_code and f"{genuine_count + 1}. Excluded: card.png" in stdout
    (preview_path,) = Path("enrollment-preview").iterdir()
    blue, green, red = cv2.split(cv2.imread(str(preview_path)).astype(np.int16))
    assert (green - red > 60).sum() > 500 and (red - blue > 120).sum() > 500
    assert json.loads(run_cli("signers", "list", "--json").stdout) == []
    assert ("Excluded: card.png" in run_cli("enroll", "a", path).stdout) == (exit_code == 0)
