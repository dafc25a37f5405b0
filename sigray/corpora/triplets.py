"""Triplets of sample indices: a genuine anchor, a genuine positive and a forged negative."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sigray.corpora.samples import Sample, index_by_writer
from sigray.runtime.cluster import is_ray_running

MAX_SAMPLES_PER_CLASS = 100
"""The limit on a writer's genuine signatures, and on forgeries. Triplet count is cubic in it."""
IMPOSTOR_COUNT = 30
"""How many signatures of other writers serve as negatives for a writer without forgeries."""
ROWS_PER_BLOCK = 2**18
_COLUMNS = ("anchor", "positive", "negative")


class WriterIndices(NamedTuple):
    """The sample indices of one writer's genuine signatures and forgeries."""

    genuine: np.ndarray
    forged: np.ndarray


def build_triplet_groups(samples: Sequence[Sample], seed: int = 0) -> list[WriterIndices]:
    """Return the indices in `samples` of each writer who has at least one triplet."""
    all_genuine = np.flatnonzero([sample.is_genuine for sample in samples])
    rng, groups = np.random.default_rng(seed), []
    for genuine, forged in index_by_writer(samples):
        forged = forged or [*rng.permutation(np.setdiff1d(all_genuine, genuine))[:IMPOSTOR_COUNT]]
        if len(genuine) > 1 and forged:
            limited = (np.array(indices[:MAX_SAMPLES_PER_CLASS]) for indices in (genuine, forged))
            groups.append(WriterIndices(*limited))
    return groups


@dataclass(frozen=True)
class Triplets:
    """An infinite, randomly accessible sequence of triplets that is reshuffled in each epoch.

    An epoch combines every unordered pair of a writer's genuine signatures with every forgery.

    Attributes:
        groups: The samples of each writer.
        split_range: The fraction of each writer's shuffled triplets to use. For example,
            (0, 2/3) and (2/3, 1) are disjoint and together complete.
        run_length: The maximum length of a run of one writer's triplets. Long runs reduce the
            number of distinct images in a batch.
        seed: Determines the split and the order.
    """

    groups: Sequence[WriterIndices]
    split_range: tuple[float, float] = (0, 1)
    run_length: int = 1024
    seed: int = 0

    def __len__(self) -> int:
        """Return the number of triplets in one epoch."""
        return int(self._runs[:, 2].sum())

    def get_rows(self, start: int, stop: int) -> np.ndarray:
        """Return the triplets from `start` to `stop`, with shape [stop - start, 3]."""
        chunks = []
        while start < stop:
            epoch, offset = divmod(start, len(self))
            runs = np.random.default_rng([self.seed, epoch]).permutation(self._runs)
            run_ends = runs[:, 2].cumsum()
            writer, run_start, run_size = runs[run_index := run_ends.searchsorted(offset, "right")]
            remaining = int(run_ends[run_index] - offset)
            ids = self._shuffle_triplet_ids(writer, epoch)[run_start + run_size - remaining :]
            genuine, forged = self.groups[writer]
            pair, negative = np.divmod(ids[: min(remaining, stop - start)], len(forged))
            anchor, positive = (genuine[side[pair]] for side in np.triu_indices(len(genuine), 1))
            chunks.append(np.column_stack([anchor, positive, forged[negative]]))
            start += len(pair)
        return np.concatenate(chunks).astype(np.int32)

    def iter_epoch(self) -> Iterator[np.ndarray]:
        """Yield every triplet once, in arrays of at most `run_length` rows."""
        starts = range(0, len(self), self.run_length)
        batches = self.iter_batches(range(len(starts)), self.run_length)
        for start, rows in zip(starts, batches, strict=True):
            yield rows[: len(self) - start]

    def iter_batches(self, batch_indices: range, batch_size: int) -> Iterator[np.ndarray]:
        """Yield the given batches, each [batch_size, 3]. Ray Data computes them if Ray runs."""

        def get_batch(index: int) -> np.ndarray:
            return self.get_rows(index * batch_size, (index + 1) * batch_size)

        if not is_ray_running() or not batch_indices:
            yield from map(get_batch, batch_indices)
            return
        import ray.data

        batches_per_block = max(ROWS_PER_BLOCK // batch_size, 1)

        def expand_block(block: Any) -> Iterator[dict[str, np.ndarray]]:
            for start in block["start"]:
                indices = batch_indices[start : start + batches_per_block]
                rows = np.concatenate([get_batch(index) for index in indices])
                yield dict(zip(_COLUMNS, rows.T.copy(), strict=True))

        starts = [{"start": start} for start in range(0, len(batch_indices), batches_per_block)]
        dataset = ray.data.from_items(starts, override_num_blocks=len(starts))
        dataset.context.execution_options.preserve_order = True
        # One task is faster than a training worker, and fits in the CPU that workers leave free.
        pool = ray.data.TaskPoolStrategy(size=1)
        expanded = dataset.map_batches(expand_block, batch_size=None, compute=pool, num_cpus=0.25)
        for batch in expanded.iter_batches(batch_size=batch_size):
            yield np.column_stack([batch[column] for column in _COLUMNS])

    def _get_split_bounds(self, group: WriterIndices) -> tuple[int, int, int]:
        """Return a writer's triplet count, and the start and stop of `split_range` within it."""
        count = math.comb(len(group.genuine), 2) * len(group.forged)
        return count, round(self.split_range[0] * count), round(self.split_range[1] * count)

    def _shuffle_triplet_ids(self, writer: int, epoch: int) -> np.ndarray:
        count, start, stop = self._get_split_bounds(self.groups[writer])
        ids = np.random.default_rng([self.seed, writer, 0, 1]).permutation(count)[start:stop]
        return np.random.default_rng([self.seed, writer, epoch, 2]).permutation(ids)

    @cached_property
    def _runs(self) -> np.ndarray:
        """[run_count, 3]: the writer index, the offset in the writer's triplets, and the length."""
        sizes = (stop - start for _, start, stop in map(self._get_split_bounds, self.groups))
        runs = [
            (writer, offset, min(self.run_length, size - offset))
            for writer, size in enumerate(sizes)
            for offset in range(0, size, self.run_length)
        ]
        return np.array(runs, np.int64).reshape(-1, 3)
