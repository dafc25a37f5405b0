"""Configuration values, each resolved from an argument, an environment variable or a default."""

import os
from pathlib import Path

import platformdirs

DEFAULT_ERROR_RATE = 0.02
"""The default target for both the false accept rate and the false reject rate."""


def get_data_directory() -> Path:
    """Return SIGRAY_HOME or the platform's user data directory, without creating it."""
    if directory := os.environ.get("SIGRAY_HOME"):
        return Path(directory).expanduser()
    return platformdirs.user_data_path("sigray", appauthor=False)


def create_private_directory(name: str) -> Path:
    """Create the subdirectory `name` of the data directory with mode 0700, and return its path."""
    (directory := get_data_directory().absolute() / name).mkdir(0o700, parents=True, exist_ok=True)
    return directory


def resolve_store_url(url: str | None) -> str:
    """Return the database URL or SQLite path: `url`, else SIGRAY_STORE, else the default file."""
    return url or os.environ.get("SIGRAY_STORE") or str(get_data_directory() / "signers.db")


def resolve_model_location(location: str | os.PathLike[str] | None) -> str | None:
    """Return `location`, else SIGRAY_MODEL, else None, which selects the shipped model."""
    return os.fspath(location or "") or os.environ.get("SIGRAY_MODEL") or None


def resolve_storage_location(location: str | None) -> str | None:
    """Return the location of preprocessed training data and checkpoints.

    The result is `location`, else SIGRAY_STORAGE, else None, which selects the data directory.
    """
    return location or os.environ.get("SIGRAY_STORAGE") or None
