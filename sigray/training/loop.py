"""The training loop of every stage, for a single process or one data-parallel worker."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from sigray.errors import SigrayError
from sigray.runtime.cluster import get_cpu_count
from sigray.training.prefetch import prefetch_batches
from sigray.training.stage import Batch, Metrics, Stage

type TrainingState = dict[str, Any]
"""The content of a checkpoint: the step, and the network, EMA and optimizer state dicts."""


@dataclass(frozen=True)
class Progress:
    """The report that accompanies a checkpoint.

    Attributes:
        step: The number of completed steps.
        metrics: The worker's mean training metrics since the previous checkpoint. Rank 0 adds the
            validation metrics, with the prefix "validation ".
        remaining_seconds: The estimated time until the stage ends.
    """

    step: int
    metrics: dict[str, float]
    remaining_seconds: float

    def __str__(self) -> str:
        losses = [f"{name} {value:.3f}" for name, value in self.metrics.items() if "loss" in name]
        return ", ".join([*losses, f"{self.remaining_seconds / 60:.0f} min left"])


def get_autocast_dtype(device: torch.device) -> torch.dtype | None:
    """Return the mixed-precision dtype for `device`, or None to train in float32.

    bfloat16 is used only with native support, because emulating it is slower than float32.
    """
    if device.type != "cuda":
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


def run_training_loop(
    stage: Stage,
    device: torch.device,
    checkpoint_interval: int,
    saved_state: TrainingState | None = None,
) -> Iterator[tuple[Progress, TrainingState]]:
    """Train `stage.network` in place.

    In a torch process group, each worker takes different batches and gradients are averaged.

    Args:
        stage: The network, data and optimizer configuration.
        device: The device to move the network and the batches to.
        checkpoint_interval: The number of steps between checkpoints.
        saved_state: A checkpoint to resume from.

    Yields:
        The progress and the state, every `checkpoint_interval` steps and after the last step. The
        state shares its tensors with the network, so save it before advancing the iterator.

    Raises:
        SigrayError: A weight is NaN or infinite at a checkpoint.
    """
    rank, world_size = 0, 1
    if distributed.is_initialized():
        rank, world_size = distributed.get_rank(), distributed.get_world_size()
    config, step_count, dtype = stage.optimizer_config, stage.step_count, get_autocast_dtype(device)
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    network = stage.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    # Limit the EMA window to a tenth of the run, or the average would retain the initial weights.
    update_ema = get_ema_multi_avg_fn(max(min(config.ema_decay, 1 - 10 / step_count), 0))
    ema_network = AveragedModel(network, multi_avg_fn=update_ema, use_buffers=True).eval()
    trainable = {name: p for name, p in network.named_parameters() if p.requires_grad}
    optimizer = config.create_optimizer(trainable)
    scaler = torch.GradScaler(device.type, enabled=dtype is torch.float16)
    # These keys are stored in checkpoints.
    stateful: dict[str, Any] = {"network": network, "average": ema_network, "optimiser": optimizer}
    if saved_state:
        for name, component in stateful.items():
            component.load_state_dict(saved_state[name])
    if (start_step := saved_state["step"] if saved_state else 0) == step_count:
        return
    parallel_network = DistributedDataParallel(network) if world_size > 1 else network

    def compute_metrics(module: nn.Module, batch: Batch) -> Metrics:
        inputs = source.load_batch(batch, device)
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            metrics: Metrics = module(*inputs)
        return metrics

    source = stage.create_batch_source()
    batch_indices = range(start_step * world_size + rank, step_count * world_size, world_size)
    step_metrics, start_time = [], time.monotonic()
    # Prefetch only for a GPU, which leaves the worker's other cores idle.
    loader_count = min(torch.get_num_threads(), get_cpu_count()) - 1 if device.type == "cuda" else 0
    batches = prefetch_batches(source, batch_indices, loader_count)
    for step, batch in enumerate(batches, start_step + 1):
        for group in optimizer.param_groups:
            group["lr"] = stage.learning_rate * config.schedule(step - 1, step_count)
        metrics = compute_metrics(parallel_network, batch)
        optimizer.zero_grad()
        scaler.scale(metrics["loss"]).backward()
        if config.max_grad_norm:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), config.max_grad_norm)
        scaler.step(optimizer)
        scaler.update()
        ema_network.update_parameters(network)
        step_metrics.append({name: value.detach() for name, value in metrics.items()})
        if step % checkpoint_interval and step < step_count:
            continue
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise SigrayError(
                f"Stage {stage.name!r} diverged by step {step} at rate={stage.learning_rate:g}. "
                "Set a lower rate."
            )
        with torch.no_grad():
            validation_batches = source.validation_batches if rank == 0 else ()
            validation = [compute_metrics(ema_network, batch) for batch in validation_batches]
        means = _average_metrics(step_metrics, "") | _average_metrics(validation, "validation ")
        seconds_per_step = (time.monotonic() - start_time) / (step - start_step)
        state = {name: component.state_dict() for name, component in stateful.items()}
        yield Progress(step, means, seconds_per_step * (step_count - step)), {"step": step, **state}
        step_metrics.clear()


def _average_metrics(rows: Sequence[Metrics], prefix: str) -> dict[str, float]:
    return {
        prefix + name: torch.stack([row[name] for row in rows]).float().mean().item()
        for name in (rows[0] if rows else ())
    }


def load_averaged_weights(network: nn.Module, state: TrainingState) -> None:
    """Load the EMA weights of `state` into `network`, and put it on the CPU in evaluation mode."""
    weights = {name.removeprefix("module."): value for name, value in state["average"].items()}
    del weights["n_averaged"]
    network.load_state_dict(weights)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
