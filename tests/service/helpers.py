"""Request payloads, response assertions and polling for the service tests."""

import hashlib
import io
import json
import shutil
import time
from contextlib import contextmanager
from functools import cache

from PIL import Image
from starlette.testclient import TestClient

from sigray.corpora.synthetic import SyntheticWriter
from sigray.model import SHIPPED_MODEL_DIRECTORY
from sigray.runtime.overrides import override_environment
from sigray.service.app import create_app
from sigray.service.config import ServiceOptions, resolve_config

API_KEY = "a-key-for-the-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {API_KEY}"}


def create_config(directory, **options):
    options = {"model": "shipped", "store": str(directory / "signers.db"), **options}
    with override_environment({"SIGRAY_API_KEY": API_KEY}):
        return resolve_config(ServiceOptions(folder=directory / "service", **options))


@contextmanager
def start_replica(config):
    """Run the application in this process, and yield an authenticated client."""
    with TestClient(create_app(config), headers=AUTH_HEADERS) as client:
        yield client


def write_modified_model(directory):
    """Copy the shipped model with a different encoder hash, which invalidates cached features."""
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, directory)
    graph = (directory / "encoder.onnx").read_bytes() + b"\x32\x01x"  # protobuf: doc_string = "x"
    (directory / "encoder.onnx").write_bytes(graph)
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["files"]["encoder.onnx"] = hashlib.sha256(graph).hexdigest()
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory


def encode_png(image):
    buffer = io.BytesIO()
    Image.fromarray(getattr(image, "pixels", image)).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


@cache
def make_signature_file(writer_seed, attempt):
    """Return the file name and PNG content of a cropped signature."""
    return f"{writer_seed}-{attempt}.png", encode_png(SyntheticWriter(writer_seed).sign(attempt))


def make_reference_fields(writer_seed, count=3):
    return [("references", make_signature_file(writer_seed, attempt)) for attempt in range(count)]


def get_json(response):
    assert response.is_success, response.text
    return response.json()


def get_error(response):
    """Return the status code and the reason of an error response."""
    assert set(response.json()) == {"reason", "message"}
    return response.status_code, response.json()["reason"]


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"Condition still false after {timeout_seconds} s."
        time.sleep(0.1)


def get_batch_status(client, batch_id):
    return get_json(client.get(f"/v1/batches/{batch_id}"))


def wait_for_batch(client, batch_id):
    """Return the final status of the batch."""
    wait_until(lambda: get_batch_status(client, batch_id)["state"] not in ("queued", "running"))
    return get_batch_status(client, batch_id)
