"""Two methods as docs/extending.md describes them: a new one, and a change to an existing one."""

import torch.nn.functional as F

from mce.methods.base import Method, Scores
from mce.methods.mce import MCE


class Product(Method):
    def loss(self, outputs, targets):
        together = outputs.high.log_softmax(1) + outputs.low.log_softmax(1)
        losses = F.cross_entropy(together, targets.labels, reduction="none")
        return (losses * targets.weights).sum() / targets.weights.sum()

    def scores(self, outputs, bias):
        return Scores(outputs.high, outputs.low, outputs.high + outputs.low)


class Halved(MCE):
    def loss(self, outputs, targets):
        return super().loss(outputs, targets) / 2
