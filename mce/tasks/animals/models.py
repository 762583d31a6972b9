"""ResNet-18, and the low-capacity branch that shares its trunk."""

from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch import Tensor, nn

from mce.settings import Settings
from mce.tasks.animals.imagenet import CLASSES
from mce.tasks.images import normalised

if TYPE_CHECKING:
    import torchvision

FULL_WIDTH = 64


class ResNetConfig(Settings):
    channels: int = Field(FULL_WIDTH, ge=1, description="of the first stage; 64 is ResNet-18")
    low_branch: int = Field(1, ge=1, le=4, description="the residual stage that the branch follows")
    low_channels: int = Field(256, ge=1, description="the branch's filters and hidden units")


class Crop(nn.Module):
    """Bytes, N×S×S×3, to a normalised crop of 7/8 the side: random in training, else central."""

    def forward(self, images: Tensor) -> Tensor:
        count, side, device = len(images), images.shape[1], images.device
        margin = side // 8
        if self.training:
            corners = torch.randint(margin + 1, (2, count, 1), device=device)
            rows, columns = corners + torch.arange(side - margin, device=device)
            examples = torch.arange(count, device=device)[:, None, None]
            images = images[examples, rows[:, :, None], columns[:, None]]
        else:
            kept = slice(margin // 2, margin // 2 + side - margin)
            images = images[:, kept, kept]
        return normalised(images)


class MaxConvolution(nn.Linear):
    """A 1×1 convolution and its maximum over the image, from N×C×H×W to N×filters.

    The gradient passes through one position a filter, so only those are kept for it.
    """

    def forward(self, input: Tensor) -> Tensor:
        positions = input.flatten(2).transpose(1, 2)
        with torch.no_grad():
            maps = nn.functional.conv2d(input, self.weight[:, :, None, None])
            best = nn.functional.adaptive_max_pool2d(maps, 1, return_indices=True)[1].flatten(1)
        examples = torch.arange(input.shape[0], device=input.device)[:, None]
        return (positions[examples, best] * self.weight).sum(2) + self.bias


class ResNet(nn.Module):
    """With a `branch`, it returns both heads' logits from one pass through the trunk."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.crop, self.net = Crop(), _resnet18(channels)
        self.branch: nn.Module | None = None
        self.branch_after = 0

    def grow_branch(self, config: ResNetConfig) -> None:
        size, self.branch_after = config.low_channels, config.low_branch
        self.branch = nn.Sequential(
            MaxConvolution(config.channels << (config.low_branch - 1), size),
            nn.ReLU(),
            nn.Linear(size, size),
            nn.ReLU(),
            nn.Linear(size, len(CLASSES)),
        )

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        net, low = self.net, None
        hidden = net.maxpool(net.relu(net.bn1(net.conv1(self.crop(images)))))
        for stage, layer in enumerate((net.layer1, net.layer2, net.layer3, net.layer4), 1):
            hidden = layer(hidden)
            if self.branch is not None and stage == self.branch_after:
                low = self.branch(hidden)
        high = net.fc(hidden.mean((2, 3)))
        return high if low is None else (high, low)


def _resnet18(channels: int) -> "torchvision.models.ResNet":
    """Never with ImageNet's weights, which have seen the test photos."""
    from torchvision.models.resnet import BasicBlock, resnet18

    if channels == FULL_WIDTH:
        return resnet18(weights=None, num_classes=len(CLASSES))
    with torch.device("meta"):
        net = resnet18(weights=None)
    net.conv1, net.bn1 = nn.Conv2d(3, channels, 7, 2, 3, bias=False), nn.BatchNorm2d(channels)
    net.inplanes, net.fc = channels, nn.Linear(8 * channels, len(CLASSES))
    for stage in range(4):
        layer = net._make_layer(BasicBlock, channels << stage, 2, 2 if stage else 1)
        setattr(net, f"layer{stage + 1}", layer)
    return net
