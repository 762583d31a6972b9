"""Deep Feature Reweighting (Kirichenko, Izmailov and Wilson, 2023).

After plain training, the last layer is fitted again by ℓ1 logistic regression on standardised
features of held-out examples. The paper takes those from the validation set and averages balanced
subsamples. Here they are kept back from training, so that the dev splits stay unseen, and each
group has equal weight in one fit.
"""

import warnings
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor

from mce.methods.base import Outputs, Scores, Targets
from mce.methods.none import Plain
from mce.settings import Settings


class DFRConfig(Settings):
    holdout: float = Field(0.2, gt=0, lt=1, description="each group's share for the last layer")
    l1: float = Field(0.003, gt=0, description="penalty on the last layer's weights")


class DFR(Plain):
    Config = DFRConfig
    config: DFRConfig
    space: ClassVar[dict[str, str]] = {"holdout": "0.1:0.5", "l1": "log:1e-4:0.03"}
    needs_groups = calibrated = softmax_only = True

    def build(self) -> None:
        shape = (self.feature_size + 1, len(self.log_prior))
        self.layer: Tensor
        self.register_buffer("layer", torch.zeros(shape, dtype=torch.float64))

    @classmethod
    def needs_features(cls, config: Settings) -> bool:
        return True

    def held_out_share(self) -> float:
        return self.config.holdout

    def calibrate(self, outputs: Outputs, targets: Targets) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        assert outputs.features is not None
        features, labels = outputs.features.double().cpu(), targets.labels.cpu()
        mean, deviation = features.mean(0), features.std(0, correction=0).clamp(1e-6)
        standard = ((features - mean) / deviation).numpy()
        weights = (targets.weights / targets.weights.sum()).cpu().numpy()
        layer, classes = torch.zeros_like(self.layer, device="cpu"), len(self.log_prior)
        # Each class against the rest. Of two classes, the first keeps a score of zero.
        for label in [1] if classes == 2 else range(classes):
            members = labels == label
            if members.all() or not members.any():
                layer[-1, label] = 20 if members.any() else -20
                continue
            model = LogisticRegression(
                C=1 / self.config.l1, l1_ratio=1, solver="liblinear", tol=1e-5, random_state=0
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(standard, members.numpy(), weights)
            slope = torch.from_numpy(model.coef_[0]) / deviation
            layer[:-1, label] = slope
            layer[-1, label] = model.intercept_[0] - mean @ slope
        self.layer = layer.to(self.layer)

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        assert outputs.features is not None
        return Scores(outputs.features.double() @ self.layer[:-1] + self.layer[-1])


METHOD = DFR
