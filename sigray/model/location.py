"""Resolution of a model location to a local directory."""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from sigray.io.storage import open_local_copy, parse_storage_path
from sigray.model.manifest import read_manifest
from sigray.runtime import tracking
from sigray.runtime.config import create_private_directory

SHIPPED_MODEL_DIRECTORY = Path(__file__).parent / "shipped"


def resolve_model_directory(location: str | None) -> Path:
    """Return the local directory of a model, downloading it if it is remote.

    Args:
        location: A directory, an `s3://` URI, an MLflow URI, or "shipped" or None for the shipped
            model. A download is cached in the data directory under the hash of its manifest.
    """
    if location is None or location == "shipped":
        return SHIPPED_MODEL_DIRECTORY
    is_mlflow_uri = location.startswith(("models:/", "runs:/"))
    if not is_mlflow_uri and isinstance(path := parse_storage_path(location), Path):
        return path.absolute()
    cache_directory = create_private_directory("models")
    with tempfile.TemporaryDirectory(dir=cache_directory) as staging_directory:
        download_directory = Path(staging_directory, "model")
        if is_mlflow_uri:
            download_directory = tracking.download_model(location, download_directory)
        else:
            with open_local_copy(parse_storage_path(location)) as local_copy:
                shutil.copytree(local_copy, download_directory)
        digest = hashlib.sha256(read_manifest(download_directory).model_dump_json().encode())
        model_directory = cache_directory / digest.hexdigest()[:16]
        with suppress(OSError):  # The model is already cached.
            download_directory.rename(model_directory)
    return model_directory
