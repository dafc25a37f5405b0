"""Listing and opening the files of a batch's input directory, locally or in S3."""

import io
import os
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sigray.errors import UnreadableError, UsageError
from sigray.io.file_entry import FileEntry, has_zip_extension, is_ignored_file
from sigray.io.s3 import S3RangeReader, list_objects
from sigray.io.storage import StoragePath, path_exists


def open_file(directory: StoragePath, name: str) -> BinaryIO:
    """Open a file as a seekable binary stream. From S3, only the ranges read are downloaded."""
    if isinstance(directory, Path):
        return (directory / name).open("rb")
    return io.BufferedReader(S3RangeReader(directory, name), buffer_size=2**18)


def list_file_entries(path: StoragePath) -> tuple[StoragePath, list[FileEntry]]:
    """List a directory recursively, following symbolic links, or list a single file.

    Returns:
        The directory to which the entries' names are relative, and the entries. An unreadable
        subdirectory is one entry with `error` set.

    Raises:
        UsageError: If a local `path` is missing or unreadable.
    """
    if isinstance(path, Path):
        if path.is_dir():
            return path, list(_walk_tree(path))
        if not (path_exists(path) and path.is_file()):
            raise UsageError(f"{path} is neither a directory nor a ZIP file.")
        return path.parent, [_make_local_entry(path, path.name)]
    if (entries := list(list_objects(path))) or not has_zip_extension(path.name):
        return path, entries
    prefix_matches = list_objects(path.parent, path.name)
    return path.parent, [entry for entry in prefix_matches if entry.name == path.name]


def _walk_tree(root: Path) -> Iterator[FileEntry]:
    """Yield the entries of each directory once, under the path with the fewest symbolic links."""
    pending_links, visited_paths = deque([(root, "")]), set[str]()
    while pending_links:
        yield from _walk_directory(*pending_links.popleft(), pending_links, visited_paths)


def _walk_directory(
    directory: Path, prefix: str, pending_links: deque[tuple[Path, str]], visited_paths: set[str]
) -> Iterator[FileEntry]:
    """Yield the entries under `directory`, and append its directory links to `pending_links`."""
    if (real_path := os.path.realpath(directory)) in visited_paths:
        return
    visited_paths.add(real_path)
    try:
        names = sorted(os.listdir(directory))  # noqa: PTH208 (strings use less memory than Paths)
    except OSError as error:
        if not prefix:
            raise UsageError(f"{directory} cannot be read: {error.strerror}.") from error
        name = prefix.removesuffix("/")
        message = f"The directory {name} cannot be read: {error.strerror}."
        yield FileEntry(name, error=UnreadableError(message))
        return
    for name in names:
        path = directory / name
        if not os.path.isdir(path) or is_ignored_file(name):  # noqa: PTH112 (never raises)
            yield _make_local_entry(path, prefix + name)
        elif path.is_symlink():
            pending_links.append((path, f"{prefix}{name}/"))
        else:
            yield from _walk_directory(path, f"{prefix}{name}/", pending_links, visited_paths)


def _make_local_entry(path: Path, name: str) -> FileEntry:
    try:
        status = path.stat()
    except OSError:
        return FileEntry(name, name)  # The error is reported when the document is opened.
    size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    # Copying over a file can preserve its mtime, but always updates its ctime.
    return FileEntry(name, name, size, f"{size} {status.st_mtime_ns} {status.st_ctime_ns}")
