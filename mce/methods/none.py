"""Trains the high-capacity model alone, as the baseline."""

from typing import ClassVar

from torch import Tensor

from mce.methods.base import Method, Outputs, Scores, Stage, Targets


class Plain(Method):
    stages: ClassVar[tuple[Stage, ...]] = (Stage(low="off"),)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        return self.plain_loss(outputs.high, targets)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high)


METHOD = Plain
