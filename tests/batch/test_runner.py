import csv
import json
import os
import pickle
import sys

import pyarrow.parquet as pq
import pytest

from sigray.batch import run_batch
from sigray.batch.planning import Task
from sigray.batch.worker import Worker
from sigray.cli import main
from sigray.corpora.synthetic import SyntheticWriter, render_letter
from sigray.errors import UsageError
from sigray.io.file_entry import FileEntry
from sigray.runtime.config import resolve_store_url
from tests.batch.results import read_rows, read_verdicts
from tests.batch.zipping import make_zip
from tests.isolation import run_isolated

FORMULA_AND_HTML_NAME = "=1+1<img src=x onerror=document.title='run'>.png"
CLAIMS_CSV = f"""document,signer,group
good.png,one,
both.tif,one,
both.tif,two,
joint.png,one,j
joint.png,two,j
joint.png,nobody,J
{FORMULA_AND_HTML_NAME},one,
blank.png,one,
broken.pdf,one,
good.png,nobody,
absent.pdf,two,
"""
EXPECTED_VERDICTS = [
    (FORMULA_AND_HTML_NAME, "one", "suspect", "mismatch"),
    ("absent.pdf", "two", "error", "missing"),
    ("blank.png", "one", "unsigned", "no_signature"),
    ("both.tif", "one", "genuine", "match"),
    ("both.tif", "two", "genuine", "match"),
    ("broken.pdf", "one", "error", "unreadable"),
    ("good.png", "one", "genuine", "match"),
    ("good.png", "nobody", "error", "unknown_signer"),
    ("joint.png", "two", "genuine", "match"),
    ("sub/署名.png", None, "signed", "no_claim"),
]


@pytest.fixture
def archive(tmp_path, save_image):
    """An input directory with the documents in `CLAIMS_CSV`, an unclaimed one and claims.csv."""
    directory = tmp_path / "archive"
    pages = [render_letter([SyntheticWriter(seed).sign(10)], seed) for seed in (1, 2)]
    save_image(directory / "good.png", SyntheticWriter(1).sign(11))
    save_image(directory / "both.tif", *pages)
    save_image(directory / "joint.png", SyntheticWriter(2).sign(14))
    save_image(directory / FORMULA_AND_HTML_NAME, SyntheticWriter(4).sign(0))
    save_image(directory / "blank.png", render_letter([], 3))
    save_image(directory / "sub/署名.png", SyntheticWriter(1).sign(12))
    (directory / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (directory / "Thumbs.db").touch()
    (directory / "claims.csv").write_text(CLAIMS_CSV)
    return directory


def test_batch_writes_row_per_document_and_claim(enrolled_verifier, archive):
    # Each run must exclude the earlier runs' output from its input.
    for output_directory in (archive, archive / "results", archive / "results"):
        summary = run_batch(archive, output_directory, enrolled_verifier, archive / "claims.csv")
        assert read_verdicts(output_directory) == EXPECTED_VERDICTS
    assert (summary.documents, summary.skipped, summary.on_ray) == (8, 1, False)
    assert summary.verdicts["error"] == 3
    schema = pq.read_schema(output_directory / "results.parquet")
    assert schema.metadata[b"sigray_results_format"] == b"1"
    # The message depends on all claims of the document, so pass the same claims as the batch.
    claims = [[enrolled_verifier.profile(signer)] for signer in ("one", "two")]
    direct_result = enrolled_verifier.check(archive / "both.tif", claims)[1].to_dict()
    assert read_rows(output_directory)[4] == direct_result | {"document": "both.tif", "group": ""}
    with (output_directory / "results.csv").open(encoding="utf-8") as file:
        csv_rows = list(csv.DictReader(file))
    assert [row["verdict"] for row in csv_rows] == [row[2] for row in EXPECTED_VERDICTS]
    assert csv_rows[0]["document"] == "'" + FORMULA_AND_HTML_NAME


def test_signer_is_inferred_from_directory(enrolled_verifier, tmp_path, save_image):
    for name in ("one/2020/a.png", "two/a.png", "a.png"):
        save_image(tmp_path / "in" / name, SyntheticWriter(1).sign(10))
    run_batch(tmp_path / "in", tmp_path / "out", enrolled_verifier, signer_from_folder=True)
    actual = [(row["signer"], row["verdict"] == "genuine") for row in read_rows(tmp_path / "out")]
    assert actual == [(None, False), ("one", True), ("two", False)]


def test_non_utf8_file_name_is_escaped(verifier, tmp_path, save_image):
    save_image(tmp_path / "in" / os.fsdecode(b"caf\xe9.png"), SyntheticWriter(1).sign(0))
    run_batch(tmp_path / "in", tmp_path / "out", verifier)
    assert read_verdicts(tmp_path / "out") == [("caf\\xe9.png", None, "signed", "no_claim")]


def test_custom_columns_are_read_and_extra_columns_copied(
    enrolled_verifier, tmp_path, save_image, capsys
):
    save_image(tmp_path / "in/2020/Loan 7.png", SyntheticWriter(1).sign(10))
    (claims := tmp_path / "loans.csv").write_text(
        "Scan;Buyer;Witness;Amount;Page;=Note\nloan 7;one;nobody;-5,00;x;=1+1\nloan 8;one;;2;y;\n"
    )
    output_directory = tmp_path / "out"
    paths = [str(tmp_path / "in"), f"--claims={claims}", f"--out={output_directory}"]
    columns = ["--document-column", "scan", "--signer-column", "BUYER", "--signer-column=Witness"]
    with pytest.raises(SystemExit, match="0"):
        main(["batch", *paths, *columns])
    unmatched_line, unknown_signer_line, _ = capsys.readouterr().err.splitlines()
    assert "line 3: loan 8 is claimed" in unmatched_line
    assert "'nobody'" in unknown_signer_line and "sigray enroll" in unknown_signer_line
    rows = read_rows(output_directory)
    assert [
        (row["document"], row["signer"], row["Amount"], row["claims_Page"]) for row in rows
    ] == [
        ("2020/Loan 7.png", "one", "-5,00", "x"),
        ("2020/Loan 7.png", "nobody", "-5,00", "x"),
        ("loan 8", "one", "2", "y"),
    ]
    header, first_row, *_ = csv.reader((output_directory / "results.csv").read_text().splitlines())
    assert (header[-1], first_row[-3:]) == ("'=Note", ["-5,00", "x", "'=1+1"])


def test_claim_errors_are_reported_before_processing(verifier, archive, tmp_path):
    def interrupt(errors):
        raise KeyboardInterrupt(*errors)

    def fail(completed, total):
        pytest.fail("Processing started before the claim errors were reported.")

    with pytest.raises(KeyboardInterrupt, match="line 12: absent"):
        run_batch(
            archive, tmp_path, verifier, archive / "claims.csv", progress=fail, warn=interrupt
        )


def test_zip_member_gives_same_row_as_plain_file(enrolled_verifier, tmp_path, save_image):
    png = save_image(tmp_path / "in/one/a.png", SyntheticWriter(1).sign(10)).read_bytes()
    members = {"one/a.png": png, "one/b.zip": make_zip({"../../a.png": png}), "one/c.pdf": b"text"}
    (tmp_path / "all.zip").write_bytes(make_zip(members))
    run_batch(tmp_path / "in", tmp_path / "plain", enrolled_verifier, signer_from_folder=True)
    run_batch(tmp_path / "all.zip", tmp_path / "zip", enrolled_verifier, signer_from_folder=True)
    (plain_row,) = read_rows(tmp_path / "plain")
    member_row, nested_row, text_row = read_rows(tmp_path / "zip")
    assert member_row == plain_row | {"document": "all.zip/one/a.png"}
    assert nested_row == plain_row | {"document": "all.zip/one/b.zip/../../a.png"}
    assert text_row["message"].startswith("all.zip/one/c.pdf is not in a format")


def test_unrelated_results_file_is_not_overwritten(verifier, archive, tmp_path):
    (tmp_path / "results.csv").write_text("unrelated")
    with pytest.raises(UsageError, match="sigray may not have written"):
        run_batch(archive, tmp_path, verifier)
    assert (tmp_path / "results.csv").read_text() == "unrelated"


def test_ray_gives_same_rows_and_uses_only_loopback(enrolled_verifier, archive, tmp_path):
    claims = archive / "claims.csv"
    run_batch(archive, tmp_path / "in-process", enrolled_verifier, claims, workers=0)
    arguments = ["batch", archive, "--claims", claims, "--out", tmp_path / "ray", "--workers", "2"]
    process = run_isolated(
        [sys.executable, "-m", "sigray", *map(str, arguments), "--json"],
        {"SIGRAY_HOME": os.environ["SIGRAY_HOME"]},
    )
    assert process.returncode == 0, process.stderr
    # Only the two claim errors and their summary line are printed.
    assert [line[:8] for line in process.stderr.splitlines()] == ["sigray: "] * 3
    assert json.loads(process.stdout)["on_ray"]
    assert read_rows(tmp_path / "ray") == read_rows(tmp_path / "in-process")
    assert (process.contacted_addresses, process.listening_addresses) == ([], [])


def test_pickled_worker_runs_task_and_omits_store_url(enrolled_verifier, tmp_path, save_image):
    path = save_image(tmp_path / "a.png", SyntheticWriter(1).sign(10))
    profiles = {"one": enrolled_verifier.profile("one")}
    pickled = pickle.dumps(Worker(tmp_path, enrolled_verifier.pipeline, profiles))
    assert resolve_store_url(None).encode() not in pickled
    worker = pickle.loads(pickled)
    (result,) = worker.run_task(Task(FileEntry(str(path), "a.png"), (("one",),))).results
    worker.loader.close()
    assert result == enrolled_verifier.verify("one", path)
