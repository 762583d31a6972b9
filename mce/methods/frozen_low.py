"""The low-capacity model trained alone, then frozen as q (section 3.2): expected to do badly."""

from torch import Tensor

from mce.core.loss import weighted_cross_entropy
from mce.methods.base import Outputs, Scores, Stage, Targets
from mce.methods.pretrained_bias import PretrainedBias


class FrozenLow(PretrainedBias):
    stages = (Stage(high=False), Stage(low="frozen"))
    needs_bias = False

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        if outputs.high is None:
            return weighted_cross_entropy(outputs.low, targets.labels, targets.weights)
        return super().loss(outputs, targets._replace(bias=outputs.low.log_softmax(1)))

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        if outputs.high is None:
            return Scores(outputs.low)
        return super().scores(outputs, outputs.low.log_softmax(1))


METHOD = FrozenLow
