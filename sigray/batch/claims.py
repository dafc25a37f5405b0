"""Read claims, which state who should have signed each document."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sigray.errors import UsageError
from sigray.io.file_entry import FileEntry, has_zip_extension
from sigray.io.storage import StoragePath
from sigray.io.tables import normalize_column_name, read_table

GROUP_COLUMN = "group"


class ClaimRow(NamedTuple):
    """One signer claimed for one document.

    Attributes:
        document: The document's path as written in the claims file.
        signer: Empty if the row only asks whether the document is signed.
        group: A document's rows with the same non-empty group form one claim.
        extra_values: The row's values for `ClaimTable.extra_columns`.
        row_label: The row's position for error messages, such as "line 7".
    """

    document: str
    signer: str
    group: str = ""
    extra_values: tuple[str, ...] = ()
    row_label: str = ""


class ClaimTable(NamedTuple):
    """Claim rows, and the names of the other non-empty columns, which are copied to the results."""

    rows: Sequence[ClaimRow] = ()
    extra_columns: Sequence[str] = ()


def read_claims(
    path: StoragePath, document_column: str | None = None, signer_columns: Sequence[str] = ()
) -> ClaimTable:
    """Read a CSV, Excel or Parquet claims file. Each non-empty signer cell gives one `ClaimRow`.

    Args:
        path: The claims file.
        document_column: Name of the column of document paths. Defaults to "document".
        signer_columns: Names of the columns of signers. Defaults to "signer".

    Raises:
        MissingColumnsError: A named column does not exist.
        UsageError: The file has no data rows, or a row has a signer and no document.
    """
    required_columns = [document_column or "document", *(signer_columns or ["signer"])]
    document_key, *signer_keys = required_keys = list(map(normalize_column_name, required_columns))
    # Skip rows with neither a document nor a signer, such as rows of totals or units.
    rows = [
        row
        for row in read_table(path, required_columns, [GROUP_COLUMN])
        if any(row[key] for key in required_keys)
    ]
    if not rows:
        raise UsageError(f"{path} has no rows under its header.")
    extra_columns = {
        key: name
        for key, name in rows[0].column_names.items()
        if key not in required_keys and any(row[key] for row in rows)
    }
    claim_rows = []
    for row in rows:
        if not (document := row[document_key]):
            raise UsageError(f"{path}, {row.label}, names no document.")
        extra_values = tuple(row[key] for key in extra_columns)
        group_cell = "" if GROUP_COLUMN in required_keys else row.get(GROUP_COLUMN, "")
        group_name = normalize_column_name(group_cell).rstrip(".")
        for key in [key for key in signer_keys if row[key]] or signer_keys[:1]:
            # Groups are scoped to a signer column: a buyer and a witness must both have signed.
            group = group_name and f"{key}\n{group_name}"
            claim_rows.append(ClaimRow(document, row[key], group, extra_values, row.label))
    return ClaimTable(claim_rows, list(extra_columns.values()))


def infer_claims_from_directories(
    entries: Iterable[FileEntry], is_root_zip: bool = False
) -> ClaimTable:
    """Claim each document for the signer named by its top-level directory or ZIP file.

    Args:
        entries: The documents. Those at the top level get no claim.
        is_root_zip: Whether the input is one ZIP file, whose name starts every entry's name.
    """
    rows = []
    for entry in entries:
        top_level_name, *remaining_parts = entry.name.split("/")[is_root_zip:] or [""]
        if remaining_parts:
            is_zip = entry.zip_members and has_zip_extension(top_level_name)
            signer = top_level_name[: -len(".zip")] if is_zip else top_level_name
            rows.append(ClaimRow(entry.name, signer))
    return ClaimTable(rows)
