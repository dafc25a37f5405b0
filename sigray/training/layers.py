"""The layers that the shipped networks are built from."""

from torch import Tensor, nn


def make_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Return a convolution with batch normalization and ReLU."""
    padding = dilation * (kernel_size // 2)
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class ResidualBlock(nn.Module):
    """Two 3×3 convolutions whose output is added to the input."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *make_conv_block(channels, channels, dilation=dilation),
            *make_conv_block(channels, channels)[:-1],
        )
        nn.init.constant_(self.branch[-1].get_parameter("weight"), 0.2)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.relu(features + self.branch(features), inplace=True)


class UpsampleBlock(nn.Module):
    """Double the resolution of coarse features, add the fine ones, and convolve the sum."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        super().__init__()
        self.projection = make_conv_block(coarse_channels, fine_channels, 1)
        self.convolution = make_conv_block(fine_channels, fine_channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        upsampled = nn.functional.interpolate(self.projection(coarse), scale_factor=2)
        output: Tensor = self.convolution(fine + upsampled.to(fine.dtype))
        return output
