"""The two networks of the `detector` recipe, with their losses."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from sigray.detection.postprocessing import STRIDE
from sigray.training.layers import make_conv_block
from sigray.training.stage import Metrics


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


class _WideDepthwise(nn.Conv2d):
    """In bfloat16, a CPU takes longer over its gradient than over all the rest of the finder."""

    def forward(self, features: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


class Finder(nn.Module):
    """A page's darkness [n, 1, h, w], sides in 32s, to the maps that `decode_boxes` reads."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        net = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=pretrained, in_chans=1)
        parts = dict(net.named_modules())
        for part in parts.values():
            if isinstance(part, nn.Conv2d) and part.kernel_size == (5, 5):
                part.__class__ = _WideDepthwise
        # The first layers cost the most to train and have the least to learn.
        self.stem = nn.Sequential(*(parts[n] for n in ("conv_stem", "bn1", "blocks.0", "blocks.1")))
        self.stem.requires_grad_(False)
        self.fine = parts["blocks.2"]
        self.middle = nn.Sequential(parts["blocks.3"], parts["blocks.4"])
        self.coarse = nn.Sequential(
            parts["blocks.5"], make_conv_block(160, 64, 1), make_conv_block(64, 64, dilation=2)
        )
        self.from_middle, self.from_fine = make_conv_block(112, 64, 1), make_conv_block(40, 48, 1)
        self.blend = make_conv_block(64, 48)
        self.head = nn.Sequential(make_conv_block(48, 48), last := nn.Conv2d(48, 5, 1))
        nn.init.normal_(last.weight, std=0.01)
        last.bias = nn.Parameter(torch.tensor([-4, 1.8, 0.7, 1.8, 0.7]))

    def forward(self, page: Tensor) -> Tensor:
        fine = self.fine(self.stem(2 - 4 * page))
        middle = self.middle(fine)
        blended = self.blend(self.from_middle(middle) + _upsample(self.coarse(middle)))
        # In half precision, a sure centre's sigmoid would round to 1.
        heat, sides = (
            self.head(self.from_fine(fine) + _upsample(blended)).float().split([1, 4], dim=1)
        )
        return torch.cat([heat.sigmoid(), sides.clamp(max=5).exp() * STRIDE], 1)


class FinderLoss(nn.Module):
    """Focal loss on the centres, and overlap loss on the boxes drawn from near them."""

    def __init__(self, finder: Finder) -> None:
        super().__init__()
        self.finder = finder

    def forward(self, pages: Tensor, targets: Tensor) -> Metrics:
        maps = self.finder(pages)
        heat, target = maps[:, 0].clamp(1e-5, 1 - 1e-5), targets[:, 0]
        center = target == 1
        positive_loss = -((1 - heat) ** 2) * heat.log()
        negative_loss = -((1 - target) ** 4) * heat**2 * (1 - heat).log()
        focal = torch.where(center, positive_loss, negative_loss).sum() / len(pages)
        sides, true, weight = maps[:, 1:], targets[:, 1:5], targets[:, 5]
        shared = _compute_area(torch.minimum(sides, true))
        overlap = shared / (_compute_area(sides) + _compute_area(true) - shared)
        return {"loss": focal + 4 * ((1 - overlap) * weight).sum() / len(pages)}


def _compute_area(sides: Tensor) -> Tensor:
    return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])


class Cleaner(nn.Module):
    """Ink [n, 1, h, w], sides in 16s, to the logit that each pixel is handwriting."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            make_conv_block(1, 12, 5, 2), make_conv_block(12, 24, stride=2), make_conv_block(24, 24)
        )
        self.middle = nn.Sequential(make_conv_block(24, 48, stride=2), make_conv_block(48, 48))
        self.coarse = nn.Sequential(
            make_conv_block(48, 64, stride=2),
            make_conv_block(64, 64, dilation=2),
            make_conv_block(64, 48, dilation=3),
        )
        self.blend = nn.Sequential(make_conv_block(48, 48), make_conv_block(48, 24, 1))
        self.head = nn.Sequential(make_conv_block(24, 24), nn.Conv2d(24, 16, 1), nn.PixelShuffle(4))

    def forward(self, ink: Tensor) -> Tensor:
        fine = self.fine(ink)
        middle = self.middle(fine)
        logits: Tensor = self.head(
            fine + _upsample(self.blend(middle + _upsample(self.coarse(middle))))
        )
        return logits


class CleanerLoss(nn.Module):
    """Cross-entropy on the inked pixels whose kind is known."""

    def __init__(self, cleaner: Cleaner) -> None:
        super().__init__()
        self.cleaner = cleaner

    def forward(self, ink: Tensor, handwriting: Tensor, clutter: Tensor) -> Metrics:
        logits = self.cleaner(ink)
        # A stroke cut out of a signature does more harm than a scrap left in it.
        lost, left = (
            handwriting * functional.softplus(-logits),
            clutter * functional.softplus(logits),
        )
        loss = 1.5 * lost + left
        # A sparse signature counts about as much as a patch dense with print.
        each = loss.sum((1, 2, 3)) / ((handwriting + clutter).sum((1, 2, 3)) + 500)
        return {"loss": each.mean()}
