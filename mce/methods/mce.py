"""Mixed Capacity Ensembles (section 2.4): each head ends in its own optimal classifier."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mce.core.classifier import apply_classifier
from mce.core.likelihood import SIGMOID
from mce.core.loss import MCELoss
from mce.methods.base import Outputs, Scores, Targets
from mce.methods.no_ci import EnsembleConfig, NoCI
from mce.settings import optional_field


class MCEConfig(EnsembleConfig):
    alpha: float = Field(0.002, gt=0, description="penalty on the inner classifiers' weights")
    diagonal: bool = optional_field(False, description="give W one scale a class")


def many_classes_advice(alpha: float, classes: int) -> str | None:
    """A warning, if under a softmax the inner classifier has too much freedom."""
    if classes <= 20 or alpha >= 0.1:
        return None
    return (
        f"With {classes:,} classes and alpha={alpha:g}, MCE can do far worse than plain training. "
        "Set diagonal=true and alpha=0.5."
    )


class MCE(NoCI):
    Config = MCEConfig
    calibrated = True
    Loss: ClassVar[type[MCELoss]] = MCELoss

    def __init__(self, config: MCEConfig, log_prior: Tensor, *rest: Any) -> None:
        super().__init__(config, log_prior, *rest)
        classes, name = len(log_prior), self.likelihood.name
        self.criterion = self.Loss(
            classes, config.w, config.alpha, log_prior, likelihood=name, diagonal=config.diagonal
        )
        rows = 2 if self.likelihood is SIGMOID or config.diagonal else classes + 1
        self.classifiers: Tensor
        self.register_buffer("classifiers", torch.zeros(2, rows, classes).double())
        self.kinks = 0

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        loss: Tensor = self.criterion(outputs.high, outputs.low, targets.labels, targets.weights)
        self.kinks += sum(status.at_kink for status in self.criterion.status)
        return loss

    def calibrate(self, outputs: Outputs, targets: Targets) -> None:
        weights = targets.weights.double() / targets.weights.double().sum()
        fits = self.criterion.fit(outputs.high, outputs.low, targets.labels, weights)
        self.classifiers = torch.stack([fit.params for fit in fits])

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        high = apply_classifier(outputs.high, self.classifiers[0], self.likelihood)
        low = apply_classifier(outputs.low, self.classifiers[1], self.likelihood)
        return super().scores(Outputs(high, low), bias)

    def counters(self) -> dict[str, float]:
        loss = self.criterion
        return {"solves": loss.solves, "solver_failures": loss.failures, "kink_solves": self.kinks}

    def get_extra_state(self) -> Any:
        loss = self.criterion
        return [loss.warm_starts, loss.solves, loss.failures, self.kinks]

    def set_extra_state(self, state: Any) -> None:
        loss = self.criterion
        loss.warm_starts, loss.solves, loss.failures, self.kinks = state


METHOD = MCE
