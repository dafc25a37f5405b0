"""S3 operations that need boto3 directly. Each takes an S3 `directory` and names relative to it.

cloudpathlib's listings omit sizes, its paths cannot represent keys that contain `//` or `..`, and
it cannot read a byte range.
"""

import errno
import io
import mimetypes
import os
import platform
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sigray.errors import MissingFileError, UnreadableError, UsageError
from sigray.io.file_entry import WORK_FILE_PREFIX, FileEntry
from sigray.io.storage import StoragePath, get_http_status, translate_storage_errors

LOCK_FILE_NAME = f"{WORK_FILE_PREFIX}lock"
MAX_CONCURRENT_UPLOADS = 8


def list_objects(directory: StoragePath, prefix: str = "") -> Iterator[FileEntry]:
    """Yield the objects under `directory` whose names start with `prefix`, 1,000 per request."""
    with _prepare_request(directory, "") as (client, location):
        paginator = client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=location["Bucket"], Prefix=location["Key"] + prefix):
            for item in page.get("Contents", ()):
                name = item["Key"].removeprefix(location["Key"])
                if name and not name.endswith("/"):  # Skip the S3 console's directory markers.
                    yield FileEntry(name, name, item["Size"], f"{item['Size']} {item['ETag']}")


def download_object(directory: StoragePath, name: str, target: Path) -> None:
    """Download an object to `target`. See `_prepare_read_request` for the errors."""
    with _prepare_read_request(directory, name) as (client, location):
        client.download_file(**location, Filename=str(target))


def upload_files(directory: StoragePath, files: Mapping[str, Path]) -> None:
    """Upload local files concurrently. `files` maps each object name to its local path."""

    def upload_file(name: str) -> None:
        content_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        with _prepare_request(directory, name) as (client, location):
            client.upload_file(
                str(files[name]), **location, ExtraArgs={"ContentType": content_type}
            )

    with ThreadPoolExecutor(MAX_CONCURRENT_UPLOADS) as executor:
        list(executor.map(upload_file, files, buffersize=1000))


def delete_object(directory: StoragePath, name: str) -> None:
    """Delete an object if it exists."""
    with _prepare_request(directory, name) as (client, location):
        client.delete_object(**location)


@contextmanager
def lock_directory(directory: StoragePath, work_directory: Path) -> Iterator[None]:
    """Hold a lock object in `directory`, to exclude batches on other machines.

    The owner is identified by host name and `work_directory`, so a restarted batch reacquires its
    own stale lock.

    Raises:
        UsageError: If another owner holds the lock.
    """
    from botocore.exceptions import ClientError

    owner = os.fsencode(f"{platform.node()}:{work_directory}")
    with _prepare_request(directory, LOCK_FILE_NAME) as (client, location):
        try:
            client.put_object(**location, Body=owner, IfNoneMatch="*")
        except ClientError as error:
            if get_http_status(error) not in (409, 412):
                raise
            if (current_owner := client.get_object(**location)["Body"].read()) != owner:
                raise UsageError(
                    f"Another batch ({os.fsdecode(current_owner)}) is writing to {directory}. "
                    f"Wait for it to finish or, if it crashed, delete {directory / LOCK_FILE_NAME}."
                ) from error
    try:
        yield
    finally:
        delete_object(directory, LOCK_FILE_NAME)


class S3RangeReader(io.RawIOBase):
    """A seekable stream over an S3 object that makes one range request per read."""

    def __init__(self, directory: StoragePath, name: str) -> None:
        self._directory, self._name, self._position = directory, name, 0
        with _prepare_read_request(directory, name) as (client, location):
            self._size: int = client.head_object(**location)["ContentLength"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := (0, self._position, self._size)[whence] + offset) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._position + len(buffer), self._size)
        if start >= end:
            return 0
        with _prepare_read_request(self._directory, self._name) as (client, location):
            content = client.get_object(**location, Range=f"bytes={start}-{end - 1}")["Body"].read()
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


@contextmanager
def _prepare_request(directory: Any, name: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Yield the boto3 client, and the Bucket and Key arguments for `name` in `directory`."""
    key = f"{directory.key}/{name}" if directory.key else name
    with translate_storage_errors(f"s3://{directory.bucket}/{key}".rstrip("/")):
        yield directory.client.client, {"Bucket": directory.bucket, "Key": key}


@contextmanager
def _prepare_read_request(directory: Any, name: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Like `_prepare_request`, but distinguishes errors of one document from those of the batch.

    Raises:
        MissingFileError: The response status is 404.
        UnreadableError: The object is in an archival storage class.
        StorageError: Any other failure. A 403 can mean that the credentials are no longer valid.
    """
    from botocore.exceptions import ClientError

    with _prepare_request(directory, name) as request:
        try:
            yield request
        except ClientError as error:
            if get_http_status(error) == 404:
                raise MissingFileError(f"{name} is not in {directory}.") from error
            if error.response["Error"].get("Code") == "InvalidObjectState":
                raise UnreadableError(f"{name} cannot be read: {error}") from error
            raise
