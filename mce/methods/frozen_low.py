"""The low-capacity model trained alone, then frozen as q (section 3.2): expected to do badly."""

from torch import Tensor

from mce.methods.base import Outputs, Scores, Stage, Targets
from mce.methods.pretrained_bias import PretrainedBias


class FrozenLow(PretrainedBias):
    stages = (Stage(high=False), Stage(low="frozen"))
    needs_bias = False

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        if outputs.high is None:
            return self.plain_loss(outputs.low, targets)
        return super().loss(outputs, targets._replace(bias=self.likelihood.normalise(outputs.low)))

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        if outputs.high is None:
            return Scores(outputs.low)
        return super().scores(outputs, self.likelihood.normalise(outputs.low))


METHOD = FrozenLow
