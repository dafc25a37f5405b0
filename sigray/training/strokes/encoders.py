"""The two encoders of the `strokes` recipe: a teacher, and the student that is exported."""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from sigray.training.layers import make_conv_block

CELL_SIZE = 16
CHANNELS = 96


class Encoder(nn.Module):
    """Normalised ink [n, 1, HEIGHT, WIDTH] to features [n, cells, CHANNELS + 4].

    A cell holds a unit vector, its share of the ink, and its part of three sums: how far the
    signature can be relied on, and the offsets that the scorer adds when it is the questioned one
    and when it is the reference.
    """

    def __init__(self, stem: nn.Module, trunk: nn.Module, width: int) -> None:
        super().__init__()
        # The stem is the dearest layer to train and has the least to learn.
        self.stem, self.trunk = stem.requires_grad_(False), trunk
        self.describe = nn.Sequential(nn.Conv2d(width, CHANNELS, 1), nn.BatchNorm2d(CHANNELS))
        self.judge = nn.Conv2d(width, 3, 1)
        nn.init.zeros_(self.judge.weight)

    def forward(self, ink: Tensor) -> Tensor:
        local = self.trunk(self.stem(ink * 2))
        vectors = functional.normalize(self.describe(local).float(), dim=1)
        attention, offsets = self.judge(local).float().split([1, 2], dim=1)
        # The root keeps a thick or dark stroke from outweighing a thin one.
        inked = _normalize_sum(functional.avg_pool2d(ink, CELL_SIZE).sqrt())
        weight = _normalize_sum(attended := inked * attention.sigmoid())
        parts = [vectors, weight, 0.3 * inked + 1.8 * attended, offsets * weight / 20]
        return torch.cat(parts, 1).flatten(2).transpose(1, 2)


def build_teacher(pretrained: bool) -> Encoder:
    """The first stages of ResNet-18."""
    net = timm.create_model("resnet18.a1_in1k", pretrained=pretrained, in_chans=1)
    parts = dict(net.named_modules())
    stem = nn.Sequential(*(parts[n] for n in ("conv1", "bn1", "maxpool", "act1")))
    trunk = nn.Sequential(parts["layer1.0"], parts["layer2"], nn.AvgPool2d(2), _Residual(128, 2))
    return Encoder(stem, trunk, 128)


def build_student() -> Encoder:
    """A fifth of the teacher's arithmetic. Trained on labels alone, it errs a quarter more."""
    filters = nn.Conv2d(1, 16, 7, 2, 3, bias=False)
    filters.weight = nn.Parameter(_build_stroke_filters())
    stem = nn.Sequential(filters, nn.MaxPool2d(2), nn.ReLU())
    fine = [
        *make_conv_block(16, 64, 5, 2),
        *make_conv_block(64, 64),
        *make_conv_block(64, 96, 1),
        nn.AvgPool2d(2),
    ]
    return Encoder(stem, nn.Sequential(*fine, _Residual(96, 1), nn.ReLU(), _Residual(96, 2)), 96)


def _build_stroke_filters() -> Tensor:
    """Gabor filters for lines at eight angles and edges at four, and two blobs: [16, 1, 7, 7]."""
    y, x = torch.meshgrid(torch.arange(-3.0, 4), torch.arange(-3.0, 4), indexing="ij")
    lines, edges = [], []
    for angle in torch.arange(8) * math.pi / 8:
        across, along = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        gaussian = torch.exp(-((across / 1.6) ** 2 + (along / 2.4) ** 2) / 2)
        line = gaussian * torch.cos(across * math.tau / 6.5)
        lines.append(line - gaussian * line.sum() / gaussian.sum())
        edges.append(gaussian * torch.sin(across * math.tau / 7))
    narrow, wide = (_normalize_sum(torch.exp(-(x * x + y * y) / spread)) for spread in (4, 12))
    filters = torch.stack([*lines, *edges[::2], -edges[0], -edges[4], narrow, narrow - wide])
    return functional.normalize(filters, dim=(1, 2))[:, None] / 4


class _Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(n for _ in range(depth) for n in make_conv_block(width, width))
        )[:-1]
        nn.init.constant_(self.branch[-1].get_parameter("weight"), 0.2)

    def forward(self, local: Tensor) -> Tensor:
        added: Tensor = self.branch(local)
        return local + added


def _normalize_sum(grid: Tensor) -> Tensor:
    return grid / (grid.sum((-2, -1), keepdim=True) + 1e-6)
