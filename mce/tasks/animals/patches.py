"""The bias-only model, which classifies each 9×9 patch alone, and the splits that it defines."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mce.core.likelihood import weighted_mean
from mce.methods.base import Outputs, Targets
from mce.methods.none import Plain
from mce.tasks.animals.imagenet import CLASSES
from mce.tasks.animals.models import Crop, ResNetConfig
from mce.tasks.parts import Fit
from mce.tasks.source import BiasModel
from mce.training.examples import Examples

# The photos of a split on which fewer than this share of the patches are right.
SUBSETS = {
    "ood_dev": ("id_dev", 0.1),
    "ood_test_5": ("id_test", 0.05),
    "ood_test": ("id_test", 0.1),
    "ood_test_20": ("id_test", 0.2),
}


class Block(nn.Module):
    """A residual block with no padding, whose second convolution is 1×1."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.margin = kernel // 2
        self.body = nn.Sequential(
            *_convolution(inputs, outputs, kernel, stride),
            nn.ReLU(),
            *_convolution(outputs, outputs, 1, 1),
        )
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Sequential(*([] if same else _convolution(inputs, outputs, 1, stride)))

    def forward(self, hidden: Tensor) -> Tensor:
        centres = F.pad(hidden, [-self.margin] * 4)
        return F.relu(self.body(hidden) + self.shortcut(centres))


class PatchNet(nn.Module):
    """ResNet-18 cut down as BagNet is: three 3×3 convolutions, which see 3, 5 and 9 pixels.

    In training it returns the patches' mean log-probabilities, and otherwise the log of each
    class's share of their votes.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        layers, size = [*_convolution(3, channels, 3, 1), nn.ReLU()], channels
        for stage, (kernel, stride) in enumerate([(3, 2), (3, 2), (1, 2), (1, 1)]):
            inputs, size = size, channels * 2**stage
            layers += [Block(inputs, size, kernel, stride), Block(size, size)]
        self.crop, self.patches = Crop(), nn.Sequential(*layers, nn.Conv2d(size, len(CLASSES), 1))

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.patches(self.crop(images)).flatten(2).float()
        if self.training:
            return logits.log_softmax(1).mean(2)
        return F.one_hot(logits.argmax(1), len(CLASSES)).float().mean(1).clamp(1e-8).log()


class EachPatch(Plain):
    """Every patch must predict the label alone, so the mean is not normalised again."""

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        losses = F.nll_loss(outputs.high, targets.labels, reduction="none").double()
        return weighted_mean(losses, targets.weights)


def derive_misleading(
    splits: Mapping[str, Examples], recipe: Mapping[str, object], fit: Fit
) -> BiasModel:
    settings = {**recipe, "method": f"{__name__}:{EachPatch.__name__}"}
    channels = ResNetConfig.parse({"channels": settings.pop("channels")}).channels
    log_q = fit(lambda: PatchNet(channels), splits, settings)
    right = {
        name: log_q[name].exp().gather(1, torch.tensor(examples.labels())[:, None])[:, 0]
        for name, examples in splits.items()
    }
    subsets = {
        name: (parent, (right[parent] < share - 1e-6).nonzero()[:, 0])
        for name, (parent, share) in SUBSETS.items()
    }
    sizes = ", ".join(f"{name} {len(rows):,}" for name, (_, rows) in subsets.items())
    note = (
        f"On id_dev, {right['id_dev'].mean():.1%} of the 9×9 patches give the right class. OOD "
        f"photos are those where under 10% do, or 5% or 20% where the name says: {sizes}."
    )
    return BiasModel(log_q, subsets, [note])


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, bias=False), nn.BatchNorm2d(outputs)]
