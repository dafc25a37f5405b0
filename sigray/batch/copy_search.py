"""Find signatures that appear on more than one document of a batch, regardless of claims."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import IO, cast

import numpy as np

from sigray.batch.neighbors import find_nearest_neighbors
from sigray.batch.planning import Task
from sigray.batch.worker import DocumentLoader, suppress_document_errors
from sigray.imaging import InkMap
from sigray.io.file_entry import FileEntry
from sigray.io.storage import StoragePath
from sigray.runtime.cluster import get_cpu_count
from sigray.verification.analysis import DocumentAnalysis
from sigray.verification.copy_detection import MIN_BATCH_COPY_SCORE, find_copy_source
from sigray.verification.fingerprints import (
    Fingerprint,
    SignatureLocation,
    compute_similarity_matrix,
)
from sigray.verification.rescans import is_same_document

SIGNATURES_PER_CHUNK = 64


@dataclass(eq=False, slots=True)
class _SignatureNode:
    """A union-find node for one signature on one physical document.

    Attributes:
        occurrences: Where it appears. Identical files and rescans each add an occurrence.
        content_id: Equal for signatures in byte-identical files.
        spool_offset: Position of its pickled fingerprint in the spool file.
        copy_source: Name of another document that has the same signature.
        parent: The node that it was merged into, or None for a root.
    """

    occurrences: list[tuple[Task, SignatureLocation]]
    content_id: int
    spool_offset: int
    copy_source: str | None = None
    parent: _SignatureNode | None = None

    @property
    def task(self) -> Task:
        return self.occurrences[0][0]

    def find_root(self) -> _SignatureNode:
        node = self
        while node.parent:
            node = node.parent
        return node


type _NodePair = tuple[_SignatureNode, _SignatureNode]


def find_copy_sources(
    analyses: Iterable[tuple[Task, DocumentAnalysis | None]],
    root: StoragePath,
    work_directory: Path,
) -> dict[str, dict[SignatureLocation, str]]:
    """Find the copied signatures. Identical files and rescans of one document are not copies.

    Args:
        analyses: Each task with its analysis, or with None if its document was unreadable.
        root: The directory that document paths are relative to.
        work_directory: Holds a temporary spool file of fingerprints, to bound memory use.

    Returns:
        For each document that has a copy, by name, the other document for each copied signature.
    """
    with (
        tempfile.TemporaryFile(dir=work_directory) as spool,
        closing(DocumentLoader(root)) as first_loader,
        closing(DocumentLoader(root)) as second_loader,
    ):

        @cache
        def is_rescan_pair(first_entry: FileEntry, second_entry: FileEntry) -> bool:
            with (
                suppress_document_errors(),
                first_loader.open_document(first_entry) as first,
                second_loader.open_document(second_entry) as second,
            ):
                page_pairs = zip(first.iter_pages(), second.iter_pages(), strict=True)
                return first.page_count == second.page_count and is_same_document(
                    (left.pixels, right.pixels) for left, right in page_pairs
                )
            return False  # One of the files is unreadable.

        nodes = active_nodes = _spool_fingerprints(analyses, spool)
        # Rescans are each other's nearest neighbors and can displace a true copy from the
        # candidates, so repeat the search after every round that merged some.
        while len(active_nodes) > 1 and (
            merged_nodes := _resolve_pairs(
                _find_matching_pairs(active_nodes, spool), is_rescan_pair
            )
        ):
            active_nodes = [
                node
                for node in active_nodes
                if (node in merged_nodes or node.copy_source) and not node.parent
            ]
    copy_sources: dict[str, dict[SignatureLocation, str]] = {}
    for node in nodes:
        if node.copy_source and not node.parent:
            for task, location in node.occurrences:
                copy_sources.setdefault(task.entry.name, {})[location] = node.copy_source
    return copy_sources


def _spool_fingerprints(
    analyses: Iterable[tuple[Task, DocumentAnalysis | None]], spool: IO[bytes]
) -> list[_SignatureNode]:
    """Write each distinct signature's fingerprint to `spool`, and return its node."""
    content_ids: dict[str | None, int] = {}
    nodes: dict[tuple[int, SignatureLocation], _SignatureNode] = {}
    for task, analysis in analyses:
        if analysis is None:
            continue
        content_id = content_ids.setdefault(analysis.sha256, len(content_ids))
        for location, fingerprint in analysis.fingerprints.items():
            if (content_id, location) not in nodes:
                nodes[content_id, location] = _SignatureNode([], content_id, spool.tell())
                pickle.dump(fingerprint, spool)
            nodes[content_id, location].occurrences.append((task, location))
    return list(nodes.values())


def _find_matching_pairs(nodes: list[_SignatureNode], spool: IO[bytes]) -> Iterator[_NodePair]:
    """Pair each node with the node that has the same signature, if there is one.

    Alignment is slow, so only a node's nearest neighbors by descriptor are candidates.
    """

    def load_fingerprint(index: int) -> Fingerprint:
        spool.seek(nodes[index].spool_offset)
        return cast(Fingerprint, pickle.load(spool))

    def load_thumbnails(indices: Iterable[int]) -> list[InkMap]:
        return [load_fingerprint(index).decode_thumbnail() for index in indices if index >= 0]

    indices_by_signer = defaultdict(list)
    for index, node in enumerate(nodes):
        for signer in sorted(node.task.signers):
            indices_by_signer[signer].append(index)
    descriptors = (load_fingerprint(index).descriptor for index in range(len(nodes)))
    neighbors = find_nearest_neighbors(
        np.fromiter(descriptors, (np.float32, len(load_fingerprint(0).descriptor)), len(nodes)),
        np.array([node.content_id for node in nodes]),
        compute_similarity_matrix,
        map(np.array, indices_by_signer.values()),
    )
    find_source = partial(find_copy_source, min_score=MIN_BATCH_COPY_SCORE)
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        for chunk in batched(range(len(nodes)), SIGNATURES_PER_CHUNK, strict=False):
            candidates = (load_thumbnails(neighbors[index]) for index in chunk)
            ranks = executor.map(find_source, load_thumbnails(chunk), candidates)
            for index, rank in zip(chunk, ranks, strict=True):
                if rank is not None:
                    yield nodes[index], nodes[neighbors[index, rank]]


def _resolve_pairs(
    pairs: Iterable[_NodePair], is_rescan_pair: Callable[[FileEntry, FileEntry], bool]
) -> set[_SignatureNode]:
    """Merge each pair of rescans and mark every other pair as copies.

    Returns:
        The nodes that another node was merged into.
    """
    merged_nodes = set()
    for pair in pairs:
        first, second = (node.find_root() for node in pair)
        if first is second or (first.copy_source and second.copy_source):
            continue
        if is_rescan_pair(first.task.entry, second.task.entry):
            first.occurrences += second.occurrences
            first.copy_source, second.parent = first.copy_source or second.copy_source, first
            merged_nodes.add(first)
        else:  # The original cannot be identified, so each is the other's source.
            first.copy_source = first.copy_source or second.task.entry.name
            second.copy_source = second.copy_source or first.task.entry.name
    return merged_nodes
