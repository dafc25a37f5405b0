import io
import os
import random
import zipfile
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from starlette.datastructures import UploadFile

from sigray.batch.report import IMAGE_DIRECTORY_NAME
from sigray.errors import StorageError, StoreError
from sigray.service import job_process, jobs, uploads
from sigray.service.job_process import run_job
from sigray.store.database import Database
from tests.processes import find_descendants
from tests.service.helpers import (
    create_config,
    get_batch_status,
    get_error,
    get_json,
    make_signature_file,
    start_replica,
    wait_for_batch,
    wait_until,
)


def make_zip_file(contents_by_name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return "scans.zip", buffer.getvalue()


DOCUMENT = make_signature_file(1, 10)
ARCHIVE_FIELD = {"documents": make_zip_file({f"{index}.png": DOCUMENT[1] for index in range(5)})}


@contextmanager
def lock_store(config):
    """Hold the write lock, so that no batch can write its audit entries and finish."""
    with closing(Database(config.store)) as database, database.begin_transaction():
        yield


def submit_job(config, file, claims=None, **options):
    """Queue a job for one (name, content) file directly, without an HTTP request."""
    documents = [UploadFile(io.BytesIO(file[1]), filename=file[0])]
    claims_upload = claims and UploadFile(io.BytesIO(claims), filename="claims.csv")
    status = jobs.submit_job(config.directory, documents, claims_upload, jobs.JobOptions(**options))
    return jobs.BatchJob(config.directory, status.id)


def list_image_names(job):
    return {path.stem for path in (job.results_directory / IMAGE_DIRECTORY_NAME).glob("*.jpg")}


def count_row_keys(image_names):
    return len({name.partition("-")[0] for name in image_names})


@pytest.fixture
def offline_config(tmp_path):
    """The config of a service with two signers and no replica. Tests call `run_job` directly."""
    config = create_config(tmp_path)
    for signer, writer_seed in (("ada", 1), ("bob", 2)):
        references = [make_signature_file(writer_seed, attempt)[1] for attempt in range(2)]
        config.create_verifier().enroll(signer, references)
    return config


@pytest.fixture
def impostor_job(offline_config):
    """A job with an impostor's signature for each signer, so that both rows get report images."""
    documents = {
        "ada/1.png": make_signature_file(4, 0)[1],
        "bob/2.png": make_signature_file(4, 1)[1],
    }
    return submit_job(offline_config, make_zip_file(documents), signer_from_folder=True)


def test_batch_resumes_on_another_replica(tmp_path):
    config = create_config(tmp_path)
    with lock_store(config), start_replica(config) as first:
        batch_id = get_json(first.post("/v1/batches", files=ARCHIVE_FIELD))["id"]
        wait_until(lambda: get_batch_status(first, batch_id)["total"])
    assert jobs.BatchJob(config.directory, batch_id).get_status().state == "running"
    batch_url = f"/v1/batches/{batch_id}"
    with start_replica(config) as second, start_replica(config) as third:
        status = wait_for_batch(second, batch_id)
        assert (status["state"], status["done"], status["total"]) == ("done", 5, 5)
        assert status["verdicts"]["signed"] == 5
        assert get_json(third.get("/v1/batches")) == [status]
        assert len(get_json(third.get(f"{batch_url}/results"))) == 5
        assert len(third.get(f"{batch_url}/results?format=csv").text.splitlines()) == 6
        assert third.get(f"{batch_url}/results?format=parquet").content[:4] == b"PAR1"
        audit_entries = get_json(third.get("/v1/audit"))
        assert [entry["details"]["batch"] for entry in audit_entries] == [batch_id] * 5
        assert get_json(third.post(f"{batch_url}/cancel")) == status
        assert list((config.directory / "waiting").iterdir()) == []
        assert third.delete(batch_url).status_code == 204
        assert get_error(second.get(batch_url)) == (404, "not_found")
    assert [path for path in config.directory.rglob("*") if path.is_file()] == []


def test_running_batch_has_the_lowest_priority_and_can_be_canceled(client, config):
    with lock_store(config):
        batch_id = get_json(client.post("/v1/batches", files=ARCHIVE_FIELD))["id"]
        wait_until(lambda: get_batch_status(client, batch_id)["total"])
        process, *_ = find_descendants(batch_id)  # A fork briefly has the same command line.
        assert process.nice() == 19
        assert get_error(client.get(f"/v1/batches/{batch_id}/report")) == (409, "not_ready")
        assert get_json(client.post(f"/v1/batches/{batch_id}/cancel"))["state"] == "cancelled"
    assert not process.is_running()
    remaining_names = {path.name for path in config.directory.glob(f"*/{batch_id}/*")}
    assert remaining_names == {"cancel", "lock", "status.json"}


def test_removing_a_signer_deletes_only_their_report_images(offline_config, impostor_job):
    run_job(offline_config, impostor_job)
    store = offline_config.create_verifier().store
    ada_ids, bob_ids = store.get_reference_ids("ada"), store.get_reference_ids("bob")
    original_names = list_image_names(impostor_job)
    assert ada_ids | bob_ids < original_names
    assert count_row_keys(original_names - ada_ids - bob_ids) == 2
    with start_replica(offline_config) as client:
        get_json(client.delete(f"/v1/signers/ada/references/{min(ada_ids)}"))
        assert list_image_names(impostor_job) == original_names - {min(ada_ids)}
        get_json(client.delete("/v1/signers/ada"))
        remaining_names = list_image_names(impostor_job)
        assert bob_ids < remaining_names and not ada_ids & remaining_names
        assert count_row_keys(remaining_names - bob_ids) == 1
        store.remove_references("bob")  # Bypasses the service, as the CLI does.
        response = client.get(f"/v1/batches/{impostor_job.id}/report")
    report = zipfile.ZipFile(io.BytesIO(response.content))
    assert sorted(report.namelist()) == ["report.html", "results.csv", "results.parquet"]


def test_report_has_no_images_of_signers_removed_during_the_batch(
    offline_config, impostor_job, monkeypatch
):
    store, update_status = offline_config.create_verifier().store, impostor_job.update_status

    def remove_signers_and_update_status(**changes):
        if changes.get("done") == 2:
            store.remove_references("ada")
            store.remove_references("bob")
        update_status(**changes)

    monkeypatch.setattr(impostor_job, "update_status", remove_signers_and_update_status)
    run_job(offline_config, impostor_job)
    assert impostor_job.get_status().verdicts["error"] == 0
    assert store.list_signers() == []
    assert list_image_names(impostor_job) == set()


def test_invalid_claims_fail_the_batch(offline_config):
    job = submit_job(offline_config, DOCUMENT, b"file,who\n1-10.png,ada\n")
    run_job(offline_config, job)
    status = job.get_status()
    assert status.state == "failed" and not job.input_directory.exists()
    assert status.message.startswith("claims.csv needs a header row")
    assert status.message.endswith("set the fields document_column and signer_column.")
    assert "--" not in status.message


def test_store_outage_requeues_the_batch(offline_config, monkeypatch):
    def raise_store_error(*_, **__):
        raise StoreError("The store is down.")

    columns = {"document_column": "file", "signer_columns": ["who"]}
    job = submit_job(offline_config, DOCUMENT, b"file,who\n1-10.png,ada\n", **columns)
    with monkeypatch.context() as patch:
        patch.setattr(job_process, "run_batch", raise_store_error)
        run_job(offline_config, job)
    assert (job.get_status().state, job.get_status().message) == ("queued", "The store is down.")
    run_job(offline_config, job)
    assert (job.get_status().state, job.get_status().message) == ("done", None)


def test_results_and_messages_omit_server_paths(offline_config, monkeypatch):
    job = submit_job(offline_config, DOCUMENT, b"document,signer\nmissing.png,ada\n")
    run_job(offline_config, job)
    table = (job.results_directory / "results.csv").read_text()
    report = (job.results_directory / "report.html").read_text()
    assert "missing.png is claimed" in table
    assert str(offline_config.directory) not in table + report

    def raise_storage_error(input_path, output_directory, *_, **__):
        raise StorageError(f"{output_directory}/journal cannot be written to.")

    monkeypatch.setattr(job_process, "run_batch", raise_storage_error)
    run_job(offline_config, job := submit_job(offline_config, DOCUMENT))
    assert job.get_status().message == "journal cannot be written to."


def test_postgresql_audit_log_accepts_any_claimed_name(postgres_server, tmp_path):
    config = create_config(tmp_path, store=postgres_server.create_database())
    long_name = random.Random(0).randbytes(3000).hex()
    claims = pa.table({"document": ["1-10.png"] * 2, "signer": ["a\0b", long_name]})
    pq.write_table(claims, buffer := io.BytesIO())
    run_job(config, job := submit_job(config, DOCUMENT, buffer.getvalue()))
    assert (job.get_status().message, job.get_status().verdicts["error"]) == (None, 2)


def test_batch_fails_after_repeated_process_crashes(client, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    batch_id = get_json(client.post("/v1/batches", files={"documents": DOCUMENT}))["id"]
    message = wait_for_batch(client, batch_id)["message"]
    assert message == "The batch process died 3 times, last with status 1."


def test_invalid_file_names_and_a_full_queue_are_rejected(client, config, monkeypatch):
    original_batches = get_json(client.get("/v1/batches"))
    for names in (["a/x.png", "../x.png"], [".."], ["é" * 200]):
        files = [("documents", (name, b"x")) for name in names]
        assert get_error(client.post("/v1/batches", files=files)) == (400, "bad_request")
    monkeypatch.setattr(jobs, "MAX_PENDING_JOBS", 0)
    response = client.post("/v1/batches", files=ARCHIVE_FIELD)
    assert (*get_error(response), response.headers["Retry-After"]) == (429, "busy", "1")
    assert get_json(client.get("/v1/batches")) == original_batches
    assert list((config.directory / "uploads").iterdir()) == []


def test_only_stale_uploads_are_deleted(tmp_path):
    for name in ("old", "new"):
        (tmp_path / "uploads" / name).mkdir(parents=True)
    os.utime(tmp_path / "uploads/old", (0, 0))
    uploads.delete_stale_uploads(tmp_path)
    assert [path.name for path in (tmp_path / "uploads").iterdir()] == ["new"]
