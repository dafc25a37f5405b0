"""A failed S3 request raises StorageError with its cause, and never reads as an absent file."""

import os
import pickle
from itertools import count

import pytest
from cloudpathlib import S3Client
from pyarrow import fs

from sigray.batch.listing import list_documents
from sigray.batch.output import contains_results
from sigray.corpora.cache import _read_if_exists
from sigray.corpora.samples import discover_samples
from sigray.corpora.splits import Split
from sigray.errors import StorageError, UnreadableError
from sigray.io import s3, storage
from sigray.io.arrow_filesystem import resolve_arrow_filesystem
from sigray.io.tables import read_table
from tests.batch.zipping import make_zip
from tests.object_store import inject_errors, run_object_store

OBJECTS = {
    "data/writers.csv": b"corpus,writer,role\nmine,w1,test\n",
    "data/mine/w1/genuine/1.png": b"image",
    "zips/a.zip": make_zip({"a.png": b"image"}),
    "results/results.parquet": b"PAR1 invalid content PAR1",
    "traversal/../../a": b"",
}


@pytest.fixture(scope="module")
def bucket():
    with run_object_store("errors") as uri:
        bucket = storage.parse_storage_path(uri)
        for key, content in OBJECTS.items():
            bucket.client.client.put_object(Bucket=bucket.bucket, Key=key, Body=content)
        yield bucket


def download_directory(directory):
    with storage.open_local_copy(directory) as local_path:
        return sorted(path.name for path in local_path.rglob("*"))


def download_checkpoint(directory, destination):
    filesystem, path = resolve_arrow_filesystem(directory)
    fs.copy_files(path, str(destination), source_filesystem=filesystem)
    return sorted(path.name for path in destination.rglob("*"))


OPERATIONS = {
    "existing_file": lambda bucket, _: storage.path_exists(bucket / "data/writers.csv"),
    "missing_file": lambda bucket, _: storage.path_exists(bucket / "missing"),
    "bucket": lambda bucket, _: storage.path_exists(bucket),
    "is_directory": lambda bucket, _: storage.is_directory(bucket / "data"),
    "list_files": lambda bucket, _: storage.list_files(bucket / "data"),
    "directory_download": lambda bucket, _: download_directory(bucket / "data"),
    "table": lambda bucket, _: read_table(bucket / "data/writers.csv", ["role"]),
    "corpus": lambda bucket, _: discover_samples([bucket / "data/mine"]),
    "corpus_image": lambda bucket, _: _read_if_exists(bucket / "data/mine/w1/genuine/1.png"),
    "zip_listing": lambda bucket, _: list_documents(bucket / "zips"),
    "document": lambda bucket, tmp_path: s3.download_object(bucket, "zips/a.zip", tmp_path / "a"),
    "earlier_results": lambda bucket, _: contains_results(bucket / "results"),
    "checkpoint": lambda bucket, tmp_path: download_checkpoint(bucket / "zips", tmp_path),
}


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_failure_of_any_request_raises_with_its_status(bucket, tmp_path, operation, status):
    requests = []
    with inject_errors(status, requests.append):
        operation(bucket, tmp_path)
    assert requests
    for failing_index, request in enumerate(requests):
        is_directory = request.path.endswith(("/data", "/mine", "/zips"))
        if status == 403 and request.method == "HEAD" and is_directory:
            continue  # See test_directory_is_readable_with_access_to_its_prefix_only.
        is_failing = (index == failing_index for index in count())
        with (
            inject_errors(status, lambda _, is_failing=is_failing: next(is_failing)),
            pytest.raises(StorageError, match=f"s3://errors.*{status}"),
        ):
            operation(bucket, tmp_path)


def test_denied_split_table_does_not_reassign_test_writers(bucket):
    (sample,), _ = discover_samples([bucket / "data/mine"])
    assert sample.split is Split.TEST
    with (
        inject_errors(403, lambda request: request.path.endswith("data/writers.csv")),
        pytest.raises(StorageError, match=r"data/writers\.csv.*403"),
    ):
        discover_samples([bucket / "data/mine"])


def test_directory_is_readable_with_access_to_its_prefix_only(bucket):
    with inject_errors(403, lambda request: request.path == "/errors/zips"):
        assert download_directory(bucket / "zips") == ["a.zip"]


def test_archived_object_is_an_error_of_one_document(bucket, tmp_path):
    with (
        inject_errors(403, lambda request: request.method == "GET", "InvalidObjectState"),
        pytest.raises(UnreadableError, match="InvalidObjectState"),
    ):
        s3.download_object(bucket, "zips/a.zip", tmp_path / "a")


def test_download_rejects_missing_path_and_key_outside_directory(bucket):
    with pytest.raises(StorageError, match="missing does not exist"):
        storage.read_bytes(bucket / "missing")
    with pytest.raises(StorageError, match="outside"):
        download_directory(bucket / "traversal")


def test_checkpoints_use_endpoint_from_config_file(bucket, tmp_path, monkeypatch):
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = {endpoint}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(S3Client, "_default_client", None)
    directory = storage.parse_storage_path(f"{bucket}/essai é/checkpoint")
    assert directory.client.client.meta.endpoint_url == endpoint  # Before any request is sent.
    filesystem, path = pickle.loads(pickle.dumps(resolve_arrow_filesystem(directory)))

    def upload_state():
        with filesystem.open_output_stream(f"{path}/rank/state.pt") as stream:
            stream.write(b"weights")

    with (
        inject_errors(403, lambda request: request.method == "PUT"),
        pytest.raises(StorageError, match="403"),
    ):
        upload_state()
    upload_state()
    download_checkpoint(directory, tmp_path / "copy")
    assert (tmp_path / "copy/rank/state.pt").read_bytes() == b"weights"
    filesystem.delete_dir(path)
    assert filesystem.get_file_info(path).type == fs.FileType.NotFound
