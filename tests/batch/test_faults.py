"""Inject real faults, and check that the final output equals that of a fault-free baseline."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from sigray import Verifier
from sigray.batch import journal, run_batch
from sigray.batch.output import OUTPUT_NAMES, WORK_DIRECTORY_NAME
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import StorageError, UsageError
from sigray.verification.pipeline import Pipeline
from tests.batch.results import read_rows
from tests.isolation import run_isolated
from tests.programs import require_program, skip_or_fail


class BatchFixture:
    """An input directory with output and baseline directories. Subdirectories name the signers."""

    def __init__(self, directory, verifier):
        self.verifier = verifier
        self.input_directory = directory / "scans"
        self.output_directory = directory / "out"
        self.baseline_directory = directory / "baseline"

    def run(self, **options):
        options = {"verifier": self.verifier, "signer_from_folder": True} | options
        return run_batch(self.input_directory, self.output_directory, **options)

    def write_baseline(self):
        run_batch(self.input_directory, self.baseline_directory, self.verifier, None, True)

    def interrupt_after(self, document_count):
        def interrupt(completed, total):
            if completed == document_count:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            self.run(progress=interrupt)

    def get_fault_command(self, function_name):
        directories = str(self.input_directory), str(self.output_directory)
        return [sys.executable, "-m", "tests.batch.fault_injection", function_name, *directories]

    def assert_equals_baseline(self):
        assert read_rows(self.output_directory) == read_rows(self.baseline_directory)
        actual, expected = read_files(self.output_directory), read_files(self.baseline_directory)
        assert actual["results.csv"] == expected["results.csv"]
        assert actual.keys() == expected.keys()


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


@pytest.fixture
def batch(tmp_path, save_image, enrolled_verifier):
    """Five documents, three claimed for "one" and two for "two", with the baseline written."""
    batch = BatchFixture(tmp_path, enrolled_verifier)
    for index, signer in enumerate(["one", "one", "one", "two", "two"]):
        save_image(
            batch.input_directory / f"{signer}/{index}.png", SyntheticWriter(1).sign(10 + index)
        )
    batch.write_baseline()
    return batch


def test_output_directory_is_locked_until_batch_is_killed(batch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(batch.get_fault_command("pause_batch"), **pipes) as process:
        try:
            assert process.stdout.readline() == b"paused\n"
            with pytest.raises(UsageError, match="Another batch"):
                batch.run()
        finally:
            process.kill()
    (work_directory,) = batch.output_directory.iterdir()
    assert work_directory.name == WORK_DIRECTORY_NAME
    private_paths = [work_directory, *work_directory.glob("journal*")]
    assert not any(path.stat().st_mode & 0o077 for path in private_paths)
    assert batch.run().resumed == 3
    batch.assert_equals_baseline()


def test_kill_during_replacement_does_not_mix_outputs(batch):
    batch.run(signer_from_folder=False)
    process = subprocess.run(batch.get_fault_command("kill_during_replacement"))
    assert process.returncode == -signal.SIGKILL
    existing_names = [name for name in OUTPUT_NAMES if (batch.output_directory / name).exists()]
    assert existing_names == ["results.parquet"]
    assert batch.run().resumed == 5
    batch.assert_equals_baseline()


def test_full_disk_stops_batch_without_losing_progress(batch):
    unshare = [require_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        skip_or_fail("cannot create a mount namespace")
    process = subprocess.run(
        [*unshare, *batch.get_fault_command("fill_disk")], stdout=subprocess.PIPE
    )
    journal_error, output_error, resumed_count = json.loads(process.stdout)
    assert "disk is full" in journal_error and "No space left" in output_error
    assert "again to resume" in journal_error and "again to resume" in output_error
    assert resumed_count == 5
    batch.assert_equals_baseline()


def test_s3_batch_on_ray_survives_actor_and_node_failure(batch, save_image):
    # With a copy, the stage after the copy search also runs on Ray.
    save_image(batch.input_directory / "one/copy.tif", SyntheticWriter(1).sign(10))
    batch.write_baseline()
    assert read_rows(batch.baseline_directory)[0]["copy_of"] == "one/copy.tif"
    environment = {"SIGRAY_HOME": os.environ["SIGRAY_HOME"]}
    process = run_isolated(batch.get_fault_command("kill_actor_and_node"), environment)
    assert process.returncode == 0, process.stderr
    outcome = json.loads(process.stdout.splitlines()[-1])  # Ray logs the killed node before it.
    assert (outcome["kill_count"], outcome["on_ray"]) == (2, True)
    assert "A node cannot access" in outcome["error"]
    batch.assert_equals_baseline()
    assert (process.contacted_addresses, process.listening_addresses) == ([], [])


@pytest.mark.parametrize("signal_number", [signal.SIGSEGV, signal.SIGSTOP], ids=["crash", "hang"])
def test_decoder_failure_affects_only_one_row(batch, monkeypatch, signal_number):
    verify_document = Pipeline.verify_document

    def signal_decoder_and_verify(pipeline, document, claims, **options):
        with monkeypatch.context() as patch:
            if document.name == "one/1.png":
                patch.setattr(decoder := document.reader.decoder, "_timeout_seconds", 0.3)
                decoder._process.send_signal(signal_number)
            return verify_document(pipeline, document, claims, **options)

    monkeypatch.setattr(Pipeline, "verify_document", signal_decoder_and_verify)
    batch.run()
    actual, expected = read_rows(batch.output_directory), read_rows(batch.baseline_directory)
    assert actual.pop(1)["message"].startswith("one/1.png crashed its decoder")
    assert actual == expected[:1] + expected[2:]


def test_changed_file_or_references_invalidate_journal_entry(batch):
    batch.interrupt_after(5)
    status = (changed_path := batch.input_directory / "one/0.png").stat()
    changed_path.write_bytes(bytes(status.st_size))
    os.utime(changed_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    batch.verifier.enroll("two", SyntheticWriter(2).sign(5))
    assert batch.run().resumed == 2
    batch.write_baseline()
    batch.assert_equals_baseline()


def test_changed_claim_invalidates_journal_entry(batch, tmp_path):
    batch.interrupt_after(2)
    (claims := tmp_path / "claims.csv").write_text("document,signer\n0,one\n1,two")
    assert batch.run(claims=claims, signer_from_folder=False).resumed == 1
    signers = [row["signer"] for row in read_rows(batch.output_directory)]
    assert signers == ["one", "two", None, None, None]


def test_changed_model_invalidates_journal(batch, tmp_path):
    batch.interrupt_after(2)
    model_directory = shutil.copytree(batch.verifier.model.directory, tmp_path / "model")
    manifest = json.loads((model_directory / "manifest.json").read_text())
    manifest["least_confidence"] += 0.01
    (model_directory / "manifest.json").write_text(json.dumps(manifest))
    assert batch.run(verifier=Verifier(model_directory)).resumed == 0


def test_changed_journal_format_invalidates_journal(batch, monkeypatch):
    batch.interrupt_after(2)
    monkeypatch.setattr(journal, "JOURNAL_FORMAT", journal.JOURNAL_FORMAT + 1)
    assert batch.run().resumed == 0


def test_unreadable_file_is_retried_on_resume(batch):
    (batch.input_directory / "one/00.png").write_text("not an image")
    batch.interrupt_after(3)
    assert batch.run().resumed == 2


def test_interrupted_batch_keeps_previous_output(batch):
    shutil.copytree(batch.baseline_directory, batch.output_directory)
    batch.interrupt_after(2)
    assert read_files(batch.baseline_directory).items() < read_files(batch.output_directory).items()


def test_journal_writable_by_other_users_is_discarded(batch):
    batch.interrupt_after(2)
    (batch.output_directory / WORK_DIRECTORY_NAME).chmod(0o777)
    assert batch.run().resumed == 0


def test_corrupt_journal_raises_with_remedy(verifier, tmp_path):
    (tmp_path / "a.png").touch()
    (work_directory := tmp_path / WORK_DIRECTORY_NAME).mkdir()
    (work_directory / "journal.db").write_text("not a database " * 100)
    with pytest.raises(StorageError, match="Delete that directory"):
        run_batch(tmp_path, tmp_path, verifier)
