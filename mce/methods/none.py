"""Plain training of the high-capacity model: the baseline."""

from torch import Tensor

from mce.core.loss import weighted_cross_entropy
from mce.methods.base import Method, Outputs, Scores, Stage, Targets


class Plain(Method):
    stages = (Stage(low="off"),)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        return weighted_cross_entropy(outputs.high, targets.labels, targets.weights)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high)


METHOD = Plain
