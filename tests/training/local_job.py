"""Compare training on a local Ray with training in one process, and print the result as JSON.

Run this only through `run_isolated`. The argument is a directory for checkpoints.
"""

import json
import sys
from pathlib import Path

import numpy as np
from torch.nn.utils import parameters_to_vector

from sigray.corpora.triplets import Triplets, WriterIndices
from sigray.training.run import open_trainer
from sigray.training.trainer import LocalTrainer
from tests.training.toy_stages import build_single_step_stage


def compute_gradient(batch_size, trainer, checkpoint_directory):
    stage = build_single_step_stage(batch_size)
    initial_weights = parameters_to_vector(stage.network.parameters()).detach()
    list(trainer.fit(stage, checkpoint_directory, 1))
    return initial_weights - parameters_to_vector(stage.network.parameters()).detach()


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def main(directory):
    full_batch_gradient = compute_gradient(4, LocalTrainer(), directory / "full-batch")
    half_batch_gradient = compute_gradient(2, LocalTrainer(), directory / "half-batch")
    triplets = Triplets(
        [WriterIndices(np.arange(24) + start, np.arange(24, 54) + start) for start in (0, 54)]
    )
    batch_indices = range(1, 1200, 2)
    local_batches = np.stack(list(triplets.iter_batches(batch_indices, 1024)))
    with open_trainer(2, None) as trainer:
        two_worker_gradient = compute_gradient(2, trainer, directory / "two-workers")
        ray_batches = np.stack(list(triplets.iter_batches(batch_indices, 1024)))
    report = {
        "two_worker_error": compute_relative_error(two_worker_gradient, full_batch_gradient),
        "half_batch_error": compute_relative_error(half_batch_gradient, full_batch_gradient),
        "are_triplets_equal": np.array_equal(ray_batches, local_batches),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
