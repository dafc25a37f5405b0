"""Discovery of pages with labeled signature boxes.

A page corpus is a directory that contains `pages/`, `pages.csv` and `boxes.csv`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sigray.corpora.splits import Split, parse_split
from sigray.errors import UsageError
from sigray.imaging import Box
from sigray.io.storage import StoragePath, list_files
from sigray.io.tables import read_table


@dataclass(frozen=True)
class LabeledPage:
    """A page image with the ground-truth box of each signature."""

    path: StoragePath
    corpus: str
    split: Split
    boxes: tuple[Box, ...]
    signers: tuple[str, ...]
    """The signer of each box, or an empty string if unknown."""

    @property
    def label(self) -> tuple[Box, ...]:
        """The values on which two pages with identical pixels must agree."""
        return self.boxes


def discover_pages(directories: Sequence[StoragePath]) -> list[LabeledPage]:
    """Return the pages of every page corpus under `directories`.

    Raises:
        UsageError: A table is missing or invalid.
    """
    paths = (path for directory in directories for path in list_files(directory.resolve()))
    corpus_directories = dict.fromkeys(path.parent for path in paths if path.name == "boxes.csv")
    return [page for directory in corpus_directories for page in _read_corpus(directory)]


def _read_corpus(directory: StoragePath) -> Iterator[LabeledPage]:
    boxes, signers = defaultdict(list), defaultdict(list)
    for row in read_table(table_path := directory / "boxes.csv", ("page", *Box._fields)):
        try:
            boxes[row["page"]].append(Box(*(int(row[field]) for field in Box._fields)))
        except ValueError as error:
            raise UsageError(f"{table_path}: a box of {row['page']} is not in integers.") from error
        signers[row["page"]].append(row.get("signer", ""))
    rows = read_table(table_path := directory / "pages.csv", ("page", "role"))
    for name, split in {row["page"]: parse_split(row["role"], table_path) for row in rows}.items():
        path = directory / "pages" / name
        yield LabeledPage(path, directory.name, split, tuple(boxes[name]), tuple(signers[name]))
