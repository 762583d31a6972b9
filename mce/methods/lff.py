"""Implements Learning from Failure (Nam et al., 2020): a biased copy weights the hard examples.

biased copy:  q·p(y)^q·CE,  with a constant factor, which has the gradient of 1 − p(y)^q
main model:   W·CE,         W = L_biased / (L_biased + L_main), a constant

L is a moving average of an example's cross-entropy, over the largest such average in its class.
The average starts at the example's first loss.
"""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mce.core.likelihood import weighted_mean
from mce.methods.base import Method, Outputs, Scores, Targets
from mce.settings import Settings

TINY = 1e-30


class LfFConfig(Settings):
    gce_q: float = Field(0.7, gt=0, le=1, description="q of the generalised cross-entropy")
    loss_memory: float = Field(0.7, ge=0, lt=1, description="the past's share of an average loss")


class LfF(Method):
    Config = LfFConfig
    config: LfFConfig
    revision = 2
    space: ClassVar[dict[str, str]] = {"gce_q": "0.1:1"}
    twin = True

    def begin(self, labels: Tensor, seed: int) -> None:
        self.classes = labels + 1  # under sigmoids, an example without an answer has the label -1
        self.memory["losses"] = torch.zeros(2, len(labels), dtype=torch.float64)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        main, biased = (self.likelihood.losses(head, targets.labels) for head in outputs.both())
        of_main = self._relative(self.memory["losses"][0], targets.ids, main)
        of_biased = self._relative(self.memory["losses"][1], targets.ids, biased)
        difficulty = (of_biased / (of_biased + of_main + 1e-8)).to(main)
        generalised = self.config.gce_q * (-self.config.gce_q * biased.detach()).exp() * biased
        return weighted_mean(difficulty * main + generalised, targets.weights)

    def _relative(self, averages: Tensor, ids: Tensor, losses: Tensor) -> Tensor:
        """Update one model's `averages` in place, and return L for the batch."""
        past = self.config.loss_memory * (averages[ids] > 0).double()  # zero marks the unseen
        updated = losses.detach().to(averages).lerp(averages[ids], past).clamp(min=TINY)
        # An example may be in a batch twice. Plain assignment would keep either value.
        averages.scatter_reduce_(0, ids, updated, "amax", include_self=False)
        largest = averages.new_full((len(self.log_prior) + 1,), TINY)
        largest.scatter_reduce_(0, self.classes, averages, "amax")
        return averages[ids] / largest[self.classes[ids]]

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high, outputs.low)


METHOD = LfF
