"""Discovery of labeled signature images in directories and label tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from sigray.corpora import splits
from sigray.corpora.layouts import (
    NO_FORGER,
    UNKNOWN_FORGER,
    Label,
    parse_label,
    parse_trajectory_label,
)
from sigray.corpora.splits import SPLIT_TABLE_NAME, Split, WriterKey, normalize_writer_key
from sigray.corpora.trajectories import TRAJECTORY_SUFFIXES, render_trajectory
from sigray.errors import UsageError
from sigray.imaging import GrayImage
from sigray.io import storage
from sigray.io.document import open_document
from sigray.io.page import Page
from sigray.io.storage import StoragePath
from sigray.io.tables import read_table

IMAGE_EXTENSIONS = {
    *(".bmp", ".gif", ".heic", ".heif", ".j2k", ".jfif", ".jp2"),
    *(".jpeg", ".jpg", ".pdf", ".png", ".tif", ".tiff", ".webp"),
}
LABEL_TABLE_NAME = "signatures.csv"
_FORGER_ID_BY_LABEL = {"genuine": NO_FORGER, "forged": UNKNOWN_FORGER}


@dataclass(frozen=True)
class Sample:
    """An image file with one genuine or forged signature of `writer`."""

    path: StoragePath
    corpus: str
    writer: str
    forger_id: str
    split: Split

    @property
    def is_genuine(self) -> bool:
        return self.forger_id == NO_FORGER

    @property
    def label(self) -> tuple[str, str, bool]:
        """The values on which two samples with identical pixels must agree."""
        return self.corpus, self.writer, self.is_genuine


def discover_samples(sources: Sequence[StoragePath]) -> tuple[list[Sample], list[StoragePath]]:
    """Find the labeled signature images in `sources`.

    A writer's split comes from a label table, else from `writers.csv`, else from a hash.

    Args:
        sources: Label tables, or directories that contain any number of corpora and tables.

    Returns:
        The samples, and the paths of the images that have no label.

    Raises:
        UsageError: A source does not exist, or its labels or splits are invalid or ambiguous.
    """
    samples: dict[StoragePath, Sample] = {}
    image_paths: list[StoragePath] = []
    for source in sources:
        with storage.translate_storage_errors(source):
            if not storage.path_exists(source):
                raise UsageError(f"{source} does not exist.")
            source = source.resolve()
            is_directory = source.is_dir()
            paths = storage.list_files(source) if is_directory else []
            nearest_split_table = splits.find_split_table(source if is_directory else source.parent)
        labels: dict[StoragePath, Label] = {}
        for path in paths:
            suffix, stem = path.suffix.lower(), str(path.with_suffix("")).replace("\\", "/")
            if suffix in IMAGE_EXTENSIONS and not path.name.startswith("."):
                image_paths.append(path)
                if label := parse_label(stem):
                    labels[path] = label
            elif suffix in TRAJECTORY_SUFFIXES and (label := parse_trajectory_label(stem)):
                labels[path] = label
        explicit_splits: dict[WriterKey, Split] = {}
        label_tables = [path for path in paths if path.name == LABEL_TABLE_NAME]
        for table_path in label_tables if is_directory else [source]:
            table_labels, table_splits = _read_label_table(table_path)
            labels |= table_labels
            explicit_splits |= table_splits
        split_tables = [path for path in paths if path.name == SPLIT_TABLE_NAME]
        listed_splits = _merge_split_tables(nearest_split_table, split_tables, labels.values())
        for path, label in labels.items():
            key = label.corpus, label.writer
            split = explicit_splits.get(key) or listed_splits.get(normalize_writer_key(*key))
            samples[path] = Sample(path, *label, split or splits.assign_split_by_hash(label.writer))
    _check_writer_directories(samples.values())
    return list(samples.values()), [path for path in image_paths if path not in samples]


def _merge_split_tables(
    nearest_table: StoragePath | None, inner_tables: Sequence[StoragePath], labels: Iterable[Label]
) -> dict[WriterKey, Split]:
    """Read a source's split tables. Those inside the source override one above it."""
    merged = {}
    if nearest_table and nearest_table not in inner_tables:
        merged = splits.read_split_table(nearest_table)
    writers = {normalize_writer_key(label.corpus, label.writer): label for label in labels}
    for table_path in inner_tables:
        table_splits = splits.read_split_table(table_path)
        # Otherwise a renamed corpus would silently get different splits, assigned by hash.
        if writers and table_splits.keys().isdisjoint(writers):
            example = next(iter(writers.values()))
            raise UsageError(
                f"{table_path} lists none of the writers that were found, such as "
                f"{example.writer!r} of the corpus {example.corpus!r}."
            )
        merged |= table_splits
    return merged


def _check_writer_directories(samples: Iterable[Sample]) -> None:
    """Raise `UsageError` if two directories have the same corpus name and writer name."""
    directories: dict[WriterKey, StoragePath] = {}
    for sample in samples:
        directory, key = sample.path.parent.parent, (sample.corpus, sample.writer)
        is_user_layout = (directory.parent.name, directory.name) == key
        if is_user_layout and directories.setdefault(key, directory) != directory:
            raise UsageError(
                f"{directories[key]} and {directory} would count as one signer. Merge them if "
                f"they are one signer, or rename one of the directories named {sample.corpus}."
            )


def _read_label_table(path: StoragePath) -> tuple[dict[StoragePath, Label], dict[WriterKey, Split]]:
    """Return the label of each file in a table, and the splits that the table assigns."""
    labels: dict[StoragePath, Label] = {}
    writer_splits: dict[WriterKey, Split] = {}
    for row in read_table(path, ("file", "signer", "label")):
        forger_id = _FORGER_ID_BY_LABEL.get(row["label"].lower())
        if not row["file"] or not row["signer"] or forger_id is None:
            raise UsageError(
                f"{path}: each row needs a file, a signer and the label genuine or forged, got "
                f"file={row['file']!r}, signer={row['signer']!r}, label={row['label']!r}."
            )
        label = Label(path.parent.name, row["signer"], forger_id)
        image_path = path.parent / PureWindowsPath(row["file"]).as_posix()
        if labels.setdefault(image_path, label) != label:
            raise UsageError(f"{path} has conflicting labels for {row['file']}.")
        if role := row.get("role", ""):
            split = splits.parse_split(role, path)
            if writer_splits.setdefault((label.corpus, label.writer), split) is not split:
                raise UsageError(f"{path} assigns two roles to the signer {label.writer}.")
    return labels, writer_splits


def read_image(path: StoragePath) -> GrayImage:
    """Decode the first page of a local or remote file."""
    with storage.open_local_copy(path) as local_path:
        return decode_sample(local_path, path.suffix).pixels


def decode_sample(source: bytes | Path, suffix: str) -> Page:
    """Decode the first page of a file with the extension `suffix`, or render its trajectory."""
    if suffix.lower() in TRAJECTORY_SUFFIXES:
        return Page(
            1, render_trajectory(source if isinstance(source, bytes) else source.read_bytes())
        )
    return next(open_document(source).iter_pages())


def group_by_writer(samples: Iterable[Sample]) -> list[list[Sample]]:
    """Return the samples of each writer, in order of first appearance."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.corpus, sample.writer].append(sample)
    return list(groups.values())


def index_by_writer(samples: Sequence[Sample]) -> list[tuple[list[int], list[int]]]:
    """Return the indices in `samples` of each writer's genuine and forged signatures."""
    indices: dict[WriterKey, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, sample in enumerate(samples):
        indices[sample.corpus, sample.writer][0 if sample.is_genuine else 1].append(index)
    return list(indices.values())
