"""Reading Excel and OpenDocument workbooks, with cells as a spreadsheet application shows them."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import python_calamine as calamine

from sigray.errors import UsageError
from sigray.io.storage import StoragePath
from sigray.io.tables.cells import (
    MAX_ROWS_ABOVE_HEADER,
    AmbiguousCell,
    RowIterator,
    format_cell,
    is_header,
)

MIN_INEXACT_NUMBER = 10**15  # Spreadsheets store 15 significant digits.


def read_workbook(path: StoragePath, content: bytes, required_keys: set[str]) -> RowIterator:
    """Yield the rows of the visible sheet that has the header, or nothing if no sheet has it.

    The value of a vertically merged cell is repeated in each of its rows.

    Raises:
        UsageError: If the workbook is unreadable, or several sheets have the header.
    """
    try:
        matches = list(
            _find_header_sheets(calamine.load_workbook(io.BytesIO(content)), required_keys)
        )
    except calamine.CalamineError as error:
        raise UsageError(
            f"{path} cannot be read as a workbook: {error}. Save it as .xlsx, with no password."
        ) from error
    if len(matches) > 1:
        names = " and ".join(sheet.name for sheet, _ in matches)
        raise UsageError(f"{path} has this table on the sheets {names}. Keep one.")
    for sheet, header_index in matches:
        values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        has_numbers = any(type(value) in (int, float) for row in values for value in row)
        formats = _read_number_formats(content, sheet.name) if has_numbers else {}
        grid = [
            [_render_cell(value, formats.get((row, column))) for column, value in enumerate(cells)]
            for row, cells in enumerate(values)
        ]
        with suppress(calamine.MergedCellsNotSupported, calamine.MergedCellsNotLoaded):
            for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
                for cells in grid[first_row + 1 : last_row + 1] if first_row > header_index else ():
                    cells[column : column + 1] = grid[first_row][column : column + 1]
        for row_number, cells in enumerate(grid[header_index:], header_index + 1):
            yield f"row {row_number}", cells


def _find_header_sheets(
    workbook: calamine.CalamineWorkbook, required_keys: set[str]
) -> Iterator[tuple[calamine.CalamineSheet, int]]:
    """Yield each visible sheet that contains the header, with the header's row index."""
    for metadata in workbook.sheets_metadata:
        if metadata.visible != calamine.SheetVisibleEnum.Visible:
            continue
        try:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        leading_rows = sheet.to_python(skip_empty_area=False, nrows=MAX_ROWS_ABOVE_HEADER + 1)
        for index, values in enumerate(leading_rows):
            if is_header(map(format_cell, values), required_keys):
                yield sheet, index
                break


def _read_number_formats(content: bytes, sheet_name: str) -> dict[tuple[int, int], str]:
    """Return number formats by (row, column), for .xlsx only. calamine does not expose them."""
    import openpyxl

    # openpyxl's exceptions have no common base class.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheet = workbook[sheet_name]
        sheet.reset_dimensions()  # Some applications write incorrect dimensions.
        return {
            (cell.row - 1, cell.column - 1): cell.number_format
            for row in sheet.iter_rows()
            for cell in row
            if type(cell.value) in (int, float)
        }
    return {}


def _render_cell(value: Any, number_format: str | None) -> str:
    """Return the displayed text ("00417" for 417 in format 00000), or an AmbiguousCell."""
    if isinstance(value, calamine.CellError):
        return AmbiguousCell(value.value, "is a formula error. Fix the formula.")
    text = format_cell(value)
    if type(value) not in (int, float):
        return text
    if abs(value) >= MIN_INEXACT_NUMBER:
        return AmbiguousCell(text, "is a number too long for a spreadsheet. Enter it as text.")
    if number_format and re.fullmatch("0+", number_format):
        return text.zfill(len(number_format))
    if number_format and re.fullmatch(r"(?i)general|@|[#,]*0?(\.0+)?", number_format):
        return text
    remedy = "Enter it as text" if number_format else "Save the sheet as .xlsx or CSV"
    return AmbiguousCell(text, f"is a number that the sheet may display differently. {remedy}.")
