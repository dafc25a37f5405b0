import json
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import StorageError
from sigray.io.arrow_filesystem import resolve_arrow_filesystem
from sigray.io.storage import parse_storage_path
from tests.isolation import run_isolated
from tests.object_store import inject_errors

DOCUMENT_NAMES = [f"{attempt}.png" for attempt in range(1, 5)]


def run_script(module_name, directory, root_path):
    """Run a script in isolation, check that it used only loopback, and return its report."""
    command = [sys.executable, "-m", f"tests.training.{module_name}", str(directory)]
    result = run_isolated(command, {"PYTHONPATH": str(root_path)}, timeout=900)
    print(result.stderr)
    assert result.returncode == 0
    assert (result.contacted_addresses, result.listening_addresses) == ([], [])
    return json.loads(result.stdout)


def test_two_workers_average_to_one_workers_gradient(tmp_path, pytestconfig):
    report = run_script("local_job", tmp_path, pytestconfig.rootpath)
    assert report["two_worker_error"] < 2e-2  # bfloat16 rounding alone causes about 4e-3.
    assert report["half_batch_error"] > 0.1
    assert report["are_triplets_equal"]


def test_two_node_job_recovers_from_killed_worker_and_produces_usable_model(
    synthetic_corpus, tmp_path, save_image, pytestconfig
):
    shutil.copytree(synthetic_corpus, tmp_path / "mine")
    Verifier(store=tmp_path / "signers.db").enroll("one", SyntheticWriter(1).sign(0))
    for attempt, name in enumerate(DOCUMENT_NAMES, 1):
        save_image(tmp_path / "archive" / name, SyntheticWriter(1).sign(attempt))
    claims = "".join(f"{name},one\n" for name in DOCUMENT_NAMES)
    (tmp_path / "archive/claims.csv").write_text(f"document,signer\n{claims}")

    report = run_script("cluster_job", tmp_path, pytestconfig.rootpath)
    steps = report["checkpoint_steps"]
    # No checkpoint is reported twice, so training resumed from the latest one.
    assert steps == sorted(set(steps))
    assert (report["node_count"], steps[0], steps[-1]) == (2, 2, 6)
    verifier = Verifier(tmp_path / "model", tmp_path / "signers.db")
    assert verifier.model.manifest.recipes["strokes"].settings["workers"] == 2
    rows = pq.read_table(tmp_path / "results/results.parquet").to_pylist()
    expected = [verifier.verify("one", tmp_path / "archive" / name) for name in DOCUMENT_NAMES]
    assert [(row["document"], row["model"], row["forgery_probability"]) for row in rows] == [
        (name, verifier.model_id, pytest.approx(result.forgery_probability, abs=1e-4))
        for name, result in zip(DOCUMENT_NAMES, expected, strict=True)
    ]


def test_failed_checkpoint_upload_raises_storage_error(bucket_uri, tmp_path):
    from ray.train import Checkpoint

    from sigray.training.ray_trainer import _upload_checkpoint

    (tmp_path / "state.pt").write_bytes(b"weights")
    with (
        inject_errors(403, lambda request: request.method == "PUT"),
        pytest.raises(StorageError, match="403"),
    ):
        _upload_checkpoint(parse_storage_path(bucket_uri), Checkpoint.from_directory(tmp_path), "a")


def test_uploaded_checkpoint_is_readable_in_ray_trains_storage(bucket_uri, tmp_path):
    from ray.train import Checkpoint, RunConfig

    from sigray.training.ray_trainer import _upload_checkpoint

    (tmp_path / "state.pt").write_bytes(b"weights")
    root = parse_storage_path(f"{bucket_uri}/essai é")
    filesystem, path = resolve_arrow_filesystem(root)
    context = RunConfig("stage", storage_path=path, storage_filesystem=filesystem).storage_context
    checkpoint = _upload_checkpoint(root / "stage", Checkpoint.from_directory(tmp_path), "a")
    # Ray Train deletes and restores a checkpoint only if both of these hold.
    assert not checkpoint.filesystem != context.storage_filesystem  # noqa: SIM202 (Ray uses !=)
    assert checkpoint.path == f"{context.experiment_fs_path}/a"
    with checkpoint.as_directory() as directory:
        assert Path(directory, "state.pt").read_bytes() == b"weights"
