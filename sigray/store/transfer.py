"""Export and import of references as JSON Lines: a header, then one line per reference."""

import base64
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from pydantic import BaseModel

from sigray.errors import SigrayError, UsageError
from sigray.store import schema
from sigray.store.database import Database
from sigray.store.references import read_reference_ids
from sigray.store.serialization import deserialize_reference, serialize_reference
from sigray.verification.references import compute_reference_id, normalize_signer_name

EXPORT_FORMAT = 1
MAX_LINE_BYTES = 256 * 2**20


class _ExportHeader(BaseModel):
    sigray_signers_format: int
    references: int  # The number of lines that follow.


class _ExportedReference(BaseModel):
    id: str
    signer: str
    enrolled_utc: datetime
    source: str
    document_sha256: str
    page: int
    page_box: tuple[int, int, int, int]
    crop_box: tuple[int, int, int, int]
    crop_png: str  # Base64.


def export_signers(url: str, path: Path) -> int:
    """Atomically write all references to a new file that only its owner can read.

    Args:
        url: The URL or path of the store.
        path: The file to create.

    Returns:
        The number of references written.

    Raises:
        UsageError: `path` exists, its directory does not, or the store is missing or empty.
    """
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Choose a new file name.")
    if not path.parent.is_dir():
        raise UsageError(f"The directory {path.parent} does not exist.")
    with (
        closing(Database(url, create=False)) as database,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".sigray-") as staging_directory,
    ):
        (staged_path := Path(staging_directory, "export")).touch(0o600)
        with staged_path.open("w", encoding="utf-8") as stream:
            reference_count = _write_export(database, stream) if database.exists() else 0
        if not reference_count:
            raise UsageError(f"No signer is enrolled in {database.name}.")
        staged_path.replace(path)
    return reference_count


def import_signers(url: str, path: Path) -> tuple[int, int]:
    """Add the references of an export in one transaction, creating the store if it is missing.

    Args:
        url: The URL or path of the store.
        path: A file written by `export_signers`.

    Returns:
        The number of references added, and the number that were already stored.

    Raises:
        UsageError: The file is invalid, or the store and the file each have references of one
            signer that the other lacks.
    """
    stored_ids: dict[str, set[str]] = {}
    exported_ids: dict[str, set[str]] = defaultdict(set)
    with (
        path.open("rb") as stream,
        closing(Database(url)) as database,
        database.begin_transaction() as connection,
    ):
        for row in _read_export(path, stream):
            if (signer := row["signer"]) not in stored_ids:
                stored_ids[signer] = read_reference_ids(connection, signer)
            if row["id"] not in stored_ids[signer] and row["id"] not in exported_ids[signer]:
                connection.execute(schema.references.insert(), row)
            exported_ids[signer].add(row["id"])
        for signer, ids in exported_ids.items():
            if ids - stored_ids[signer] and stored_ids[signer] - ids:
                raise UsageError(
                    f"{signer!r} has different references in {database.name} and in {path}, and "
                    "may be two people, so nothing was imported. Remove the signer from one."
                )
    added_count = sum(len(ids - stored_ids[signer]) for signer, ids in exported_ids.items())
    return added_count, sum(map(len, exported_ids.values())) - added_count


def _write_export(database: Database, stream: IO[str]) -> int:
    # A single statement reads a single snapshot, so the total is consistent with the rows.
    total = sa.select(sa.func.count()).select_from(schema.references).scalar_subquery()
    query = sa.select(schema.references, total.label("total")).order_by("position")
    row_count = 0
    with database.open_connection() as connection:
        for row in connection.execution_options(yield_per=100).execute(query).mappings():
            if row_count == 0:
                header = _ExportHeader(sigray_signers_format=EXPORT_FORMAT, references=row["total"])
                print(header.model_dump_json(), file=stream)
            fields = {**row, "crop_png": base64.b64encode(row["crop_png"])}
            print(_ExportedReference.model_validate(fields).model_dump_json(), file=stream)
            row_count += 1
    return row_count


def _read_export(path: Path, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Yield the validated rows of an export, ready to insert into `schema.references`."""
    try:
        header = _ExportHeader.model_validate_json(stream.readline(1000))
    except ValueError:
        raise UsageError(f"{path} is not an export of sigray signers.") from None
    if header.sigray_signers_format > EXPORT_FORMAT:
        raise UsageError(
            f"{path} was written by a newer sigray: its format is {header.sigray_signers_format}, "
            f"and this version supports {EXPORT_FORMAT}. Upgrade sigray."
        )
    for line_number in range(2, header.references + 2):
        try:
            record = _ExportedReference.model_validate_json(stream.readline(MAX_LINE_BYTES))
            signer = normalize_signer_name(record.signer)
            png = base64.b64decode(record.crop_png)
            reference = deserialize_reference(vars(record) | {"crop_png": png})
            if reference.id != compute_reference_id(signer, reference.crop):
                raise ValueError("The id is not the hash of the signer and the image.")
        except ValueError, SigrayError:
            raise UsageError(
                f"{path} is truncated, damaged or edited at line {line_number}, so nothing was "
                "imported. Export it again."
            ) from None
        yield serialize_reference(signer, reference) | {"enrolled_utc": record.enrolled_utc}
    if stream.read(1000).strip():
        raise UsageError(
            f"{path} has data after its last reference, so nothing was imported. "
            "Import one export at a time."
        )
