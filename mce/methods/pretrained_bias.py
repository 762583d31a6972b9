"""Trains beside a frozen model q that is told the shortcut (appendix C): the upper bound.

bias product:     CE(x + log q)
learned-mixin+H:  CE(x + g·log q) + h·entropy(softmax(g·log q)),  g = softplus(linear(hidden))
smoothing:        q is replaced by q + softplus(a), normalised, with a learned
"""

from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from mce.core.likelihood import weighted_mean
from mce.methods.base import Method, Outputs, Scores, Stage, Targets
from mce.settings import Settings, optional_field


class BiasConfig(Settings):
    combine: Literal["product", "learned-mixin"] = Field(
        "product", description="how the frozen model joins the ensemble"
    )
    entropy_weight: float = Field(0.1, ge=0, description="h, for the learned mixin")
    smooth_bias: bool = optional_field(False, description="add a learned constant to q")
    use_reference: bool = optional_field(False, description="take the study's reference as q")

    def unused(self) -> set[str]:
        return {"entropy_weight"} if self.combine == "product" else set()


class PretrainedBias(Method):
    Config = BiasConfig
    config: BiasConfig
    stages: ClassVar[tuple[Stage, ...]] = (Stage(low="off"),)
    with_shortcut: ClassVar[dict[str, object]] = {"use_reference": True}
    needs_bias = True

    def build(self) -> None:
        self.gate = nn.Linear(self.feature_size, 1) if self.needs_features(self.config) else None
        self.smoothing = nn.Parameter(torch.tensor(-1.0)) if self.config.smooth_bias else None

    @classmethod
    def needs_features(cls, config: Settings) -> bool:
        return isinstance(config, BiasConfig) and config.combine == "learned-mixin"

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        assert targets.bias is not None
        mixed = self._mixed(outputs, targets.bias)
        loss = self.plain_loss(outputs.high + mixed, targets)
        if self.gate is None:
            return loss
        entropy = weighted_mean(self.likelihood.entropies(mixed), targets.weights)
        return loss + self.config.entropy_weight * entropy

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        # In a product, q holds the class prior, so x lacks it. A gate leaves x to learn it.
        high = outputs.high + self.log_prior if self.gate is None else outputs.high
        if bias is None:
            return Scores(high)
        return Scores(high, bias, outputs.high + self._mixed(outputs, bias))

    def _mixed(self, outputs: Outputs, log_q: Tensor) -> Tensor:
        if self.smoothing is not None:
            log_q = self.likelihood.smooth(log_q, F.softplus(self.smoothing))
        if self.gate is None:
            return log_q
        assert outputs.features is not None
        return F.softplus(self.gate(outputs.features.to(self.gate.weight))) * log_q


METHOD = PretrainedBias
