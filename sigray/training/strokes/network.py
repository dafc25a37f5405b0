"""The loss of the `strokes` recipe. Both encoders learn the labels, and one learns the other."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigray.training.stage import Metrics
from sigray.training.strokes.data import SAMPLES_PER_CLASS
from sigray.training.strokes.encoders import CHANNELS, build_student, build_teacher
from sigray.training.strokes.scorer import Scorer

IMPOSTOR_COUNT = 3
PAIR_COUNTS = [SAMPLES_PER_CLASS - 1, SAMPLES_PER_CLASS, IMPOSTOR_COUNT]
"""How many genuine signatures, forgeries and impostors each reference is compared with."""


class Strokes(nn.Module):
    """A batch from `sample_batch` to its loss."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.teacher, self.encoder, self.scorer = (
            build_teacher(pretrained),
            build_student(),
            Scorer(),
        )
        self.thresholds = nn.Parameter(torch.tensor([0.4, 0.4]))

    def forward(self, batch: Tensor) -> Metrics:
        teacher_features, student_features = (
            net(batch).float().contiguous() for net in (self.teacher, self.encoder)
        )
        # Half precision is coarser than the margins that matter here.
        with torch.autocast(batch.device.type, enabled=False):
            pairs = _select_pairs(teacher_features.detach())
            target, teacher_metrics = self._judged(teacher_features, *pairs, self.thresholds[0])
            distances, student_metrics = self._judged(student_features, *pairs, self.thresholds[1])
            distance_error = (distances - target.detach()).abs().mean()
            distillation_loss = 10 * distance_error + _compute_feature_loss(
                student_features, teacher_features.detach()
            )
        figures = student_metrics | {
            f"teacher {name}": value for name, value in teacher_metrics.items()
        }
        total = teacher_metrics["error"] + student_metrics["error"] / 2 + distillation_loss
        return figures | {"loss": total, "imitation": distillation_loss}

    def _judged(
        self, features: Tensor, questioned: Tensor, references: Tensor, threshold: Tensor
    ) -> tuple[Tensor, Metrics]:
        """The distances of the pairs, and how well they keep to the labels."""
        first = features.index_select(0, questioned.flatten()).unflatten(0, questioned.shape)
        second = features.index_select(0, references)[:, None]
        mismatch = torch.vmap(self.scorer.mismatch)(first, second)
        distances = torch.vmap(self.scorer.weigh)(mismatch, first, second)[..., 0]
        # Against each reference, its own signer ranks first, and strangers last by a wide margin.
        genuine, skilled, random = mismatch[..., 0].split(PAIR_COUNTS, 1)
        ranking_gaps = genuine[:, :, None] - skilled[:, None]
        ranking = _compute_hinge(ranking_gaps) + _compute_hinge(
            genuine[:, :, None] - random[:, None] + 0.08
        )
        # One threshold has to serve every signer.
        genuine, skilled, random = (distances - threshold).split(PAIR_COUNTS, 1)
        error = (
            ranking
            + (
                _compute_hinge(genuine)
                + _compute_hinge(-skilled)
                + _compute_hinge(0.08 - random) / 2
            )
            / 2
        )
        return distances, {"error": error, "accuracy": (ranking_gaps < 0).float().mean()}


def _select_pairs(features: Tensor) -> tuple[Tensor, Tensor]:
    """Return the batch indices of each reference's questioned signatures, and its own index."""
    index = torch.arange(len(features), device=features.device)
    writer, references = (
        index // (2 * SAMPLES_PER_CLASS),
        index[index % (2 * SAMPLES_PER_CLASS) < SAMPLES_PER_CLASS],
    )
    start = writer[references, None] * 2 * SAMPLES_PER_CLASS
    genuine, forged = (
        start + (references[:, None] + index[1:SAMPLES_PER_CLASS]) % SAMPLES_PER_CLASS,
        start + SAMPLES_PER_CLASS + index[:SAMPLES_PER_CLASS],
    )
    # Cell against cell in the same place is a rough likeness, and far cheaper than the scorer's.
    flat = (features[..., :CHANNELS] * features[..., CHANNELS, None].sqrt()).flatten(1)
    likeness = (flat[references] @ flat.T).masked_fill(writer[references, None] == writer, -1)
    return torch.cat([genuine, forged, likeness.topk(IMPOSTOR_COUNT).indices], 1), references


def _compute_feature_loss(features: Tensor, target: Tensor) -> Tensor:
    """Of the cells' vectors, mostly where there is ink, and of their weights."""
    off = features - target
    vectors = off[..., :CHANNELS].square().sum(-1) * (target[..., CHANNELS] + 0.002)
    return (3 * vectors + off[..., CHANNELS].abs()).sum(1).mean()


def _compute_hinge(excess: Tensor) -> Tensor:
    return functional.softplus(excess / 0.04).mean()
