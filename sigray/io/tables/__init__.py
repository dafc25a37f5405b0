"""Reading CSV files, workbooks and Parquet files as rows of strings."""

from sigray.io.tables.cells import normalize_column_name
from sigray.io.tables.reader import MissingColumnsError, Row, read_table

__all__ = ["MissingColumnsError", "Row", "normalize_column_name", "read_table"]
