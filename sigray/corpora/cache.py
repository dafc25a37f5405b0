"""Parallel preprocessing of training images, cached in content-addressed Parquet shards."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigray.corpora.duplicates import DuplicateKind, compute_pixel_digest, find_duplicates
from sigray.corpora.pages import LabeledPage
from sigray.corpora.samples import Sample, decode_sample
from sigray.corpora.splits import Split
from sigray.errors import (
    ClusterError,
    MissingFileError,
    NoSignatureError,
    SigrayError,
    StorageError,
)
from sigray.imaging import GrayImage
from sigray.io import storage
from sigray.io.storage import StoragePath
from sigray.runtime.parallel import parallel_map

FILES_PER_SHARD = 64
SCHEMA = pa.schema({"digest": pa.string(), "problem": pa.string(), "array": pa.large_binary()})


@dataclass(frozen=True)
class Transform:
    """A preprocessing function with its cache key."""

    key: str
    """Identifies `apply` and its settings. It must change whenever the output would change."""
    apply: Callable[[GrayImage], np.ndarray]
    keeps_color: bool = False
    """Whether `apply` takes an RGB image if the file has color."""


@dataclass(frozen=True)
class CachedSample[ItemT: (Sample, LabeledPage)]:
    """The location of an item's preprocessed array, and the digest of its source pixels."""

    item: ItemT
    shard_path: StoragePath
    row_index: int
    digest: str


@dataclass(frozen=True)
class PreprocessedDataset[ItemT: (Sample, LabeledPage)]:
    """An index of cached arrays. It holds no pixels, so it is cheap to send to workers."""

    entries: list[CachedSample[ItemT]]
    skipped: dict[str, list[ItemT]]
    """The excluded items, by reason."""

    def get_items(self, *splits: Split) -> list[ItemT]:
        """Return the items that are in any of `splits`."""
        return [entry.item for entry in self.entries if entry.item.split in splits]

    def load_arrays(self, *splits: Split) -> Iterator[tuple[ItemT, np.ndarray]]:
        """Yield each item of `get_items(*splits)` with its array. Test items have no array."""
        selected = (entry for entry in self.entries if entry.item.split in splits)
        for shard_path, entries in groupby(selected, lambda entry: entry.shard_path):
            arrays = _read_shard(shard_path, ["array"])["array"]
            for entry in entries:
                yield entry.item, np.load(io.BytesIO(arrays[entry.row_index].as_py()))

    def compute_fingerprint(self) -> str:
        """Return a hash of the pixels, splits and labels that does not depend on file paths."""
        rows = [(entry.digest, entry.item.split.value, entry.item.label) for entry in self.entries]
        return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def preprocess_dataset[ItemT: (Sample, LabeledPage)](
    items: Sequence[ItemT],
    transform: Transform,
    cache_directory: StoragePath,
    keep_duplicates: bool = False,
    report_progress: Callable[[int, int], None] = lambda completed, total: None,
) -> PreprocessedDataset[ItemT]:
    """Preprocess `items`, on Ray if it is running, and exclude unusable and duplicate images.

    Test images are only hashed, so that their duplicates can be excluded from training.

    Args:
        items: The samples or pages.
        transform: The preprocessing to apply to each training and validation image.
        cache_directory: Where shards are read and written.
        keep_duplicates: Whether to keep identical images that have the same label and split.
        report_progress: Called with the completed and total item counts.

    Raises:
        ClusterError: A Ray worker cannot access a file that exists on the driver.
    """
    # A shard holds one writer's files, so a change to one writer invalidates no other shards.
    groups: dict[object, list[ItemT]] = defaultdict(list)
    for item in items:
        groups[item.corpus, getattr(item, "writer", "")].append(item)
    shards = [
        shard
        for group in groups.values()
        for shard in batched(group, FILES_PER_SHARD, strict=False)
    ]
    entries: dict[ItemT, CachedSample[ItemT]] = {}
    skipped: dict[str, list[ItemT]] = defaultdict(list)
    outputs = parallel_map(_build_shard, shards, (transform, cache_directory))
    for shard, (shard_path, rows) in zip(shards, outputs, strict=True):
        for row_index, (item, row) in enumerate(zip(shard, rows, strict=True)):
            if row["problem"] == MissingFileError.reason and storage.path_exists(item.path):
                raise ClusterError(f"A node cannot access {item.path}. Put it on shared storage.")
            if row["problem"]:
                skipped[row["problem"]].append(item)
            else:
                entries[item] = CachedSample(item, shard_path, row_index, row["digest"])
        report_progress(len(entries) + sum(map(len, skipped.values())), len(items))

    digests = {item: entries[item].digest for item in items if item in entries}
    for item, kind, _ in find_duplicates(digests, protect_held_out=True):
        if not (keep_duplicates and kind is DuplicateKind.REPEAT):
            skipped[kind].append(entries.pop(item).item)
    return PreprocessedDataset([entries[item] for item in items if item in entries], dict(skipped))


def _read_shard(path: StoragePath, columns: list[str]) -> pa.Table:
    return pq.read_table(pa.BufferReader(storage.read_bytes(path)), columns=columns)


def _build_shard(
    items: Sequence[Sample | LabeledPage], shared: tuple[Transform, StoragePath]
) -> tuple[StoragePath, list[dict[str, Any]]]:
    """Write the shard of `items` unless it is cached. Return its path and rows without arrays."""
    transform, cache_directory = shared
    files = [(_read_if_exists(item.path), item.split is not Split.TEST) for item in items]
    key = hashlib.sha256(transform.key.encode())
    for content, needs_array in files:
        key.update(hashlib.sha256(content or b"").digest() + bytes([content is None, needs_array]))
    columns = ["digest", "problem"]
    if storage.path_exists(path := cache_directory / f"{key.hexdigest()[:32]}.parquet"):
        return path, _read_shard(path, columns).to_pylist()
    rows = [
        _build_row(item.path, *file, transform) for item, file in zip(items, files, strict=True)
    ]
    table = pa.Table.from_pylist(rows, SCHEMA)
    pq.write_table(table, buffer := io.BytesIO(), compression="zstd")
    storage.write_atomically(path, buffer.getvalue())
    return path, table.select(columns).to_pylist()


def _read_if_exists(path: StoragePath) -> bytes | None:
    try:
        return storage.read_bytes(path)
    except OSError, StorageError:
        # A storage outage must fail the run instead of silently reducing the dataset.
        if storage.path_exists(path):
            raise
        return None


def _build_row(
    path: StoragePath, content: bytes | None, needs_array: bool, transform: Transform
) -> dict[str, Any]:
    try:
        if content is None:
            raise MissingFileError
        page = decode_sample(content, path.suffix)
        image = page.pixels
        if not needs_array:
            return {"digest": compute_pixel_digest(image)}
        np.save(
            buffer := io.BytesIO(),
            transform.apply(page.image if transform.keeps_color else image),
            allow_pickle=False,
        )
        return {"digest": compute_pixel_digest(image), "array": buffer.getvalue()}
    except SigrayError as error:
        reason = "blank" if isinstance(error, NoSignatureError) else error.reason.replace("_", " ")
        return {"digest": "", "problem": reason}
