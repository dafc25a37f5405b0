"""Reading CSV files whose delimiter is a comma, semicolon, tab or vertical bar."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

from bs4 import UnicodeDammit

from sigray.errors import UsageError
from sigray.io.storage import StoragePath
from sigray.io.tables.cells import MAX_ROWS_ABOVE_HEADER, RowIterator, is_header

_ENCODINGS = {"utf-8", "utf-16le", "utf-16be", "windows-1252"}


def read_delimited(path: StoragePath, content: bytes, required_keys: set[str]) -> RowIterator:
    """Yield rows using the first delimiter that produces the header, or nothing if none does.

    Raises:
        UsageError: If `content` has an unsupported encoding, or its quoting is malformed.
    """
    if not content:  # UnicodeDammit logs a decoding failure for empty input.
        return
    # The order of precedence is the byte-order mark, UTF-8, and Windows-1252.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if decoded.contains_replacement_characters or decoded.original_encoding not in _ENCODINGS:
        raise UsageError(f"{path} is not UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    stream = io.StringIO(decoded.unicode_markup, newline=None)
    for delimiter in ",;\t|":
        stream.seek(0)
        header_reader, header = csv.reader(stream, delimiter=delimiter, skipinitialspace=True), None
        with suppress(csv.Error):
            rows = islice(header_reader, MAX_ROWS_ABOVE_HEADER + 1)
            header = next((cells for cells in rows if is_header(cells, required_keys)), None)
        if header is not None:
            break
    else:
        return
    yield "", header
    # Without `strict`, an unclosed quote would absorb all the following rows into one cell.
    body_reader = csv.reader(stream, header_reader.dialect, strict=True)
    label = f"line {header_reader.line_num + 1}"
    try:
        for cells in body_reader:
            # Exporters write ="00417" to keep a spreadsheet from dropping leading zeros.
            yield label, [re.sub(r'^="([^"]*)"$', r"\1", cell.strip()) for cell in cells]
            label = f"line {header_reader.line_num + body_reader.line_num + 1}"
    except csv.Error as error:
        raise UsageError(f"{path}, {label}: {error}. Check for an unclosed quote.") from error
