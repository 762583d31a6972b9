"""Implements Just Train Twice (Liu et al., 2021): a briefly trained copy's errors count λ times."""

import math
from typing import ClassVar

from pydantic import Field
from torch import Tensor

from mce.core.likelihood import credit
from mce.methods.base import Method, Outputs, Scores, Stage, Targets
from mce.settings import Settings


class JTTConfig(Settings):
    first_share: float = Field(0.2, gt=0, le=1, description="the first model's share of the steps")
    upweight: float = Field(20.0, ge=1, description="λ, the weight of the first model's errors")


class JTT(Method):
    Config = JTTConfig
    config: JTTConfig
    stages = (Stage(high=False, own_schedule=True), Stage(low="frozen"))
    space: ClassVar[dict[str, str]] = {"first_share": "log:0.02:0.5", "upweight": "log:2:100"}
    twin = True

    def stage_steps(self, stage: int, steps: int) -> int:
        return steps if stage else math.ceil(self.config.first_share * steps)

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        if outputs.low is None:  # the first stage
            return self.plain_loss(outputs.high, targets)
        right = credit(outputs.low, targets.labels) > 0.5
        weights = targets.weights.where(right, self.config.upweight * targets.weights)
        return self.plain_loss(outputs.high, targets._replace(weights=weights))

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        return Scores(outputs.high, outputs.low)


METHOD = JTT
