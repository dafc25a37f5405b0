"""The SigNet architecture, its two losses, and the encoder that combines both networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigray.training.stage import Metrics
from sigray.verification.preprocessing import CANVAS_CROP_SHAPE, CANVAS_SHAPE

CONV_LAYERS = (
    (96, 11, 4, 0, True),
    (256, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)
"""Each layer's output channels, kernel size, stride, padding, and whether max pooling follows."""
FEATURE_MAP_AREA = 3 * 5
FEATURE_SIZE = 2048
FORGERY_LOSS_WEIGHT = 0.95
IGNORE_INDEX = -1
"""The writer label of forgeries, and of signatures by writers outside the training split."""


def build_signet() -> nn.Module:
    """Return a network that maps crops [n, 1, *CANVAS_CROP_SHAPE] to features [n, FEATURE_SIZE]."""
    layers: list[nn.Module] = []
    in_channels = 1
    for out_channels, kernel_size, stride, padding, has_pooling in CONV_LAYERS:
        layers += [nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)]
        layers += [nn.BatchNorm2d(out_channels), nn.ReLU(), *[nn.MaxPool2d(3, 2)] * has_pooling]
        in_channels = out_channels
    layers.append(nn.Flatten())
    for in_features in (in_channels * FEATURE_MAP_AREA, FEATURE_SIZE):
        linear = nn.Linear(in_features, FEATURE_SIZE, bias=False)
        layers += [linear, nn.BatchNorm1d(FEATURE_SIZE), nn.ReLU()]
    return nn.Sequential(*layers)


class SignetLoss(nn.Module):
    """Writer classification (SigNet), plus forgery classification if `use_forgeries` (SigNet-F)."""

    def __init__(self, network: nn.Module, writer_count: int, use_forgeries: bool) -> None:
        super().__init__()
        self.network, self.writer_head = network, nn.Linear(FEATURE_SIZE, writer_count)
        self.forgery_head = nn.Linear(FEATURE_SIZE, 1) if use_forgeries else None

    def forward(self, crops: Tensor, labels: Tensor, is_forged: Tensor) -> Metrics:
        """Take uint8 crops [n, 1, *CANVAS_CROP_SHAPE], writer labels [n] and booleans [n]."""
        features = self.network(crops / 255)
        logits = self.writer_head(features).float()
        labeled_count = (labels != IGNORE_INDEX).sum().clamp(1)
        loss = functional.cross_entropy(logits, labels, ignore_index=IGNORE_INDEX, reduction="sum")
        metrics = {"loss": (writer_loss := loss / labeled_count)}
        if self.training:
            metrics["writer accuracy"] = (logits.argmax(1) == labels).sum() / labeled_count
        if self.forgery_head is not None:
            logits = self.forgery_head(features)[:, 0].float()
            loss = functional.binary_cross_entropy_with_logits(logits, is_forged.float())
            metrics["loss"] = (1 - FORGERY_LOSS_WEIGHT) * writer_loss + FORGERY_LOSS_WEIGHT * loss
            metrics["forgery accuracy"] = ((logits > 0) == is_forged).float().mean()
        return metrics


class Encoder(nn.Module):
    """Maps canvases [n, 1, *CANVAS_SHAPE] to center-crop features [n, networks, FEATURE_SIZE]."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, canvases: Tensor) -> Tensor:
        height, width = CANVAS_CROP_SHAPE
        top, left = (CANVAS_SHAPE[0] - height) // 2, (CANVAS_SHAPE[1] - width) // 2
        crops = canvases[..., top : top + height, left : left + width]
        return torch.stack([network(crops) for network in self.networks], 1)
