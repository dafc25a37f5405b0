"""Stream results to `results.parquet` and `results.csv`."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sigray.results import Result

PARQUET_FILE_NAME, CSV_FILE_NAME = "results.parquet", "results.csv"
FORMAT_METADATA_KEY, FORMAT_VERSION = b"sigray_results_format", 1
ROW_GROUP_SIZE = 2000

_BOX = pa.list_(pa.int32())
_SIGNATURE = {
    "page": pa.int32(),
    "box": _BOX,
    "confidence": pa.float64(),
    "score": pa.float64(),
    "is_uncertain": pa.bool_(),
}
RESULT_SCHEMA = pa.schema(
    {
        "document": pa.string(),
        "signer": pa.string(),
        "verdict": pa.string(),
        "reason": pa.string(),
        "message": pa.string(),
        "forgery_probability": pa.float64(),
        "page": pa.int32(),
        "box": _BOX,
        "signatures": pa.list_(pa.struct(_SIGNATURE)),
        "copy_of": pa.string(),
        "document_sha256": pa.string(),
        "reference_ids": pa.list_(pa.string()),
        "model": pa.string(),
        "false_accept": pa.float64(),
        "false_reject": pa.float64(),
    },
    metadata={FORMAT_METADATA_KEY: str(FORMAT_VERSION)},
)


def is_results_file(file: BinaryIO) -> bool:
    """Return True if `file` is a Parquet file written by `write_tables`."""
    try:
        return FORMAT_METADATA_KEY in (pq.read_schema(file).metadata or {})
    except pa.ArrowInvalid:
        return False


def write_tables(
    directory: Path, rows: Iterable[tuple[Result, Sequence[str]]], extra_columns: Sequence[str] = ()
) -> None:
    """Write both files to `directory`, with at most `ROW_GROUP_SIZE` rows in memory.

    Args:
        directory: An existing local directory.
        rows: Each result with its values for `extra_columns`, or with no values.
        extra_columns: Names of the columns copied from the claims file. A name that is already
            in use gets the prefix `claims_`.
    """
    schema = RESULT_SCHEMA
    for name in extra_columns:
        while name.casefold() in map(str.casefold, schema.names):
            name = f"claims_{name}"
        schema = schema.append(pa.field(name, pa.string()))
    extra_names = schema.names[len(RESULT_SCHEMA) :]
    csv_columns = [name for name in schema.names if name != "signatures"]
    records = (
        result.to_dict() | dict(zip(extra_names, values, strict=False)) for result, values in rows
    )
    with (
        (directory / PARQUET_FILE_NAME).open("wb") as parquet_file,
        pq.ParquetWriter(parquet_file, schema) as parquet_writer,
        (directory / CSV_FILE_NAME).open("w", encoding="utf-8", newline="") as csv_file,
    ):
        csv_writer = csv.writer(csv_file)
        csv_writer.writerow(map(_format_csv_cell, csv_columns))
        for row_group in batched(records, ROW_GROUP_SIZE, strict=False):
            parquet_writer.write_table(pa.Table.from_pylist(row_group, schema))
            for record in row_group:
                csv_writer.writerow(_format_csv_cell(record.get(name)) for name in csv_columns)


def _format_csv_cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    # Escape text that a spreadsheet would evaluate as a formula. Negative numbers are safe.
    is_formula = isinstance(value, str) and re.match(r"(?!-[\d.,]+\Z)\s*[=+@-]", value)
    return f"'{value}" if is_formula else value
