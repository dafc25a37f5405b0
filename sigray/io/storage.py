"""File operations that work on both local paths and S3 URIs.

A failed S3 request raises StorageError, and a failed local operation raises OSError.
Do not call `exists`, `is_file`, `is_dir` or `download_to` on an S3 path: cloudpathlib treats every
failed HEAD request, including a 403 or a 503, as an absent object.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sigray.errors import StorageError, UsageError

if TYPE_CHECKING:
    from cloudpathlib import CloudPath

type StoragePath = Path | CloudPath


def parse_storage_path(location: str | os.PathLike[str] | StoragePath) -> StoragePath:
    """Convert a local path or an `s3://` URI to a path object. Other schemes raise UsageError."""
    text = str(location)
    if not text.startswith("s3://"):
        if "://" in text:
            raise UsageError(f"{text} is neither a path nor an s3:// URI.")
        return Path(text)
    from cloudpathlib import S3Path  # Imports boto3, which is slow to load.

    return S3Path(text.rstrip("/"))


@contextmanager
def translate_storage_errors(path: StoragePath | str) -> Iterator[None]:
    """Convert the S3 client's exceptions to a StorageError that names `path`."""
    if isinstance(path, Path):
        yield
        return
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError
    from cloudpathlib.exceptions import CloudPathException

    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError, CloudPathException) as error:
        raise StorageError(f"{path} cannot be reached: {error}") from error


@contextmanager
def open_local_copy(path: StoragePath) -> Iterator[Path]:
    """Yield `path` if it is local, and otherwise a temporary download of the file or directory."""
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="sigray-") as temp_directory:
        local_path = Path(temp_directory, path.name or "bucket")
        match get_s3_path_type(path):
            case "file":
                _download_file(path, local_path)
            case "directory":
                _download_directory(path, local_path)
            case None:
                raise StorageError(f"{path} does not exist.")
        yield local_path


def _download_file(path: Any, local_path: Path) -> None:
    local_path.parent.mkdir(parents=True, exist_ok=True)
    with translate_storage_errors(path):
        path.client.client.download_file(path.bucket, path.key, str(local_path))


def _download_directory(directory: StoragePath, local_directory: Path) -> None:
    local_directory.mkdir()
    prefix = f"{str(directory).rstrip('/')}/"
    for path in list_files(directory):
        local_path = local_directory / str(path).removeprefix(prefix)
        is_inside = local_path.resolve().is_relative_to(local_directory.resolve())
        if not (is_inside and str(path).startswith(prefix)):
            raise StorageError(f"A key in {directory} resolves to {path}, which is outside it.")
        _download_file(path, local_path)


def get_s3_path_type(path: Any) -> Literal["file", "directory"] | None:
    """Return the type of an S3 path, or None if S3 confirms that it does not exist.

    Raises:
        StorageError: A request failed with any status other than 404.
    """
    from botocore.exceptions import ClientError

    client, key = path.client.client, path.key.rstrip("/")

    def has_children() -> bool:
        response = client.list_objects_v2(Bucket=path.bucket, Prefix=key and f"{key}/", MaxKeys=1)
        return bool(response.get("Contents") or response.get("IsTruncated"))

    with translate_storage_errors(path):
        if not key:
            has_children()  # Raises if the bucket is missing or inaccessible.
            return "directory"
        try:
            client.head_object(Bucket=path.bucket, Key=key)
        except ClientError as error:
            # A policy that grants only `directory/*` responds with 403 for the key `directory`.
            if (status := get_http_status(error)) in (403, 404) and has_children():
                return "directory"
            if status == 404:
                return None
            raise
    return "file"


def get_http_status(error: Any) -> int:
    """Return the HTTP status code of a botocore `ClientError`."""
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def is_directory(path: StoragePath) -> bool:
    """Return whether `path` is a local directory, an S3 bucket or the prefix of an S3 object."""
    return path.is_dir() if isinstance(path, Path) else get_s3_path_type(path) == "directory"


def path_exists(path: StoragePath) -> bool:
    """Return whether `path` exists. Unlike `Path.exists`, this raises on an I/O error."""
    if not isinstance(path, Path):
        return get_s3_path_type(path) is not None
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def require_new_directory(directory: StoragePath) -> None:
    """Raise UsageError if `directory` exists."""
    if path_exists(directory):
        raise UsageError(f"{directory} already exists. Name a new directory.")


def copy_directory(source: Path, destination: StoragePath) -> None:
    """Copy the contents of `source` into `destination`, overwriting files of the same name."""
    if isinstance(destination, Path):
        shutil.copytree(source, destination, dirs_exist_ok=True)
        return
    with translate_storage_errors(destination):
        for path in filter(Path.is_file, source.rglob("*")):
            target = destination / path.relative_to(source).as_posix()
            target.upload_from(path, force_overwrite_to_cloud=True)


def read_bytes(path: StoragePath) -> bytes:
    """Return the content of a file, leaving no cached copy on disk."""
    with open_local_copy(path) as local_path:
        return local_path.read_bytes()


def write_atomically(path: StoragePath, content: bytes) -> None:
    """Create or replace a file, and its parent directories, so that no reader sees part of it."""
    is_local = isinstance(path, Path)
    if is_local:
        path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent if is_local else None) as temp_directory:
        (temp_path := Path(temp_directory, path.name)).write_bytes(content)
        if isinstance(path, Path):
            temp_path.replace(path)
        else:
            copy_directory(temp_path.parent, path.parent)


def remove_directory(directory: StoragePath) -> None:
    """Delete a directory recursively. Errors are ignored for a local directory."""
    if isinstance(directory, Path):
        shutil.rmtree(directory, ignore_errors=True)
    else:
        with translate_storage_errors(directory):
            directory.rmtree()


def list_files(directory: StoragePath) -> list[StoragePath]:
    """Return the sorted paths of all files under `directory`, with no S3 request per file."""
    with translate_storage_errors(directory):
        if isinstance(directory, Path):
            tree = os.walk(directory, onerror=_raise_listing_error)
            return [*sorted(Path(parent, name) for parent, _, names in tree for name in names)]
        return [*sorted(parent / name for parent, _, names in directory.walk() for name in names)]


def _raise_listing_error(error: OSError) -> None:
    """Raise `error`, unless the directory is missing, hidden or the volume's `lost+found`."""
    is_system_directory = Path(error.filename).name.startswith((".", "lost+found"))
    if not (is_system_directory or isinstance(error, FileNotFoundError | NotADirectoryError)):
        raise error
