"""Trains the low-capacity model alone, and then freezes it as the bias model (section 3.2)."""

from torch import Tensor

from mce.methods.base import Outputs, Scores, Stage, Targets
from mce.methods.pretrained_bias import PretrainedBias


class FrozenLow(PretrainedBias):
    stages = (Stage(high=False), Stage(low="frozen"))
    needs_bias = False

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        if outputs.low is None:  # the first stage
            return self.plain_loss(outputs.high, targets)
        return super().loss(outputs, targets._replace(bias=self.likelihood.normalise(outputs.low)))

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        if outputs.low is None:
            return Scores(outputs.high)
        return super().scores(outputs, self.likelihood.normalise(outputs.low))


METHOD = FrozenLow
