"""Trains the ensemble without conditional independence (section 2.3): no inner classifier."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor

from mce.core.loss import ensemble_loss
from mce.methods.base import Method, Outputs, Scores, Targets
from mce.settings import Settings, optional_field


class EnsembleConfig(Settings):
    w: float = Field(0.2, ge=0, description="weight of the low-capacity model's own loss")
    use_reference: bool = optional_field(
        False, description="its only input is the reference's output"
    )


class NoCI(Method):
    Config: ClassVar[type[Settings]] = EnsembleConfig
    config: EnsembleConfig
    space: ClassVar[dict[str, str]] = {"w": "log:0.01:2"}
    with_shortcut: ClassVar[dict[str, object]] = {"use_reference": True}
    auditable = joins_models = True

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        return ensemble_loss(
            *outputs.both(),
            self.log_prior,
            targets.labels,
            targets.weights,
            self.config.w,
            self.likelihood,
        )

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        high, low = outputs.both()
        prior = self.log_prior
        return Scores(high + prior, low + prior, high + low + prior)


METHOD = NoCI
