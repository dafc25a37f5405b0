import os

import pytest
from botocore.exceptions import EndpointConnectionError

from sigray.batch import run_batch
from sigray.batch.listing import list_documents
from sigray.corpora.synthetic import SyntheticWriter
from sigray.errors import StorageError, UsageError
from sigray.io.s3 import LOCK_FILE_NAME
from sigray.io.storage import copy_directory, parse_storage_path
from sigray.runtime.config import get_data_directory
from tests.batch.results import read_rows
from tests.batch.zipping import make_zip


@pytest.fixture
def bucket(bucket_uri):
    return parse_storage_path(bucket_uri)


def put_object(bucket, key, content):
    bucket.client.client.put_object(Bucket=bucket.bucket, Key=key, Body=content)


def list_names(directory):
    return sorted(str(path).removeprefix(f"{directory}/") for path in directory.iterdir())


def test_s3_batch_equals_local_batch(enrolled_verifier, bucket, tmp_path, save_image):
    local_input, local_output, s3_input = tmp_path / "in", tmp_path / "out", bucket / "in"
    png = save_image(local_input / "sub/署 名+#?.png", SyntheticWriter(1).sign(10)).read_bytes()
    (local_input / "a.ZIP").write_bytes(make_zip({"b.zip": make_zip({"c.png": png})}))
    (local_input / "broken.pdf").write_bytes(b"text")
    (local_input / "Thumbs.db").touch()
    (local_input / "claims.csv").write_text("document,signer\n署 名+#?,one\nc.png,two\n")
    copy_directory(local_input, s3_input)
    put_object(bucket, "in/empty/", b"")
    put_object(bucket, "in-other/a.png", png)
    expected = run_batch(local_input, local_output, enrolled_verifier, local_input / "claims.csv")
    for _ in range(2):
        claims = f"{s3_input}/claims.csv"
        assert run_batch(f"{s3_input}/", f"{s3_input}/out", enrolled_verifier, claims) == expected
        assert read_rows(s3_input / "out") == read_rows(local_output)
        assert list_names(s3_input / "out") == list_names(local_output)
        assert not (s3_input / "out/report-files/stale.jpg").exists()
        put_object(bucket, "in/out/report-files/stale.jpg", b"")
    assert (expected.documents, expected.skipped) == (3, 1)
    assert not list((get_data_directory() / "batches").iterdir())


def test_listing_makes_one_request_and_downloads_only_zip_index(bucket):
    for key in ("in/a", "in/b/c.pdf", "in//d.pdf", "in/../e.pdf"):
        put_object(bucket, key, b"content")
    put_object(bucket, "a.zip", make_zip({"x": os.urandom(2**21)}))
    content_ranges = []
    bucket.client.client.meta.events.register(
        "after-call", lambda parsed, **_: content_ranges.append(parsed.get("ContentRange"))
    )
    names = [entry.name for entry in list_documents(bucket / "in").documents]
    assert (names, content_ranges) == (["../e.pdf", "/d.pdf", "a", "b/c.pdf"], [None])
    assert [entry.name for entry in list_documents(bucket / "a.zip").documents] == ["a.zip/x"]
    byte_ranges = [
        header.split()[1].split("/")[0].split("-") for header in content_ranges if header
    ]
    assert 0 < sum(int(end) - int(start) for start, end in byte_ranges) < 2**19


def test_outage_stops_batch_and_deleted_object_gives_error_row(
    verifier, bucket, tmp_path, save_image
):
    png = save_image(tmp_path / "a.png", SyntheticWriter(1).sign(0)).read_bytes()
    for key in "abc":
        put_object(bucket, key, png)
    events, output_directory = bucket.client.client.meta.events, tmp_path / "out"

    def raise_connection_error(**_):
        raise EndpointConnectionError(endpoint_url=str(bucket))

    def start_outage(completed, total):
        if completed == 1:
            events.register("before-call", raise_connection_error)

    with pytest.raises(StorageError, match="cannot be reached"):
        run_batch(bucket, output_directory, verifier, progress=start_outage)
    events.unregister("before-call", raise_connection_error)
    summary = run_batch(
        bucket, output_directory, verifier, progress=lambda *_: (bucket / "c").unlink()
    )
    assert summary.resumed == 1
    assert [row["reason"] for row in read_rows(output_directory)] == ["no_claim"] * 2 + ["missing"]


@pytest.mark.parametrize(
    ("key", "message"), [("report.html", "may not have written"), (LOCK_FILE_NAME, "Another batch")]
)
def test_output_bucket_in_use_is_rejected_before_processing(
    verifier, bucket, tmp_path, key, message
):
    (tmp_path / "a.png").touch()
    put_object(bucket, key, b"unrelated")
    with pytest.raises(UsageError, match=message):
        run_batch(
            tmp_path, bucket, verifier, progress=lambda *_: pytest.fail("Processing started.")
        )
    assert (list_names(bucket), (bucket / key).read_bytes()) == ([key], b"unrelated")
