"""The types and cell conversions that the readers of all table formats share."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Self

MAX_ROWS_ABOVE_HEADER = 100

type RowIterator = Iterator[tuple[str, list[str]]]
"""Each row's label for error messages, such as "line 7", and its cells. The header comes first."""


class AmbiguousCell(str):
    """A cell whose text may differ from what a spreadsheet application displays.

    Attributes:
        reason: The rest of an error message that begins with the cell's text.
    """

    reason: str

    def __new__(cls, text: str, reason: str = "") -> Self:
        cell = super().__new__(cls, text)
        cell.reason = reason
        return cell


def format_cell(value: object) -> str:
    """Convert a value to stripped text. None and NaN become "", and 417.0 becomes "417"."""
    match value:
        case None:
            return ""
        case float():
            return "" if value != value else str(int(value) if value.is_integer() else value)
        case bytes():
            return value.decode(errors="backslashreplace").strip()
    return str(value).strip()


def normalize_column_name(name: str) -> str:
    """Return `name` in NFKC form, case-folded and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_header(cells: Iterable[str], required_keys: set[str]) -> bool:
    """Return whether `cells` contain all the normalized column names in `required_keys`."""
    return required_keys <= set(map(normalize_column_name, cells))
