"""The reference: the low-capacity model alone, trained to trust what it finds easy.

Each example's cross-entropy is weighted by p(y)^q, a constant. That is the gradient of the
generalised cross-entropy, so the model follows the simplest cue and ignores its exceptions.
`mce.artifacts.cross_fitting` trains it. It is no remedy, so no list of methods has it.
"""

from typing import ClassVar, Literal

from torch import Tensor

from mce.core.likelihood import weighted_mean
from mce.methods.base import Method, Outputs, Scores, Stage, Targets
from mce.settings import Settings, optional_field

REFERENCE = "reference"
GCE_Q = 0.7


class ReferenceConfig(Settings):
    view: Literal["model", "clusters", "linear", "groups", "shortcut"] = optional_field("model")
    # For the view `groups`, a number for each group, which those that differ in the label share.
    attributes: list[int] | None = optional_field(None)


class Reference(Method):
    Config = ReferenceConfig
    stages: ClassVar[tuple[Stage, ...]] = (Stage(high=False),)
    softmax_only = True

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        losses = self.likelihood.losses(outputs.high, targets.labels)
        ease = (-GCE_Q * losses.detach()).softmax(0)
        return weighted_mean(losses, targets.weights * ease)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high)


METHOD = Reference
