"""Builds the paper's two MNIST models. Both take N×H×W×3 images of bytes."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from mce.settings import Settings


class ModelConfig(Settings):
    filters: int = Field(8, ge=1, description="7×7 filters of the high-capacity model")
    width: int = Field(128, ge=1, description="hidden units of the high-capacity model")
    low_width: int = Field(128, ge=1, description="hidden units of the low-capacity model")
    dropout: float = Field(0.5, ge=0, lt=1, description="before both models' last layers")


class Pixels(nn.Module):
    """Scales bytes to [0, 1]."""

    def forward(self, images: Tensor) -> Tensor:
        return images.float().mul_(1 / 255)


class Convolution(nn.Conv2d):
    """Applies a convolution and a ReLU in the layout N×H×W×C, which is faster and needs no copy."""

    def forward(self, input: Tensor) -> Tensor:
        images, filters = input.permute(0, 3, 1, 2), self.out_channels
        if filters > 8 or (input.shape[2] - self.kernel_size[1]) % 2 == 0 or self.bias is None:
            return super().forward(images).relu_().permute(0, 2, 3, 1)
        # So few filters leave a CPU's vector units half idle. A copy of each, one pixel to the
        # right, gives two columns of the same output at once.
        both = torch.cat([F.pad(self.weight, (0, 1)), F.pad(self.weight, (1, 0))])
        pairs = F.conv2d(images, both, self.bias.repeat(2), stride=(1, 2)).relu_()
        return pairs.permute(0, 2, 3, 1).unflatten(3, (2, filters)).flatten(2, 3)


def high_capacity(config: ModelConfig, side: int, classes: int) -> nn.Module:
    head = _head(config.filters * (side - 6) ** 2, config.width, config.dropout, classes)
    return nn.Sequential(Pixels(), Convolution(3, config.filters, 7), *head)


def low_capacity(config: ModelConfig, side: int, classes: int) -> nn.Module:
    return nn.Sequential(Pixels(), *_head(3 * side**2, config.low_width, config.dropout, classes))


def _head(inputs: int, width: int, dropout: float, classes: int) -> list[nn.Module]:
    hidden = [nn.Flatten(), nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)]
    return [*hidden, nn.Linear(width, classes)]
