"""Implements Mixed Capacity Ensembles (section 2.4): each head ends in its optimal classifier."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mce.core.classifier import apply_classifier
from mce.core.likelihood import SOFTMAX
from mce.core.loss import FEW_CLASSES, MCELoss, many_classes_advice
from mce.methods.base import Outputs, Scores, Targets
from mce.methods.no_ci import EnsembleConfig, NoCI
from mce.settings import Settings, optional_field

NEAR_PERFECT = 0.99
# From here on the penalty is meant to hold W at zero, unless a head is far from calibrated.
FIRM_ALPHA = 0.2


class ClassifierConfig(EnsembleConfig):
    alpha: float = Field(0.002, gt=0, description="penalty on the inner classifiers' weights")
    diagonal: bool = optional_field(False, description="give W one scale a class")


class MCEConfig(ClassifierConfig):
    inner_classifier: bool = optional_field(True, description="end each head in its classifier")
    inner_gradient: bool = optional_field(True, description="backpropagate through the argmin")

    def unused(self) -> set[str]:
        return set() if self.inner_classifier else {"alpha", "diagonal", "inner_gradient"}


class ConstantArgminLoss(MCELoss):
    """Computes the same loss, but treats the classifiers as constants in its gradient."""

    def _as_used(self, params: Tensor) -> Tensor:
        return params.detach()


class MCE(NoCI):
    Config: ClassVar[type[Settings]] = MCEConfig
    config: MCEConfig
    calibrated = needs_large_batches = True
    smoothed_by = "alpha"
    also_scaled = ("alpha",)
    # A w above the paper's 0.2 helps the weak model to win the race for the shortcut.
    # Both values were picked on the dev sets of the paper's MNIST tasks.
    auto_start: ClassVar[dict[str, float]] = {"w": 1.0, "alpha": 0.0005}
    # A loose W would rescale a head as it liked, and so undo the head's own penalty.
    frozen_defaults: ClassVar[dict[str, object]] = {"alpha": FIRM_ALPHA}
    problems: ClassVar[dict[str, str]] = {
        "solver_failures": "Some inner solves did not converge. Raise alpha.",
        "degenerate": "Training accuracy is near 100% and the inner problem degenerated (W* = 0), "
        "so it no longer keeps the two models apart. Add dropout or augmentation, stop earlier, "
        "or use 'no-ci'.",
    }

    def build(self) -> None:
        config, log_prior = self.config, self.log_prior
        classes, name = len(log_prior), self.likelihood.name
        self.criterion = (MCELoss if config.inner_gradient else ConstantArgminLoss)(
            classes, config.w, config.alpha, log_prior, likelihood=name, diagonal=config.diagonal
        )
        self.classifiers: Tensor
        self.register_buffer("classifiers", self.criterion.identity_classifiers())
        self.kinks = 0

    @classmethod
    def suited_defaults(cls, classes: int, likelihood: str) -> dict[str, object]:
        """Suit many classes, unless a user's subclass has chosen defaults in its own `Config`."""
        many = classes > FEW_CLASSES and likelihood == SOFTMAX.name
        built_in = cls.Config.__module__.startswith("mce.methods.")
        return {"diagonal": True, "alpha": 0.5} if many and built_in else {}

    @classmethod
    def same_as(cls, config: Settings) -> str | None:
        return None if getattr(config, "inner_classifier", True) else "no-ci"

    @classmethod
    def cautions(cls, config: Settings, classes: int, likelihood: str) -> list[str]:
        assert isinstance(config, ClassifierConfig)
        advice = None if "alpha" in config.unused() else many_classes_advice(config.alpha, classes)
        return [advice] if advice and likelihood == SOFTMAX.name else []

    def loss(self, outputs: Outputs, targets: Targets) -> Tensor:
        if not self.config.inner_classifier:
            return super().loss(outputs, targets)
        loss: Tensor = self.criterion(*outputs.both(), targets.labels, targets.weights)
        self.kinks += sum(status.at_kink for status in self.criterion.status)
        return loss

    def calibrate(self, outputs: Outputs, targets: Targets) -> None:
        if not self.config.inner_classifier:
            return
        weights = targets.weights.double() / targets.weights.double().sum()
        fits = self.criterion.fit(*outputs.both(), targets.labels, weights)
        self.classifiers = torch.stack([fit.params for fit in fits])

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        if not self.config.inner_classifier:
            return super().scores(outputs, bias)
        high, low = outputs.both()
        high = apply_classifier(high, self.classifiers[0], self.likelihood)
        low = apply_classifier(low, self.classifiers[1], self.likelihood)
        return super().scores(Outputs(high, low), bias)

    def summary(self, train_accuracy: float) -> dict[str, float]:
        meant = self.config.alpha >= FIRM_ALPHA
        return {
            "solves": self.criterion.solves,
            "solver_failures": self.criterion.failures,
            "kink_solves": self.kinks,
            "degenerate": float(train_accuracy >= NEAR_PERFECT and self.kinks > 0 and not meant),
        }

    def get_extra_state(self) -> list[object]:
        loss = self.criterion
        return [loss.warm_starts, loss.solves, loss.failures, self.kinks]

    def set_extra_state(self, state: list[Any]) -> None:
        loss = self.criterion
        loss.warm_starts, loss.solves, loss.failures, self.kinks = state


METHOD = MCE
