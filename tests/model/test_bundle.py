import json
import pickle
import shutil

import numpy as np
import pytest

from sigray.errors import ModelError
from sigray.model import SHIPPED_MODEL_DIRECTORY, Model
from sigray.model.manifest import write_manifest
from sigray.verification.calibration import read_calibration


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "model")


def test_shipped_model_is_valid_and_under_30_mb(model):
    model.validate_files()
    assert sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.iterdir()) < 30_000_000


def test_graph_contains_no_source_file_paths(model):
    graph = model.read_file("cleaner.onnx")
    assert not any(b".py" + suffix in graph for suffix in (b'", line', b":"))


def test_validate_files_rejects_checksum_mismatch(model_directory):
    (model_directory / "scorer.onnx").write_bytes(b"other")
    with pytest.raises(ModelError, match=r"scorer\.onnx does not match the checksum"):
        Model(model_directory).validate_files()


def test_validate_files_rejects_invalid_graph(model_directory, model):
    (model_directory / "evidence.onnx").write_bytes(b"other")
    write_manifest(model_directory, model.manifest)
    with pytest.raises(ModelError, match=r"cannot load .*evidence\.onnx"):
        Model(model_directory).validate_files()


@pytest.mark.parametrize(
    ("manifest", "expected_message"),
    [({"format": 99}, "newer sigray"), ({"format": 1}, "damaged"), ([], "damaged")],
)
def test_model_rejects_invalid_manifest(model_directory, manifest, expected_message):
    (model_directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=expected_message):
        Model(model_directory)


def test_environment_variable_sets_default_model(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGRAY_MODEL", str(tmp_path))
    with pytest.raises(ModelError, match="not a model directory"):
        Model()


def test_unpickled_model_runs_without_its_directory_and_shares_sessions(model_directory):
    original = Model(model_directory)
    image = np.random.default_rng(0).random((128, 256), np.float32)
    expected_features, expected_calibration = (
        original.encode_image(image),
        read_calibration(original),
    )
    serialized = pickle.dumps(original)
    shutil.rmtree(model_directory)
    first, second = pickle.loads(serialized), pickle.loads(serialized)
    assert np.array_equal(first.encode_image(image), expected_features)
    assert read_calibration(first) == expected_calibration
    assert first._sessions is second._sessions
