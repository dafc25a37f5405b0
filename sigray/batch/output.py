"""Manage the output directory. Earlier results are replaced only when the new ones are complete."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sigray.batch.report import IMAGE_DIRECTORY_NAME, REPORT_FILE_NAME
from sigray.batch.tables import CSV_FILE_NAME, PARQUET_FILE_NAME, is_results_file
from sigray.errors import MissingFileError, UnreadableError, UsageError
from sigray.io import s3
from sigray.io.file_entry import WORK_FILE_PREFIX
from sigray.io.listing import open_file
from sigray.io.storage import StoragePath, remove_directory
from sigray.runtime.config import create_private_directory
from sigray.runtime.overrides import defer_interrupt

# Outputs are written in this order and removed in reverse. After a crash at any point, files of two
# batches are never mixed, the Parquet file identifies the others as sigray's, and the presence of
# the report implies that the output is complete.
OUTPUT_NAMES = (PARQUET_FILE_NAME, CSV_FILE_NAME, IMAGE_DIRECTORY_NAME, REPORT_FILE_NAME)
WORK_DIRECTORY_NAME = f"{WORK_FILE_PREFIX}work"


class OutputDirectoryInUseError(UsageError):
    """The output directory is locked by another batch or contains another program's files."""


def contains_results(directory: StoragePath, prefix: str = "") -> bool:
    """Return True if a batch has written to `directory`, or to its subdirectory `prefix`."""
    try:
        with open_file(directory, prefix + PARQUET_FILE_NAME) as file:
            return is_results_file(file)
    except OSError, MissingFileError, UnreadableError:
        return False


def prepare_output_directory(output_directory: StoragePath) -> Path:
    """Create `output_directory` if it is local, and return the path of the local work directory.

    Raises:
        OutputDirectoryInUseError: The batch would overwrite a file that no batch wrote.
    """
    for name in () if contains_results(output_directory) else OUTPUT_NAMES:
        if _has_entry(output_directory, name):
            raise OutputDirectoryInUseError(
                f"{output_directory} contains a {name} that sigray may not have written."
            )
    if isinstance(output_directory, Path):
        output_directory.mkdir(parents=True, exist_ok=True)
        return output_directory / WORK_DIRECTORY_NAME
    uri_hash = hashlib.sha256(str(output_directory).encode()).hexdigest()[:16]
    return create_private_directory("batches") / uri_hash


@contextmanager
def stage_output_atomically(output_directory: StoragePath, work_directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose files replace the earlier results if the block succeeds."""
    if not isinstance(output_directory, Path):
        with s3.lock_directory(output_directory, work_directory):
            pass  # Fail before any document is processed if the bucket is locked or read-only.
    shutil.rmtree(staging_directory := work_directory / "new", ignore_errors=True)
    staging_directory.mkdir()
    try:
        yield staging_directory
        if isinstance(output_directory, Path):
            _move_outputs(staging_directory, output_directory)
        else:
            with s3.lock_directory(output_directory, work_directory):
                _upload_outputs(staging_directory, output_directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _has_entry(directory: StoragePath, name: str) -> bool:
    if isinstance(directory, Path):
        return os.path.lexists(directory / name)
    return any(entry.name.split("/")[0] == name for entry in s3.list_objects(directory, name))


def _move_outputs(staging_directory: Path, output_directory: Path) -> None:
    for name in (PARQUET_FILE_NAME, CSV_FILE_NAME, REPORT_FILE_NAME):
        with (staging_directory / name).open("ab") as file:
            os.fsync(file.fileno())
    with defer_interrupt():
        for name in reversed(OUTPUT_NAMES[1:]):
            if _has_entry(output_directory, name):
                (output_directory / name).rename(staging_directory / f"previous-{name}")
        for name in OUTPUT_NAMES:
            (staging_directory / name).replace(output_directory / name)


def _upload_outputs(staging_directory: Path, output_directory: StoragePath) -> None:
    for name in reversed(OUTPUT_NAMES[1:]):
        if name != IMAGE_DIRECTORY_NAME:
            s3.delete_object(output_directory, name)
        elif _has_entry(output_directory, name):
            remove_directory(output_directory / name)
    for path in (staging_directory / name for name in OUTPUT_NAMES):
        files = path.iterdir() if path.is_dir() else [path]
        files_by_key = {file.relative_to(staging_directory).as_posix(): file for file in files}
        s3.upload_files(output_directory, files_by_key)
