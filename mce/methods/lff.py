"""Learning from Failure (Nam et al., 2020): a copy learns what is easy, and weights the rest.

biased copy:  (1 − p(y)^q) / q
main model:   W·CE,   W = CE_biased / (CE_biased + CE_main), a constant
"""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from mce.core.likelihood import weighted_mean
from mce.methods.base import Method, Outputs, Scores, Targets
from mce.settings import Settings


class LfFConfig(Settings):
    gce_q: float = Field(0.7, gt=0, le=1, description="q of the generalised cross-entropy")


class LfF(Method):
    Config = LfFConfig
    config: LfFConfig
    space: ClassVar[dict[str, str]] = {"gce_q": "0.1:1"}
    twin = True

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        main, biased = (self.likelihood.losses(head, targets.labels) for head in outputs.both())
        difficulty = (biased / (biased + main + 1e-8)).detach()
        generalised = -(-self.config.gce_q * biased).expm1() / self.config.gce_q
        return weighted_mean(difficulty * main + generalised, targets.weights)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high, outputs.low)


METHOD = LfF
