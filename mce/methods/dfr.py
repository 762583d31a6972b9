"""Implements Deep Feature Reweighting (Kirichenko, Izmailov and Wilson, 2023).

After plain training, the last layer is fitted again on a dev split: ℓ1 logistic regression on
standardised features, averaged over group-balanced subsamples. The penalty is the one that, fitted
on half of that split, has the best worst group on the other half.
"""

import warnings
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from mce.methods.base import DEFAULT_REFIT_SPLIT, Outputs, Scores, Targets, label_groups
from mce.methods.group_balanced import UsesGroups
from mce.methods.twins import GroupsConfig
from mce.settings import Settings

PENALTIES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003)
DEFAULT_HOLDOUT = 0.2
# With fewer examples than this in each half, the choice among the penalties would be noise.
LEAST_TO_CHOOSE, DEFAULT_PENALTY = 50, 0.003
# A group with fewer examples is weighted up. Cutting the others down to it would leave too little.
LEAST_OF_A_GROUP = 20


class DFRConfig(GroupsConfig):
    refit_on: str = Field(DEFAULT_REFIT_SPLIT, description="the dev split for the last layer")
    holdout: float | None = Field(None, gt=0, lt=1, description="or this share of training")
    l1: PositiveFloat | Literal["auto"] = Field("auto", description="the last layer's penalty")
    subsamples: int = Field(10, ge=1, description="balanced subsamples whose fits are averaged")

    def unused(self) -> set[str]:
        return super().unused() | (set() if self.holdout is None else {"refit_on"})


class DFR(UsesGroups):
    Config = DFRConfig
    config: DFRConfig
    revision = 1
    space: ClassVar[dict[str, str]] = {"l1": "log:1e-4:0.3"}
    softmax_only = True

    def build(self) -> None:
        shape = (self.feature_size + 1, len(self.log_prior))
        self.layer: Tensor
        self.register_buffer("layer", torch.zeros(shape, dtype=torch.float64))

    def begin(self, labels: Tensor, seed: int) -> None:
        self.seed = seed

    @classmethod
    def needs_features(cls, config: Settings) -> bool:
        return True

    @classmethod
    def refit_split(cls, config: Settings) -> str | None:
        assert isinstance(config, DFRConfig)
        return config.refit_on if config.holdout is None else None

    def held_out_share(self) -> float:
        return self.config.holdout or DEFAULT_HOLDOUT

    def refit(self, outputs: Outputs, targets: Targets) -> None:
        assert outputs.features is not None and targets.groups is not None
        features, labels = outputs.features.double().cpu(), targets.labels.cpu()
        groups = label_groups(labels, targets.groups.cpu())
        mean, deviation = features.mean(0), features.std(0, correction=0).clamp(1e-6)
        standard = (features - mean) / deviation
        generator = torch.Generator().manual_seed(self.seed)
        penalty = self.config.l1
        if penalty == "auto":
            penalty = self._best_penalty(standard, labels, groups, generator)
        layers = []
        for _ in range(self.config.subsamples):
            rows, weights = balanced_subsample(groups, generator)
            layers.append(self._fit(standard[rows], labels[rows], weights, penalty))
            if len(rows) == len(groups):  # every subsample would be this one
                break
        layer = torch.stack(layers).mean(0)
        layer[:-1] /= deviation[:, None]
        layer[-1] -= mean @ layer[:-1]
        if not layer.any():  # a large penalty leaves nothing, and zeros would mean "not fitted"
            layer[-1] = 1
        self.layer = layer.to(self.layer)

    def _best_penalty(
        self, features: Tensor, labels: Tensor, groups: Tensor, generator: torch.Generator
    ) -> float:
        """Choose by the worst group on the other half, and among equals by the groups' mean."""
        order = torch.randperm(len(groups), generator=generator)
        order = order[groups[order].argsort(stable=True)]
        fitted, judged = order[::2], order[1::2]
        if len(judged) < LEAST_TO_CHOOSE:
            return DEFAULT_PENALTY
        rows, weights = balanced_subsample(groups[fitted], generator)
        rows, sizes = fitted[rows], groups[judged].bincount()

        def score(penalty: float) -> tuple[float, float]:
            layer = self._fit(features[rows], labels[rows], weights, penalty)
            right = (features[judged] @ layer[:-1] + layer[-1]).argmax(1) == labels[judged]
            accuracies = (groups[judged].bincount(right.double()) / sizes)[sizes > 0]
            return float(accuracies.min()), float(accuracies.mean())

        return max(PENALTIES, key=score)

    def _fit(self, features: Tensor, labels: Tensor, weights: Tensor, penalty: float) -> Tensor:
        """Return weights, then a row of biases. Each class is fitted against the rest."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        layer, classes = torch.zeros_like(self.layer, device="cpu"), len(self.log_prior)
        # Of two classes, the first keeps a score of zero.
        for label in [1] if classes == 2 else range(classes):
            members = labels == label
            if members.all() or not members.any():
                layer[-1, label] = 20 if members.any() else -20
                continue
            model = LogisticRegression(
                C=1 / penalty, l1_ratio=1, solver="liblinear", random_state=0
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(features.numpy(), members.numpy(), (weights / weights.sum()).numpy())
            layer[:-1, label] = torch.from_numpy(model.coef_[0])
            layer[-1, label] = model.intercept_[0]
        return layer

    def scores(self, outputs: Outputs, bias: Tensor | None) -> Scores:
        """Predict with the refitted layer, or with the model's own while that is all zeros."""
        assert outputs.features is not None
        refitted = outputs.features.double() @ self.layer[:-1] + self.layer[-1]
        return Scores(refitted.where(self.layer.abs().sum() > 0, outputs.high.double()))


def balanced_subsample(groups: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw as many rows of each group as the smallest has, with weights that make them equal."""
    numbers, sizes = groups.unique(return_counts=True)
    size = max(int(sizes.min()), LEAST_OF_A_GROUP)
    order = torch.randperm(len(groups), generator=generator)
    rows = torch.cat([order[groups[order] == number][:size] for number in numbers])
    return rows, 1 / groups[rows].bincount().double()[groups[rows]]


METHOD = DFR
