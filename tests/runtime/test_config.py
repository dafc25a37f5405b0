from pathlib import Path

import pytest

from sigray.runtime.config import get_data_directory, resolve_model_location, resolve_store_url


@pytest.fixture(autouse=True)
def clear_variables(monkeypatch):
    for name in ("SIGRAY_HOME", "SIGRAY_STORE", "SIGRAY_MODEL"):
        monkeypatch.setenv(name, "")


def test_empty_variables_are_treated_as_unset():
    assert get_data_directory().is_absolute()
    assert get_data_directory().name == "sigray"
    assert resolve_store_url(None) == str(get_data_directory() / "signers.db")
    assert resolve_model_location(None) is None


def test_data_directory_is_not_created(monkeypatch, tmp_path):
    monkeypatch.setenv("SIGRAY_HOME", str(tmp_path / "new"))
    assert resolve_store_url(None) == str(tmp_path / "new" / "signers.db")
    assert not get_data_directory().exists()


def test_argument_overrides_the_variable(monkeypatch):
    monkeypatch.setenv("SIGRAY_STORE", "sqlite:///variable.db")
    monkeypatch.setenv("SIGRAY_MODEL", "models:/strokes@live")
    assert resolve_store_url(None) == "sqlite:///variable.db"
    assert resolve_store_url("argument.db") == "argument.db"
    assert resolve_model_location(None) == "models:/strokes@live"
    assert resolve_model_location(Path("argument")) == "argument"
