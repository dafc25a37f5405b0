"""Assignment of writers to the training, validation and test splits.

Tables and the command line call a split a "role".
"""

import hashlib
from enum import StrEnum

from sigray.errors import UsageError
from sigray.io.storage import StoragePath, path_exists
from sigray.io.tables import read_table

SPLIT_TABLE_NAME = "writers.csv"

type WriterKey = tuple[str, str]
"""A corpus name and a writer name."""


class Split(StrEnum):
    """A data split. In a conflict, the member that is defined later takes precedence."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


def parse_split(text: str, table_path: StoragePath) -> Split:
    """Parse a `role` cell of the table at `table_path`, or raise `UsageError`."""
    try:
        return Split(text.lower())
    except ValueError:
        message = f"{table_path}: role must be train, validation or test, got {text!r}."
        raise UsageError(message) from None


def normalize_writer_key(corpus: str, writer: str) -> WriterKey:
    """Remove case and leading zeros, which spreadsheet programs may change."""
    return corpus.casefold(), writer.casefold().lstrip("0")


def read_split_table(path: StoragePath) -> dict[WriterKey, Split]:
    """Return the split of each writer in a `writers.csv` file, by normalized key."""
    assignments = [
        (normalize_writer_key(row["corpus"], row["writer"]), parse_split(row["role"], path))
        for row in read_table(path, ("corpus", "writer", "role"))
    ]
    return dict(sorted(assignments, key=lambda assignment: list(Split).index(assignment[1])))


def find_split_table(directory: StoragePath) -> StoragePath | None:
    """Return the nearest `writers.csv` in `directory` or up to two levels above it."""
    directories = [directory, *directory.parents][:3]
    paths = (candidate / SPLIT_TABLE_NAME for candidate in directories if candidate.name)
    return next(filter(path_exists, paths), None)


def assign_split_by_hash(writer: str) -> Split:
    """Assign a split in the ratio 60:20:20.

    Only the writer's name is hashed, so adding writers or renaming the corpus changes no split.
    """
    value = hashlib.sha256(f"0/{writer}".encode()).digest()[0] / 256
    return Split.TRAIN if value < 0.6 else Split.VALIDATION if value < 0.8 else Split.TEST
