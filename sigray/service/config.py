"""The options of the service, and the resolved configuration that all of its replicas share."""

import hashlib
import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from sigray.errors import ClusterError, UsageError
from sigray.model import SHIPPED_MODEL_DIRECTORY
from sigray.runtime.config import DEFAULT_ERROR_RATE, get_data_directory, resolve_store_url
from sigray.store.database import Database
from sigray.store.location import parse_store_url
from sigray.store.references import Store
from sigray.verifier import Verifier

API_KEY_VARIABLE = "SIGRAY_API_KEY"
API_KEY_FILE_NAME = "api-key"
MIN_API_KEY_LENGTH = 16


class ServiceOptions(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    """The options of `sigray serve`. The field names are also the `args` of a Serve config."""

    model: str | None = None
    store: str | None = Field(None, repr=False)
    folder: Path | None = None
    """The service directory, which contains the API key, batches, model copies and logs."""
    false_accept: float = DEFAULT_ERROR_RATE
    false_reject: float = DEFAULT_ERROR_RATE

    @property
    def error_rates(self) -> dict[str, Any]:
        """The target error rates, as keyword arguments."""
        return {"false_accept": self.false_accept, "false_reject": self.false_reject}


class ServiceConfig(ServiceOptions, frozen=True):
    """Resolved options, which do not depend on a replica's environment or working directory."""

    model: str
    store: str = Field(repr=False)
    directory: Path
    """The absolute service directory: `folder`, or the default if that is None."""
    api_key_sha256: str = Field(repr=False)

    def create_verifier(self, store: Store | None = None) -> Verifier:
        """Return a verifier that uses `store` or, by default, opens the configured store itself."""
        return Verifier(self.model, store or self.store, **self.error_rates)

    def validate_cluster(self, node_count: int) -> None:
        """Raise `ClusterError` unless `node_count` nodes would share the store and the batches."""
        if node_count > 1 and parse_store_url(self.store).get_backend_name() == "sqlite":
            raise ClusterError(
                f"The cluster has {node_count} nodes, but an SQLite store is a file on one node, "
                "so the others would miss enrollments and removals. Export the signers and import "
                "them into a PostgreSQL store."
            )
        # Test a subdirectory, because a mount point exists even if nothing is mounted on it.
        is_mounted = (self.directory / "batches").is_dir()
        if not is_mounted or (node_count > 1 and self.folder is None):
            raise ClusterError(
                f"Every node needs access to the batches in {self.directory}. "
                "Set `folder` in the Serve config to a directory on shared storage."
            )


def resolve_config(options: ServiceOptions) -> ServiceConfig:
    """Validate the model, and create the service directory, the store and the API key if missing.

    Raises:
        SigrayError: The model, the store, the error rates or the API key cannot be used.
    """
    directory = (options.folder or get_data_directory() / "service").expanduser().absolute()
    directory.mkdir(0o700, parents=True, exist_ok=True)
    for name in ("uploads", "waiting", "batches", "models", "logs"):
        (directory / name).mkdir(0o700, exist_ok=True)
    url = parse_store_url(store := resolve_store_url(options.store))
    verifier = Verifier(options.model, store, **options.error_rates)
    verifier.model.validate_files()
    Database(store, create=True).close()
    api_key = _load_api_key(directory / API_KEY_FILE_NAME)
    return ServiceConfig(
        model=_pin_model(verifier, directory / "models"),
        store=str(url.database) if url.get_backend_name() == "sqlite" else store,
        folder=options.folder,
        directory=directory,
        api_key_sha256=hashlib.sha256(api_key.encode()).hexdigest(),
        **options.error_rates,
    )


def _pin_model(verifier: Verifier, models_directory: Path) -> str:
    """Return the location of a copy of the model, which later changes to an alias do not affect."""
    if verifier.model.directory == SHIPPED_MODEL_DIRECTORY:
        return "shipped"
    if not (pinned_directory := models_directory / verifier.model_id).exists():
        with tempfile.TemporaryDirectory(dir=models_directory) as staging_directory:
            staged_copy = Path(staging_directory, "model")
            shutil.copytree(verifier.model.directory, staged_copy).rename(pinned_directory)
    return str(pinned_directory)


def _load_api_key(path: Path) -> str:
    """Return the key in the environment or else in `path`, generating that file if necessary."""
    source, key = API_KEY_VARIABLE, os.environ.get(API_KEY_VARIABLE, "").strip()
    if not key:
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
            path.write_text(secrets.token_hex(32) + "\n")
        path.chmod(0o600)
        source, key = str(path), path.read_text(errors="replace").strip()
    if len(key) < MIN_API_KEY_LENGTH or not (key.isascii() and key.isprintable()):
        raise UsageError(
            f"The API key in {source} must be {MIN_API_KEY_LENGTH} or more printable ASCII "
            "characters. Remove it to have a key generated."
        )
    return key
