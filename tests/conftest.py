"""Fixtures shared by all tests."""

import os
import shutil
import uuid
from pathlib import Path

import pytest
from PIL import Image

from sigray import Verifier
from sigray.corpora.synthetic import SyntheticWriter
from sigray.model import Model
from sigray.runtime.config import resolve_store_url
from sigray.runtime.environment import disable_telemetry

disable_telemetry()

SLOWEST_DIRECTORIES = ("training", "tests", "batch", "cli", "service", "runtime", "io")


def pytest_collection_modifyitems(items):
    """Run the slowest directories first, so that parallel workers finish at about the same time."""
    ranks = {directory: rank for rank, directory in enumerate(SLOWEST_DIRECTORIES)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path_factory, monkeypatch):
    """Give each test an empty data directory and none of the user's configuration."""
    monkeypatch.setenv("SIGRAY_HOME", str(tmp_path_factory.mktemp("home")))
    for name in ("SIGRAY_MODEL", "SIGRAY_STORE", "RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def model():
    return Model("shipped")


@pytest.fixture
def verifier():
    return Verifier()


@pytest.fixture(scope="session")
def two_signer_store_path(tmp_path_factory):
    store_path = tmp_path_factory.mktemp("store") / "signers.db"
    verifier = Verifier("shipped", store_path)
    for signer, seed in (("one", 1), ("two", 2)):
        verifier.enroll(signer, [SyntheticWriter(seed).sign(attempt) for attempt in range(5)])
    verifier.store.close()
    return store_path


@pytest.fixture
def enrolled_verifier(verifier, two_signer_store_path):
    """A verifier whose store has the signers "one" and "two", with five references each."""
    shutil.copy(two_signer_store_path, resolve_store_url(None))
    return verifier


@pytest.fixture(scope="session")
def save_image():
    """A function that writes arrays or `AnnotatedPage`s to one image file and returns its path."""

    def write_pages(path, *pages):
        path.parent.mkdir(parents=True, exist_ok=True)
        images = [Image.fromarray(getattr(page, "pixels", page)) for page in pages]
        images[0].save(path, append_images=images[1:], dpi=(200, 200), compress_level=1)
        return path

    return write_pages


@pytest.fixture(scope="session")
def synthetic_corpus(tmp_path_factory, save_image):
    """The corpus "mine": four training, two validation and two test writers."""
    directory = tmp_path_factory.mktemp("corpus") / "mine"
    splits = ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
    for index in range(len(splits)):
        writer = SyntheticWriter(100 + index)
        for attempt in range(4):
            save_image(directory / f"w{index}/genuine/{attempt}.png", writer.sign(attempt))
        for attempt in range(2):
            save_image(directory / f"w{index}/forged/{attempt}.png", writer.forge(attempt))
    rows = (f"mine,w{index},{split}\n" for index, split in enumerate(splits))
    (directory / "writers.csv").write_text("corpus,writer,role\n" + "".join(rows))
    return directory


@pytest.fixture
def bucket_uri():
    """The `s3://` URI of a new, empty bucket."""
    from tests.object_store import run_object_store

    with run_object_store(f"test-{uuid.uuid4().hex}") as uri:
        yield uri


@pytest.fixture(scope="session")
def postgres_server():
    """A running PostgreSQL server, on which each test creates its own database."""
    from tests.postgres import run_postgres_server

    with run_postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def real_corpora_directory():
    if not (directory := os.environ.get("SIGRAY_CORPORA")):
        pytest.skip("SIGRAY_CORPORA is not set to a directory of real corpora")
    return Path(directory)
