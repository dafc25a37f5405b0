"""The trainer interface, and the trainer that runs in the current process."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch

from sigray.io.storage import StoragePath, path_exists, read_bytes, write_atomically
from sigray.training.loop import Progress, TrainingState, load_averaged_weights, run_training_loop
from sigray.training.stage import Stage


class Trainer(Protocol):
    """Runs the training loop on `worker_count` workers, and stores its checkpoints."""

    @property
    def worker_count(self) -> int: ...

    def fit(
        self, stage: Stage, checkpoint_directory: StoragePath, checkpoint_interval: int
    ) -> Iterator[Progress]:
        """Train `stage.network` in place, and yield the progress after each checkpoint.

        Training resumes from the checkpoint in `checkpoint_directory`, if there is one. The network
        has its final weights once the iterator is exhausted.
        """


def deserialize_state(content: bytes) -> TrainingState:
    """Load a checkpoint onto the CPU without executing pickled code."""
    state: TrainingState = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    return state


@dataclass(frozen=True)
class LocalTrainer:
    """A `Trainer` that runs in this process, on a GPU if one is available."""

    worker_count: int = 1

    def __str__(self) -> str:
        return f"this process's {_get_device().type.upper()}"

    def fit(
        self, stage: Stage, checkpoint_directory: StoragePath, checkpoint_interval: int
    ) -> Iterator[Progress]:
        """See `Trainer.fit`."""
        path = checkpoint_directory / f"{stage.name}.pt"
        state = deserialize_state(read_bytes(path)) if path_exists(path) else None
        checkpoints = run_training_loop(stage, _get_device(), checkpoint_interval, state)
        for progress, state in checkpoints:
            torch.save(state, buffer := io.BytesIO())
            write_atomically(path, buffer.getvalue())
            yield progress
        load_averaged_weights(stage.network, deserialize_state(read_bytes(path)))


def _get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
