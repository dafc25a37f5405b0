"""Time corpus preprocessing, and `strokes` training steps with and without Ray Train."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.speed.timing import time_call
from benchmarks.speed.workload import Metrics, Workload
from sigray.corpora.cache import preprocess_dataset
from sigray.corpora.samples import Sample, discover_samples
from sigray.corpora.splits import Split
from sigray.io.storage import StoragePath
from sigray.runtime.cluster import get_cpu_count
from sigray.training.job import Job
from sigray.training.loop import Progress, run_training_loop
from sigray.training.run import open_trainer
from sigray.training.settings import BatchSettings
from sigray.training.stage import Batch, BatchSource, Stage
from sigray.training.strokes.data import INK_TRANSFORM, SAMPLES_PER_CLASS, WRITERS_PER_BATCH
from sigray.training.strokes.recipe import STROKES

CHECKPOINT_INTERVAL = 10
WARMUP_STEP_COUNT = 3
ROUND_COUNT = 3
"""The two trainers alternate, so that a temporary slowdown of the machine affects both."""


def measure_section(workload: Workload) -> Metrics:
    cache_directory, preprocessing_times = workload.directory / "prepared", []
    for writer_count in workload.scale_count(40, WRITERS_PER_BATCH), WRITERS_PER_BATCH:
        corpus_directory = workload.create_corpus(writer_count, workload.scale_count(8))
        samples = [
            replace(sample, split=Split.TRAIN) for sample in discover_samples([corpus_directory])[0]
        ]
        uncached_seconds, cached_seconds = (
            time_call(preprocess_dataset, samples, INK_TRANSFORM, cache_directory) for _ in range(2)
        )
        preprocessing_times.append(
            {"signatures": len(samples), "first": uncached_seconds, "again": cached_seconds}
        )

    torch.set_num_threads(get_cpu_count())
    cv2.setNumThreads(get_cpu_count())
    interval = workload.scale_count(CHECKPOINT_INTERVAL)
    stage = _capture_stage(samples, workload.directory, 2 * interval + 1)

    def fit_locally(stage: Stage) -> None:
        list(run_training_loop(stage, torch.device("cpu"), interval))

    def fit_on_ray(stage: Stage) -> None:
        with open_trainer(1, None) as trainer:
            list(trainer.fit(stage, Path(tempfile.mkdtemp(dir=workload.directory)), interval))

    rounds = [
        {
            name: _time_steps(
                fit_stage, stage, interval, workload.directory / f"{name}-{index}.txt"
            )
            for name, fit_stage in (("bare", fit_locally), ("ray", fit_on_ray))
        }
        for index in range(workload.scale_count(ROUND_COUNT, 1))
    ]
    return {
        "prepare": preprocessing_times[::-1],
        "checkpoint_steps": BatchSettings().checkpoint_steps,
        "rounds": len(rounds),
        **{name: _average_runs([runs[name] for runs in rounds]) for name in rounds[0]},
    }


def _average_runs(runs: list[Metrics]) -> Metrics:
    """Average the runs, and add the images per second at the default checkpoint interval."""
    means = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    step_seconds = means["step"] + means["checkpoint"] / BatchSettings().checkpoint_steps
    return means | {"rate": 2 * SAMPLES_PER_CLASS * WRITERS_PER_BATCH / step_seconds}


class _StageCapturingTrainer(Exception):
    """A trainer that saves the stage it is given and raises itself to abort the recipe."""

    worker_count = 1
    stage: Stage

    def fit(
        self, stage: Stage, checkpoint_directory: StoragePath, checkpoint_interval: int
    ) -> Iterator[Progress]:
        self.stage = stage
        raise self


def _capture_stage(samples: list[Sample], directory: Path, step_count: int) -> Stage:
    """Return the stage that the `strokes` recipe builds, without training it."""
    settings = BatchSettings(steps=step_count, pretrained=False)
    try:
        STROKES.train(Job(settings, samples, [], directory, _StageCapturingTrainer(), directory))
    except _StageCapturingTrainer as trainer:
        return trainer.stage
    raise AssertionError("The strokes recipe did not call Job.fit.")


def _time_steps(
    fit_stage: Callable[[Stage], None], stage: Stage, checkpoint_interval: int, log_path: Path
) -> Metrics:
    """Return the seconds of a "step", a "checkpoint", and the startup and shutdown "around" them.

    The training process writes a timestamp to `log_path` for each batch. This times steps and
    checkpoints separately, so a short run predicts the throughput at any checkpoint interval.
    """

    def create_logged_source() -> BatchSource:
        batch_source = stage.create_batch_source()

        def iter_batches(batch_indices: range) -> Iterator[Batch]:
            for batch in batch_source.iter_batches(batch_indices):
                with log_path.open("a") as file:
                    print(time.time(), file=file)
                yield batch

        return replace(batch_source, iter_batches=iter_batches)

    total_seconds = time_call(fit_stage, replace(stage, create_batch_source=create_logged_source))
    durations = np.diff(np.loadtxt(log_path))
    checkpoint_indices = [checkpoint_interval - 1, 2 * checkpoint_interval - 1]
    warmup_count = min(WARMUP_STEP_COUNT, checkpoint_interval - 1)
    step_seconds = np.delete(durations, checkpoint_indices)[warmup_count:].mean()
    return {
        "step": step_seconds,
        "checkpoint": max(durations[checkpoint_indices].mean() - step_seconds, 0),
        "around": max(total_seconds - durations.sum() - step_seconds, 0),
    }
