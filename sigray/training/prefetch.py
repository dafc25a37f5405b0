"""Batch prefetching in subprocesses, so that a GPU does not wait for data."""

import mmap
import multiprocessing
from collections.abc import Iterator

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

from sigray.training.stage import Batch, BatchSource

PREFETCH_FACTOR = 2


class _SharedBatches(Dataset[Batch]):
    """Writes batches to a ring of slots in anonymous shared memory.

    A pipe is too slow for large batches. Torch's own shared memory is in /dev/shm, which is small
    in containers, and the loader hangs when it is full.
    """

    def __init__(
        self, source: BatchSource, indices: range, example: Batch, slot_count: int
    ) -> None:
        self.source, self.indices = source, indices
        self.slots = [
            [np.ndarray(a.shape, a.dtype, mmap.mmap(-1, max(a.nbytes, 1))) for a in example]
            for _ in range(slot_count)
        ]

    def get_slot(self, position: int) -> Batch:
        return self.slots[position % len(self.slots)]

    def __getitem__(self, position: int) -> Batch:
        """Build a batch. Return it if it does not fit its slot, and otherwise an empty list."""
        (batch,) = self.source.iter_batches(self.indices[position : position + 1])
        slot = self.get_slot(position)
        if [(a.shape, a.dtype) for a in batch] != [(a.shape, a.dtype) for a in slot]:
            return batch
        for destination, array in zip(slot, batch, strict=True):
            destination[...] = array
        return []


def prefetch_batches(
    batch_source: BatchSource, batch_indices: range, loader_worker_count: int
) -> Iterator[Batch]:
    """Yield the batches of `batch_source.iter_batches(batch_indices)`, in the same order.

    They are built by `loader_worker_count` forked subprocesses. They are built in this process if
    that count is 0, the source does not support prefetching, or the platform cannot fork.
    """
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    if not (loader_worker_count and batch_source.supports_prefetch and can_fork and batch_indices):
        yield from batch_source.iter_batches(batch_indices)
        return
    (first_batch,) = batch_source.iter_batches(batch_indices[:1])
    yield first_batch
    # The loader has at most this many batches outstanding, counting the one being copied.
    slot_count = PREFETCH_FACTOR * loader_worker_count + 1
    dataset = _SharedBatches(batch_source, batch_indices[1:], first_batch, slot_count)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=range(len(dataset.indices)),
        num_workers=loader_worker_count,
        prefetch_factor=PREFETCH_FACTOR,
        multiprocessing_context="fork",
        collate_fn=list,
    )
    thread_count = cv2.getNumThreads()
    # Forking shares the data without a copy, but OpenCV's thread pool is not fork-safe.
    cv2.setNumThreads(0)
    try:
        for position, batch in enumerate(loader):
            yield batch or [array.copy() for array in dataset.get_slot(position)]
    finally:
        cv2.setNumThreads(thread_count)
