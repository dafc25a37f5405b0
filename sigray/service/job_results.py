"""Streaming of the results of a finished job, and deletion of the images of removed signers."""

import functools
import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from sigray.batch.report import IMAGE_DIRECTORY_NAME, REPORT_FILE_NAME
from sigray.batch.tables import CSV_FILE_NAME, PARQUET_FILE_NAME, RESULT_SCHEMA
from sigray.results import Result, compute_row_key
from sigray.store.references import Store

ROWS_PER_CHUNK = 500


def iter_row_chunks(results_directory: Path) -> Iterator[list[dict[str, Any]]]:
    """Yield the result rows in lists of at most `ROWS_PER_CHUNK`."""
    with pq.ParquetFile(results_directory / PARQUET_FILE_NAME) as file:
        for chunk in file.iter_batches(ROWS_PER_CHUNK):
            yield chunk.to_pylist()


def stream_json(results_directory: Path) -> Iterator[str]:
    """Yield consecutive fragments of a JSON array of the result rows."""
    yield "["
    for index, rows in enumerate(iter_row_chunks(results_directory)):
        yield ("," if index else "") + ",".join(map(json.dumps, rows))
    yield "]"


def stream_zip(results_directory: Path) -> Iterator[bytes]:
    """Yield consecutive chunks of a ZIP file of the report, its images and the result tables."""
    names = REPORT_FILE_NAME, CSV_FILE_NAME, PARQUET_FILE_NAME
    image_paths = (results_directory / IMAGE_DIRECTORY_NAME).iterdir()
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            for path in (*(results_directory / name for name in names), *image_paths):
                with suppress(FileNotFoundError):  # The image was deleted concurrently.
                    archive.write(path, path.relative_to(results_directory))
        file.seek(0)
        while chunk := file.read(2**20):
            yield chunk


def delete_orphaned_images(
    results_directory: Path, store: Store, signer: str | None = None
) -> None:
    """Delete the report images of removed references, and of the rows of removed signers.

    Args:
        results_directory: The results of a job. It may be incomplete or missing.
        store: The store that determines which references and signers still exist.
        signer: If given, only the rows of this signer are examined.
    """
    filters = None if signer is None else [("signer", "=", signer)]
    try:
        path = results_directory / PARQUET_FILE_NAME
        # The results of an earlier release lack the newer columns.
        columns = [name for name in pq.read_schema(path).names if name in RESULT_SCHEMA.names]
        table = pq.read_table(path, columns=columns, filters=filters)
    except FileNotFoundError:
        return
    get_stored_ids = functools.cache(store.get_reference_ids)
    orphaned_keys: set[str] = set()  # Image names start with a reference id or a row key.
    for chunk in table.to_batches(ROWS_PER_CHUNK):
        for row in chunk.to_pylist():
            if row["reference_ids"]:
                orphaned_keys.update(set(row["reference_ids"]) - get_stored_ids(row["signer"]))
                if not get_stored_ids(row["signer"]):
                    orphaned_keys.add(compute_row_key(Result(**row)))
    for path in (results_directory / IMAGE_DIRECTORY_NAME).glob("*.jpg") if orphaned_keys else ():
        if path.stem.partition("-")[0] in orphaned_keys:
            path.unlink(missing_ok=True)
