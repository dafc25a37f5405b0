"""Format detection and validation for tables."""

from collections.abc import Collection, Iterator, Sequence

from sigray.errors import UsageError
from sigray.io.storage import StoragePath, open_local_copy
from sigray.io.tables.cells import (
    AmbiguousCell,
    RowIterator,
    format_cell,
    is_header,
    normalize_column_name,
)
from sigray.io.tables.delimited import read_delimited
from sigray.io.tables.workbook import read_workbook

MAX_TABLE_BYTES = 256 * 2**20


class MissingColumnsError(UsageError):
    """No row of a table contains all the required column names."""


class Row(dict[str, str]):
    """The cells of one row, keyed by `normalize_column_name` of their column.

    Attributes:
        label: The row's position for error messages, such as "line 7".
        column_names: Each key's column name as spelled in the header.
    """

    __slots__ = ("column_names", "label")
    label: str
    column_names: dict[str, str]


def read_table(
    path: StoragePath, required_columns: Collection[str], optional_columns: Collection[str] = ()
) -> list[Row]:
    """Return the rows below the header, skipping blank rows and repetitions of the header.

    The required and optional columns hold identifiers, so their cells must be unambiguous and on
    one line. Other columns are returned without validation.

    Args:
        path: A CSV, Excel, OpenDocument or Parquet file. The format is detected from the content.
        required_columns: The column names that identify the header, which may follow title rows.
        optional_columns: Further columns to validate if they are present.

    Raises:
        MissingColumnsError: If the header is not found.
        UsageError: If the file is unreadable, too large or malformed, or a cell is invalid.
    """
    try:
        with open_local_copy(path) as local_path, local_path.open("rb") as stream:
            content = stream.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror or error}.") from error
    if len(content) > MAX_TABLE_BYTES:
        raise UsageError(f"{path} exceeds the {MAX_TABLE_BYTES >> 20} MiB limit for a table.")
    required_keys = set(map(normalize_column_name, required_columns))
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        raw_rows = _read_parquet(path, content)
    elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raw_rows = read_workbook(path, content, required_keys)
    else:
        raw_rows = read_delimited(path, content, required_keys)
    _, header = next(raw_rows, ("", []))
    if not is_header(header, required_keys):
        names = " and ".join(map(repr, required_columns))
        raise MissingColumnsError(f"{path} needs a header row with the columns {names}.")
    validated_keys = required_keys | set(map(normalize_column_name, optional_columns))
    return list(_build_rows(path, header, raw_rows, validated_keys))


def _build_rows(
    path: StoragePath, header: Sequence[str], raw_rows: RowIterator, validated_keys: set[str]
) -> Iterator[Row]:
    column_names: dict[str, str] = {}
    for column_number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {column_number}"
        while (key := normalize_column_name(name)) in column_names:
            if key in validated_keys:
                raise UsageError(f"{path} has two columns named {key!r}. Keep one.")
            name += f" {column_number}"
        column_names[key] = name
    normalized_header = list(map(normalize_column_name, header))
    for label, cells in raw_rows:
        if not any(cells) or list(map(normalize_column_name, cells)) == normalized_header:
            continue
        if any(cells[len(header) :]):
            raise UsageError(
                f"{path}, {label}, has more cells than the header. Quote any value that contains "
                "the delimiter."
            )
        row = Row(zip(column_names, cells + [""] * len(header), strict=False))
        row.label, row.column_names = label, column_names
        for key in validated_keys & row.keys():
            if isinstance(cell := row[key], AmbiguousCell):
                raise UsageError(f"{path}, {label}: the {key} {cell} {cell.reason}")
            if "\n" in cell:
                raise UsageError(
                    f"{path}, {label}: the {key} spans multiple lines. Remove the line break, or "
                    "close an unclosed quote."
                )
        yield row


def _read_parquet(path: StoragePath, content: bytes) -> RowIterator:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        columns = [column.to_pylist() for column in table.columns]
    except (OSError, ValueError, pa.ArrowException) as error:
        raise UsageError(f"{path} is a damaged Parquet file: {error}") from error
    yield "", table.column_names
    for row_number, values in enumerate(zip(*columns, strict=True), 1):
        yield f"row {row_number}", list(map(format_cell, values))
