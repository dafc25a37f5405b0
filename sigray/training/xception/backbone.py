"""A timm network, split into a frozen trunk and a trainable tail."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from sigray.errors import UsageError
from sigray.verification.preprocessing import SQUARE_SIDE

XCEPTION_BACKBONE = "legacy_xception"
XCEPTION_TAIL_LAYERS = ("conv3", "bn3", "act3", "conv4", "bn4", "act4")


class Trunk(nn.Module):
    """Maps images [n, 1, SQUARE_SIDE, SQUARE_SIDE] to feature maps [n, channels, height, width].

    The attribute names are the keys of `trunk.safetensors`.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self.register_buffer("mean", torch.tensor(net.pretrained_cfg["mean"])[:, None, None])
        self.register_buffer("deviation", torch.tensor(net.pretrained_cfg["std"])[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.net.forward_features((images - self.mean) / self.deviation)
        if features.ndim == 4:
            is_channels_last = getattr(self.net, "output_fmt", "") == "NHWC"
            return features.permute(0, 3, 1, 2) if is_channels_last else features
        # A transformer returns [n, tokens, channels]. Treat its patch tokens as one column.
        tokens = features[:, getattr(self.net, "num_prefix_tokens", 0) :]
        return tokens.transpose(1, 2)[..., None]


def split_backbone(
    name: str, pretrained: bool, weights_path: Path | None = None
) -> tuple[Trunk, nn.Module]:
    """Create a timm network, and return its frozen trunk and its trainable tail.

    Xception's tail is its last two separable convolutions. Any other network's tail is its last
    block, or the identity if more layers follow that block.

    Args:
        name: The timm model name.
        pretrained: Whether to download ImageNet weights.
        weights_path: A file of weights to load instead of downloading them.

    Raises:
        UsageError: `name` is unknown, or the weights cannot be loaded.
    """
    trunk = Trunk(network := _create_network(name, pretrained, weights_path)).eval()
    tail: nn.Module
    if name.startswith(XCEPTION_BACKBONE):
        tail = nn.Sequential(*map(network.get_submodule, XCEPTION_TAIL_LAYERS))
        for layer_name in XCEPTION_TAIL_LAYERS:
            network.set_submodule(layer_name, nn.Identity())
    else:
        tail = _detach_last_block(trunk)
    return trunk.requires_grad_(False), tail


def _create_network(name: str, pretrained: bool, weights_path: Path | None) -> nn.Module:
    if not timm.is_model(name):
        raise UsageError(f"timm has no network named {name!r}.")
    if weights_path and not weights_path.is_file():
        raise UsageError(f"The weights path {weights_path} is not a file.")
    options: dict[str, Any] = {"pretrained": pretrained or bool(weights_path), "num_classes": 0}
    if weights_path:
        options["pretrained_cfg_overlay"] = {"file": str(weights_path)}
    try:
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = SQUARE_SIDE
        return timm.create_model(name, **options)
    except Exception as error:
        raise UsageError(
            f"The weights of {name} could not be loaded from {weights_path or 'the internet'}: "
            f"{str(error)[:200]}. Set weights to a local file, or set backbone to another network, "
            "such as resnet18.a1_in1k."
        ) from error


@torch.no_grad()
def _detach_last_block(trunk: Trunk) -> nn.Module:
    """Replace the last block of `trunk` with the identity, and return the block.

    The candidates are the last layers of the last `nn.Sequential` containers. A candidate is the
    last block if applying it after the modified trunk reproduces the original output.
    """
    expected = trunk(probe := torch.rand(1, 1, SQUARE_SIDE, SQUARE_SIDE))
    containers = [module for module in trunk.net.modules() if isinstance(module, nn.Sequential)]
    for container in reversed(containers[-4:]):
        if len(container) and list(container[-1].parameters()):
            block, container[-1] = container[-1], nn.Identity()
            with suppress(RuntimeError):
                if torch.equal(block(trunk(probe)), expected):
                    return block
            container[-1] = block
    return nn.Identity()
