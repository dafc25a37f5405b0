"""Training stages. A recipe defines each stage's network, data and optimizer; a trainer fits it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

type Batch = Sequence[np.ndarray]
type BatchSampler = Callable[[np.random.Generator], Batch]
type Metrics = dict[str, torch.Tensor]
"""The scalars that a network returns for a batch: "loss", and any other values to log."""

VALIDATION_BATCH_COUNT = 6


def convert_to_tensors(batch: Batch, device: torch.device) -> list[torch.Tensor]:
    """Copy each array of `batch` to `device`."""
    return [torch.tensor(array, device=device) for array in batch]


@dataclass(frozen=True)
class BatchSource:
    """The training and validation data of a stage.

    Attributes:
        iter_batches: Yields the training batches with the given indices. A batch must depend only
            on its index, so that workers can divide the batches and a resumed run gets the same
            data as an uninterrupted one.
        validation_batches: Evaluated at each checkpoint.
        supports_prefetch: Whether subprocesses may call `iter_batches`, with one index per call.
        load_batch: Turns a batch into the network's arguments, and may augment it on the device.
    """

    iter_batches: Callable[[range], Iterable[Batch]]
    validation_batches: Sequence[Batch] = ()
    supports_prefetch: bool = False
    load_batch: Callable[[Batch, torch.device], list[torch.Tensor]] = convert_to_tensors

    @classmethod
    def from_samplers(
        cls, training_sampler: BatchSampler, validation_sampler: BatchSampler | None, seed: int
    ) -> BatchSource:
        """Build a source whose random generator is seeded by `seed` and the batch index."""

        def sample_batches(sampler: BatchSampler, indices: range) -> Iterable[Batch]:
            return (sampler(np.random.default_rng([seed, index])) for index in indices)

        indices = range(VALIDATION_BATCH_COUNT)
        validation = list(sample_batches(validation_sampler, indices)) if validation_sampler else []
        return cls(partial(sample_batches, training_sampler), validation, supports_prefetch=True)


@dataclass(frozen=True)
class OptimizerConfig:
    """How a stage updates its weights.

    Attributes:
        create_optimizer: Builds the optimizer from the trainable parameters, keyed by name.
        schedule: Maps `(step, step_count)` to a multiplier of the stage's learning rate.
        max_grad_norm: The gradient norm to clip to, or None for no clipping.
        ema_decay: The decay of the exponential moving average (EMA) of the weights. The stage's
            final weights are this average; 0 disables averaging.
    """

    create_optimizer: Callable[[dict[str, nn.Parameter]], torch.optim.Optimizer]
    schedule: Callable[[int, int], float] = lambda step, step_count: 1
    max_grad_norm: float | None = None
    ema_decay: float = 0


def group_by_weight_decay(parameters: dict[str, nn.Parameter]) -> list[dict[str, Any]]:
    """Return AdamW parameter groups in which kernels decay, and biases and gains do not."""
    return [
        {"params": [p for p in parameters.values() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in parameters.values() if p.ndim <= 1], "weight_decay": 0.0},
    ]


def compute_trapezoid_schedule(step: int, step_count: int, decay_ratio: float = 0.4) -> float:
    """Return a learning rate multiplier with linear warmup, a constant phase and linear decay.

    Warmup takes a tenth of the steps, at most 40. Decay takes the last `decay_ratio` of the steps.
    """
    warmup = (step + 1) / min(40, step_count / 10)
    return min(warmup, 1, (step_count - step) / (decay_ratio * step_count))


ADAM = OptimizerConfig(lambda parameters: torch.optim.Adam(parameters.values(), fused=True))
ADAMW_WITH_EMA = OptimizerConfig(
    lambda parameters: torch.optim.AdamW(group_by_weight_decay(parameters), fused=True),
    compute_trapezoid_schedule,
    max_grad_norm=5,
    ema_decay=0.99,
)


@dataclass(frozen=True)
class Stage:
    """The training of one network, to be passed to `Job.fit`.

    Attributes:
        name: Identifies the stage in logs, checkpoints and MLflow.
        network: Takes the arrays of a batch as tensors, and returns `Metrics`.
        create_batch_source: Called once in each worker, so that the training data does not pass
            through the driver.
        step_count: The number of optimizer steps. Each worker takes one batch per step.
        learning_rate: The peak learning rate.
        optimizer_config: The optimizer, schedule, gradient clipping and weight averaging.
    """

    name: str
    network: nn.Module
    create_batch_source: Callable[[], BatchSource]
    step_count: int
    learning_rate: float
    optimizer_config: OptimizerConfig = ADAMW_WITH_EMA
