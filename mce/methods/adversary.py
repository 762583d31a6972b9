"""Enforces conditional independence by adversaries instead of the inner classifier (section 3.1).

Two linear adversaries each predict one model's distribution from the other's log-probabilities
and the one-hot label. They minimise their soft cross-entropy; the model that is read maximises it.
"""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from mce.methods.base import Outputs, Targets
from mce.methods.no_ci import EnsembleConfig, NoCI


class AdversaryConfig(EnsembleConfig):
    adversary_weight: float = Field(ge=0, description="weight of the adversaries' loss")


class Adversary(NoCI):
    Config = AdversaryConfig
    config: AdversaryConfig
    tuned_by_paper = True
    space: ClassVar[dict[str, str]] = {**NoCI.space, "adversary_weight": "log:0.002:0.3"}

    def build(self) -> None:
        classes = len(self.log_prior)
        self.reads_high = nn.Linear(2 * classes, classes)
        self.reads_low = nn.Linear(2 * classes, classes)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        loss, likelihood, labels = super().loss(outputs, targets), self.likelihood, targets.labels
        one_hot = F.one_hot(labels, len(self.log_prior)) if labels.ndim == 1 else labels
        high, low = outputs.both()
        for adversary, read, predicted in (self.reads_high, high, low), (self.reads_low, low, high):
            inputs = torch.cat([likelihood.log_probabilities(read), one_hot], 1)
            inputs = inputs.to(adversary.weight)
            target = likelihood.probabilities(predicted.detach()).to(inputs)
            learning = adversary(inputs.detach())
            opposed = F.linear(inputs, adversary.weight.detach(), adversary.bias.detach())
            loss = (
                loss
                + likelihood.loss(learning, target, targets.weights)
                - self.config.adversary_weight * likelihood.loss(opposed, target, targets.weights)
            )
        return loss


METHOD = Adversary
