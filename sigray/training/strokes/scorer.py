"""How the `strokes` recipe sets one signature's features against another's."""

import torch
from torch import Tensor, nn

from sigray.training.strokes.encoders import CELL_SIZE, CHANNELS
from sigray.verification.preprocessing import STROKES_HEIGHT, STROKES_WIDTH

DISPLACEMENT_WEIGHT = 0.5
"""What a cell pays for finding its match elsewhere, for each squared image height."""
NEUTRAL_DISTANCE = 0.39
"""The distance that says nothing either way."""


class Scorer(nn.Module):
    """The features of n questioned signatures and of m references to distances [n, m]."""

    toll: Tensor

    def __init__(self) -> None:
        super().__init__()
        positions = torch.cartesian_prod(
            torch.arange(STROKES_HEIGHT // CELL_SIZE), torch.arange(STROKES_WIDTH // CELL_SIZE)
        )
        offsets = (positions[:, None] - positions[None]) * CELL_SIZE / STROKES_HEIGHT
        self.register_buffer(
            "toll", DISPLACEMENT_WEIGHT * offsets.square().sum(-1), persistent=False
        )

    def likeness(self, first: Tensor, second: Tensor) -> Tensor:
        """Of every cell to every other: [n, cells, m, cells]."""
        cosine = torch.einsum("nac,mbc->namb", first[..., :CHANNELS], second[..., :CHANNELS])
        return cosine - self.toll[:, None]

    def mismatch(self, first: Tensor, second: Tensor) -> Tensor:
        """Each cell takes its best match in the other signature; averaged both ways."""
        likeness = self.likeness(first, second)
        there = (likeness.max(3).values * first[:, :, None, CHANNELS]).sum(1)
        back = (likeness.max(1).values * second[None, :, :, CHANNELS]).sum(2)
        return 1 - (there + back) / 2

    def weigh(self, mismatch: Tensor, questioned: Tensor, references: Tensor) -> Tensor:
        """Move the distances of an unreliable signature towards `NEUTRAL_DISTANCE`."""
        first, second = questioned[..., -3:].sum(1)[:, None], references[..., -3:].sum(1)[None]
        deviation = mismatch + first[..., 1] + second[..., 2] - NEUTRAL_DISTANCE
        return NEUTRAL_DISTANCE + deviation * first[..., 0] * second[..., 0]

    def forward(self, questioned: Tensor, references: Tensor) -> Tensor:
        return self.weigh(self.mismatch(questioned, references), questioned, references)


class Evidence(Scorer):
    """The scorer's inputs to how far each questioned cell is from a match: [n, rows, columns]."""

    def forward(self, questioned: Tensor, references: Tensor) -> Tensor:
        best = self.likeness(questioned, references).amax((2, 3))
        return 1 - best.reshape(-1, STROKES_HEIGHT // CELL_SIZE, STROKES_WIDTH // CELL_SIZE)
