"""A PyArrow filesystem over sigray's S3 client, for Ray Train's checkpoints.

PyArrow's own S3 client has a separate configuration: it ignores `endpoint_url` in the AWS config
file, and rejects a URI that contains a space or a non-ASCII letter.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
from pyarrow import fs

from sigray.io import s3, storage
from sigray.io.storage import StoragePath

_FILE_TYPES = {
    "file": fs.FileType.File,
    "directory": fs.FileType.Directory,
    None: fs.FileType.NotFound,
}


def resolve_arrow_filesystem(path: StoragePath) -> tuple[fs.FileSystem | None, str]:
    """Return the filesystem of `path`, or None if it is local, and its path on that filesystem."""
    if isinstance(path, Path):
        return None, str(path)
    return fs.PyFileSystem(_S3Handler()), _format_path(path)


def _format_path(path: StoragePath) -> str:
    return str(path).removeprefix("s3://")


def _parse_path(path: str) -> StoragePath:
    return storage.parse_storage_path(f"s3://{path}")


class _UploadStream(io.BytesIO):
    """Buffers an object in memory, and uploads it on `close`.

    Do not write through `pyarrow.fs.copy_files`, which ignores an exception from `close`.
    """

    def __init__(self, path: StoragePath) -> None:
        super().__init__()
        self._path = path

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            storage.write_atomically(self._path, content)

    def __del__(self) -> None:
        """Discard an unclosed stream. The inherited finalizer would upload partial content."""


@dataclass(frozen=True)
class _S3Handler(fs.FileSystemHandler):  # type: ignore[misc]
    """Paths have the form `bucket/key`. It has no state, so each node uses its own credentials."""

    def get_type_name(self) -> str:
        return "sigray-s3"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [
            fs.FileInfo(path, _FILE_TYPES[storage.get_s3_path_type(_parse_path(path))])
            for path in paths
        ]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        directory, file_types = _parse_path(selector.base_dir), {}
        for entry in s3.list_objects(directory):
            parts = entry.name.split("/")
            for depth in range(1, len(parts) + 1) if selector.recursive else [1]:
                path = "/".join([_format_path(directory), *parts[:depth]])
                file_types[path] = _FILE_TYPES["file" if depth == len(parts) else "directory"]
        if not (file_types or selector.allow_not_found or storage.is_directory(directory)):
            raise FileNotFoundError(selector.base_dir)
        return [fs.FileInfo(path, file_type) for path, file_type in file_types.items()]

    def create_dir(self, path: str, recursive: bool) -> None:
        """Do nothing, because an S3 directory exists as soon as it contains an object."""

    def delete_dir(self, path: str) -> None:
        storage.remove_directory(_parse_path(path))

    def delete_file(self, path: str) -> None:
        s3_path = _parse_path(path)
        s3.delete_object(s3_path.parent, s3_path.name)

    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.BufferReader(storage.read_bytes(_parse_path(path)))

    def open_output_stream(self, path: str, metadata: object) -> pa.NativeFile:
        return pa.PythonFile(_UploadStream(_parse_path(path)), mode="w")

    def _reject_operation(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("The checkpoint filesystem does not support this operation.")

    open_input_stream = open_input_file
    # These are abstract in the base class, and Ray Train does not call them.
    copy_file = move = open_append_stream = _reject_operation
    delete_dir_contents = delete_root_dir_contents = _reject_operation
