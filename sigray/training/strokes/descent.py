"""How the `strokes` recipe descends: AdamW, but Muon for the student's kernels."""

from typing import Any

import torch
from torch import Tensor, nn

from sigray.training.stage import OptimizerConfig, compute_trapezoid_schedule, group_by_weight_decay

MUON_RATE_MULTIPLIER, MUON_WEIGHT_DECAY = 7.5, 0.1
"""Muon's rate as a multiple of the stage's, and its weight decay."""


class _MuonAdamW(torch.optim.AdamW):
    """`torch.optim.Muon` takes no convolutions, and works in bfloat16, which is slow on a CPU."""

    def __init__(self, parameters: dict[str, nn.Parameter]) -> None:
        kernels = [
            name
            for name, p in parameters.items()
            if name.startswith("encoder.") and p.ndim > 1 and min(p.shape[:2]) > 8
        ]
        others = group_by_weight_decay({n: p for n, p in parameters.items() if n not in kernels})
        super().__init__([{"params": [parameters[name] for name in kernels]}, *others])

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        rate = MUON_RATE_MULTIPLIER * group["lr"]
        for kernel in group["params"]:
            # AdamW looks for a step in every state that it loads.
            if not (state := self.state[kernel]):
                state |= {"step": torch.zeros(()), "mean": torch.zeros_like(kernel)}
            ahead = kernel.grad.lerp(state["mean"].lerp_(kernel.grad, 0.1), 0.9)
            kernel.mul_(1 - rate * MUON_WEIGHT_DECAY).sub_(_orthogonalize(ahead), alpha=rate)
            kernel.grad = None  # so that AdamW passes it over
        return super().step(closure)


def _orthogonalize(kernel: Tensor) -> Tensor:
    """With its singular values brought near 1, by Newton-Schulz steps."""
    matrix: Tensor = kernel.flatten(1) / (kernel.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(kernel.shape)


def _compute_schedule(step: int, steps: int) -> float:
    """A long fall, so that the student catches up with a teacher that has settled."""
    return compute_trapezoid_schedule(step, steps, decay_ratio=0.7)


OPTIMIZER_CONFIG = OptimizerConfig(_MuonAdamW, _compute_schedule, ema_decay=0.99)
"""Not clipped, since the student's large gradients would then shrink the teacher's."""
