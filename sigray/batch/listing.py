"""List the documents of a batch's input directory."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sigray.batch.output import OUTPUT_NAMES, contains_results
from sigray.batch.tables import PARQUET_FILE_NAME
from sigray.errors import UsageError
from sigray.io.archives import list_zip_members
from sigray.io.file_entry import WORK_FILE_PREFIX, FileEntry, is_ignored_file
from sigray.io.listing import list_file_entries
from sigray.io.storage import StoragePath


class DocumentListing(NamedTuple):
    """The documents of a batch.

    Attributes:
        root: The directory that names are relative to. For a ZIP file input it is the parent.
        documents: Entries with unique names.
        ignored_count: Number of system files skipped, such as `Thumbs.db`.
    """

    root: StoragePath
    documents: list[FileEntry]
    ignored_count: int


def list_documents(
    input_path: StoragePath, claims_path: StoragePath | None = None
) -> DocumentListing:
    """List all files and ZIP members under `input_path`, except `claims_path` and batch output.

    Raises:
        UsageError: `input_path` is neither a readable directory nor a ZIP file.
    """
    root, files = list_file_entries(input_path)
    excluded_prefixes = _find_output_prefixes(root, files)
    if claims_path:
        claims_prefix = f"{_resolve_prefix(claims_path.parent)}{claims_path.name}/"
        excluded_prefixes += (claims_prefix.removeprefix(_resolve_prefix(root)),)
    documents, ignored_count, name_counts = [], 0, Counter[str]()
    for file in files:
        if (
            f"{file.name}/".startswith(excluded_prefixes)
            or f"/{WORK_FILE_PREFIX}" in f"/{file.name}"
        ):
            continue
        entries = [file] if is_ignored_file(file.name) else list_zip_members(root, file)
        if root != input_path and entries == [file]:
            raise UsageError(f"{input_path} is neither a directory nor a ZIP file.")
        for entry in entries:
            if is_ignored_file(unique_name := entry.name):
                ignored_count += 1
                continue
            while name_counts[unique_name]:  # A ZIP file can contain duplicate names.
                name_counts[entry.name] += 1
                unique_name = f"{entry.name} ({name_counts[entry.name]})"
            name_counts[unique_name] = 1
            documents.append(entry._replace(name=unique_name))
    return DocumentListing(root, documents, ignored_count)


def _find_output_prefixes(root: StoragePath, files: list[FileEntry]) -> tuple[str, ...]:
    """Return the relative paths of earlier batches' output, each with a trailing slash."""
    prefixes = [
        file.name.removesuffix(PARQUET_FILE_NAME)
        for file in files
        if file.name.rpartition("/")[2] == PARQUET_FILE_NAME
    ]
    return tuple(
        f"{prefix}{name}/"
        for prefix in prefixes
        if contains_results(root, prefix)
        for name in OUTPUT_NAMES
    )


def _resolve_prefix(directory: StoragePath) -> str:
    """Return the directory's URI or real path, with one trailing slash."""
    if isinstance(directory, Path):
        return Path(os.path.realpath(directory)).as_posix().rstrip("/") + "/"
    return str(directory).rstrip("/") + "/"
