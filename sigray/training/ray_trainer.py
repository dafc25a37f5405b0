"""The trainer that runs on Ray Train, and the only user of Ray Train's private names.

This module imports Ray, so import it inside `open_ray_session`, which configures Ray first.
"""

import ipaddress
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import ray
import torch
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _setup_torch_process_group, _TorchBackend
from ray.util.queue import Empty, Queue

from sigray.errors import ClusterError
from sigray.io.arrow_filesystem import resolve_arrow_filesystem
from sigray.io.storage import StoragePath, copy_directory
from sigray.runtime.cluster import get_error_summary
from sigray.runtime.ray_compat import get_session_directory
from sigray.training.loop import Progress, TrainingState, load_averaged_weights, run_training_loop
from sigray.training.scaling import WorkerAllocation
from sigray.training.stage import Stage
from sigray.training.trainer import deserialize_state

STATE_FILE_NAME = "state.pt"
MAX_RESTARTS = 3


@dataclass(frozen=True)
class RayTrainer:
    """A `Trainer` that runs data-parallel workers on Ray Train and replaces those that fail."""

    allocation: WorkerAllocation

    @property
    def worker_count(self) -> int:
        return self.allocation.worker_count

    def __str__(self) -> str:
        return str(self.allocation)

    def fit(
        self, stage: Stage, checkpoint_directory: StoragePath, checkpoint_interval: int
    ) -> Iterator[Progress]:
        """See `Trainer.fit`. Raises `ClusterError` if the stage fails after `MAX_RESTARTS`."""
        # Workers send their progress to the driver, so that only the driver connects to MLflow.
        driver_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        queue = Queue(actor_options={"num_cpus": 0, "label_selector": driver_node})
        is_loopback = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback  # type: ignore[no-untyped-call]
        filesystem, storage_path = resolve_arrow_filesystem(checkpoint_directory)
        run_directory = checkpoint_directory / stage.name
        trainer = TorchTrainer(
            lambda: _run_worker(
                stage, run_directory, checkpoint_interval, self.allocation.thread_count, queue
            ),
            torch_config=_LoopbackConfig() if is_loopback else TorchConfig(),
            scaling_config=build_scaling_config(self.allocation),
            # Ray Train resumes a run whose name and storage path already exist.
            run_config=train.RunConfig(
                name=stage.name,
                storage_path=storage_path,
                storage_filesystem=filesystem,
                failure_config=train.FailureConfig(max_failures=MAX_RESTARTS),
                checkpoint_config=train.CheckpointConfig(num_to_keep=1),
            ),
        )
        future = _fit_in_background(trainer)
        try:
            while not (future.done() and queue.empty()):
                with suppress(Empty):
                    yield Progress(**queue.get(timeout=0.5))
            state = _read_checkpoint(future.result().checkpoint)
        except train.TrainingFailedError as error:
            message = f"Stage {stage.name!r} failed {MAX_RESTARTS + 1} times"
            raise ClusterError(f"{message}: {get_error_summary(error)}") from error
        finally:
            queue.shutdown(force=True)
        load_averaged_weights(stage.network, state)


def build_scaling_config(allocation: WorkerAllocation) -> train.ScalingConfig:
    """Convert `allocation` for Ray Train, which uses NCCL with GPUs and Gloo without."""
    return train.ScalingConfig(
        num_workers=allocation.worker_count,
        use_gpu=allocation.use_gpu,
        resources_per_worker=allocation.resources,
        placement_strategy="PACK" if allocation.use_gpu else "SPREAD",
    )


def _fit_in_background(trainer: TorchTrainer) -> Future[Any]:
    """Run `trainer.fit` in a daemon thread. In the main thread it turns Ctrl-C into exit code 0."""
    future: Future[Any] = Future()

    def run_trainer() -> None:
        try:
            future.set_result(trainer.fit())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_trainer, daemon=True).start()
    return future


def _run_worker(
    stage: Stage,
    run_directory: StoragePath,
    checkpoint_interval: int,
    thread_count: int,
    queue: Queue,
) -> None:
    """Run the training loop in a worker. Rank 0 saves checkpoints and puts progress on `queue`."""
    torch.set_num_threads(thread_count)
    cv2.setNumThreads(thread_count)
    upload_checkpoint = partial(_upload_checkpoint, run_directory)
    is_rank_zero = train.get_context().get_world_rank() == 0
    saved_state = _read_checkpoint(checkpoint) if (checkpoint := train.get_checkpoint()) else None
    for progress, state in run_training_loop(stage, get_device(), checkpoint_interval, saved_state):
        with tempfile.TemporaryDirectory() as directory:
            if is_rank_zero:
                torch.save(state, Path(directory, STATE_FILE_NAME))
            checkpoint = train.Checkpoint.from_directory(directory) if is_rank_zero else None
            train.report(progress.metrics, checkpoint, checkpoint_upload_fn=upload_checkpoint)
        # Block until the controller has recorded the checkpoint; only then can a restart use it.
        train.get_all_reported_checkpoints()
        if is_rank_zero:
            queue.put(vars(progress))  # A dict, so that the queue's actor does not import torch.


def _upload_checkpoint(
    run_directory: StoragePath, checkpoint: train.Checkpoint, name: str
) -> train.Checkpoint:
    """Replace Ray Train's upload, whose `pyarrow.fs.copy_files` ignores errors from `close`."""
    copy_directory(Path(checkpoint.path), run_directory / name)
    filesystem, path = resolve_arrow_filesystem(run_directory / name)
    return train.Checkpoint(path, filesystem)


def _read_checkpoint(checkpoint: train.Checkpoint) -> TrainingState:
    with checkpoint.as_directory() as directory:
        return deserialize_state(Path(directory, STATE_FILE_NAME).read_bytes())


class _LoopbackConfig(TorchConfig):
    """Makes the workers of a single machine rendezvous through a file.

    torch's default TCP store is unauthenticated and listens on every network interface.
    """

    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _LoopbackBackend


class _LoopbackBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        rendezvous_uri = Path(get_session_directory(), f"rendezvous-{uuid.uuid4().hex}").as_uri()
        ranks = range(len(worker_group))

        def join_group(rank: int) -> None:
            loopback = socket.if_indextoname(1)
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
            _setup_torch_process_group(backend, rank, len(ranks), rendezvous_uri)

        ray.get([worker_group.execute_single_async(rank, join_group, rank) for rank in ranks])
