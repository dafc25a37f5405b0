"""Saving of uploaded files in temporary directories under the service directory."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from starlette.datastructures import UploadFile

from sigray.errors import UsageError

MAX_FILE_NAME_BYTES = 255
STALE_AFTER_SECONDS = 3600


def save_upload(upload: UploadFile, directory: Path) -> Path:
    """Save `upload` under its base name, which results and claims refer to, and return its path.

    Raises:
        UsageError: The name is not a valid file name, or already exists in `directory`.
    """
    name = (upload.filename or "").replace("\\", "/").rpartition("/")[2]
    name = "".join("?" if character < " " else character for character in name) or "upload"
    if name in (".", "..") or len(name.encode()) > MAX_FILE_NAME_BYTES:
        raise UsageError(f"{name!r} is not a valid file name. Rename the file.")
    if (path := directory / name).exists():
        raise UsageError(f"Two files are named {name}. To keep their directories, send a ZIP file.")
    directory.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file, 2**20)
    return path


@contextmanager
def create_upload_directory(service_directory: Path) -> Iterator[Path]:
    """Yield a new directory for the uploads of one request, and delete it afterward."""
    with tempfile.TemporaryDirectory(dir=service_directory / "uploads") as directory:
        yield Path(directory)


def delete_stale_uploads(service_directory: Path) -> None:
    """Delete upload directories older than `STALE_AFTER_SECONDS`, which killed replicas leave."""
    for directory in (service_directory / "uploads").iterdir():
        with suppress(FileNotFoundError):
            if time.time() - directory.stat().st_mtime > STALE_AFTER_SECONDS:
                shutil.rmtree(directory)
