"""Lists the corpus files that have one role."""

import csv
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from sigray import Box

REFERENCE_COUNT = 5
QUESTIONED_COUNT = 2
LAYOUTS = {  # corpus: subdirectory and a path pattern with the groups `writer` and `forged`
    "cedar": ("cedar", r"full_\w+/(original|(?P<forged>forgeries))_(?P<writer>\d+)_"),
    "dutch": ("sigcomp2011-dutch", r"(?P<writer>\d+)(?P<forged>_forg)?/"),
    "bengali": ("bhsig260/Bengali", r"(?P<writer>\d+)/B-S-\d+-(G|(?P<forged>F))-"),
    "hindi": ("bhsig260/Hindi", r"(?P<writer>\d+)/H-S-\d+-(G|(?P<forged>F))-"),
    "utsig": ("utsig", r"(Genuine|(?P<forged>Forgery/Skilled))/(?P<writer>\d+)/"),
}
MISLABELED_PAGES = {"nbt66c00", "uln06c00", *(f"wau30a00-page9_{page}" for page in (8, 12, 14))}
"""Tobacco800 pages that are labeled unsigned but have a signature."""


@dataclass(frozen=True)
class Writer:
    corpus: str
    name: str
    references: list[Path]
    genuine: list[Path]
    forged: list[Path]


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_boxes(path: Path, key_column: str) -> dict[str, list[Box]]:
    boxes = defaultdict(list)
    for row in read_csv(path):
        boxes[row[key_column]].append(Box(*(int(row[k]) for k in ("x", "y", "width", "height"))))
    return boxes


def sample_distinct_files(paths: list[Path]) -> list[Path]:
    """Drop duplicates and order `paths` by a fixed pseudorandom permutation."""
    distinct = {zlib.crc32(path.read_bytes()): path for path in paths}
    return sorted(distinct.values(), key=lambda path: zlib.crc32(path.stem.encode()))


@dataclass(frozen=True)
class Corpora:
    root: Path
    role: str

    @cached_property
    def writers(self) -> list[Writer]:
        """The corpora are interleaved, so that any prefix is balanced."""
        groups = zip_longest(*map(self.read_writers, LAYOUTS))
        return [writer for group in groups for writer in group if writer]

    def read_writers(self, corpus: str) -> list[Writer]:
        subdirectory, pattern = LAYOUTS[corpus]
        directory = self.root / subdirectory
        files = defaultdict(list)
        for path in sorted(directory.rglob("*.*")):
            if match := re.match(pattern, path.relative_to(directory).as_posix()):
                files[int(match["writer"]), bool(match["forged"])].append(path)
        writers = []
        for row in read_csv(self.root / "writers.csv"):
            if (row["corpus"], row["role"]) == (corpus, self.role):
                number = int(row["writer"])
                genuine = sample_distinct_files(files[number, False])
                forged = sample_distinct_files(files[number, True])[:1]
                references, questioned = genuine[:REFERENCE_COUNT], genuine[REFERENCE_COUNT:]
                name = f"{corpus}-{number}"
                writers.append(
                    Writer(corpus, name, references, questioned[:QUESTIONED_COUNT], forged)
                )
        return writers

    def get_impostor(self, writer: Writer) -> Writer:
        """Return the next writer of the same corpus."""
        peers = [other for other in self.writers if other.corpus == writer.corpus]
        return peers[(peers.index(writer) + 1) % len(peers)]

    def list_distractors(self, prefix: str) -> list[Path]:
        directory = self.root / "distractors"
        rows = read_csv(directory / "roles.csv")
        names = [row["file"] for row in rows if row["role"] == self.role]
        return [directory / name for name in names if name.startswith(prefix)]

    def list_tobacco_pages(self) -> list[tuple[Path, list[Box]]]:
        directory = self.root / "tobacco800"
        boxes = read_boxes(directory / "boxes.csv", "page")
        return [
            (directory / "pages" / row["page"], boxes[row["page"]])
            for row in read_csv(directory / "pages.csv")
            if row["role"] == self.role and Path(row["page"]).stem not in MISLABELED_PAGES
        ]
