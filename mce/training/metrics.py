"""Metrics and diagnostics of per-example predictions."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mce.core.clustered import OWN_CLUSTERS
from mce.core.likelihood import credit
from mce.core.pruning import kept_answers, wrongly_pruned


class Predictions(NamedTuple):
    """Log-probabilities, N×C, and what is known of each example.

    `agrees` says whether the known bias points to the right label. Under sigmoids the columns are a
    shortlist: `answers` numbers them, `labels` holds their scores, and `losses` (N×2) has the high
    model's and the ensemble's NLL over all answers.
    """

    high: Tensor
    labels: Tensor
    low: Tensor | None = None
    ensemble: Tensor | None = None
    groups: Tensor | None = None
    agrees: Tensor | None = None
    answers: Tensor | None = None
    losses: Tensor | None = None

    def nll(self, ensemble: bool = False) -> Tensor:
        if self.losses is not None:
            return self.losses[:, int(ensemble)].double()
        scores = self.ensemble if ensemble and self.ensemble is not None else self.high
        return -scores.double().gather(1, self.labels[:, None])[:, 0]

    def pruned(self, threshold: float | None) -> "Predictions":
        if threshold is None or self.low is None:
            return self
        return self._replace(high=self.high.where(kept_answers(self.low, threshold), -torch.inf))


def classification_metrics(predictions: Predictions) -> dict[str, float]:
    labels = predictions.labels
    right = credit(predictions.high, labels)
    metrics = {"accuracy": right.mean(), "nll": predictions.nll().mean()}
    for name, scores in (("low", predictions.low), ("ensemble", predictions.ensemble)):
        if scores is not None:
            metrics[f"{name}_accuracy"] = credit(scores, labels).mean()
    if predictions.low is not None:
        high, low = predictions.high, predictions.low
        if labels.ndim == 2:  # the commonest answers, given which of them is right, if any
            high, low, best = (part[:, :OWN_CLUSTERS] for part in (high, low, labels))
            labels = best.argmax(1).where(best.amax(1) > 0, -1)
        metrics["dependence"] = dependence(high, low, labels)
    if predictions.agrees is not None:
        metrics["agree_accuracy"] = right[predictions.agrees].mean()
        metrics["conflict_accuracy"] = right[~predictions.agrees].mean()
    return {name: float(value) for name, value in metrics.items() if value.isfinite()}


def group_accuracies(predictions: Predictions, groups: Tensor) -> dict[int, float]:
    sizes = groups.bincount()
    earned = groups.bincount(credit(predictions.high, predictions.labels))
    return {int(group): float(earned[group] / sizes[group]) for group in sizes.nonzero()}


def with_pruning(
    metrics: Callable[[Predictions], dict[str, float]],
    predictions: Predictions,
    threshold: float | None,
) -> dict[str, float]:
    """Accuracies are taken after pruning, and everything else before it."""
    plain = metrics(predictions)
    if threshold is None or predictions.low is None:
        return plain
    pruned = metrics(predictions.pruned(threshold))
    return {
        **plain,
        **{name: value for name, value in pruned.items() if name.endswith("accuracy")},
        "unpruned_accuracy": plain["accuracy"],
        "wrongly_pruned": wrongly_pruned(predictions.low, predictions.labels, threshold),
        "threshold": threshold,
    }


def dependence(first: Tensor, second: Tensor, labels: Tensor) -> Tensor:
    """How much two models' scores vary together given the label: 0 for none, 1 for the same.

    This is the RV coefficient (linear CKA) of the centred scores within each class, averaged by
    class size. It is built from the unbiased HSIC of Song et al. (2012), so independent models
    score 0 on average at any sample size. It sees linear dependence only, and is NaN when no
    class has four examples.
    """
    total = count = torch.zeros((), dtype=torch.float64)
    for label in labels.unique():
        x, y = (scores[labels == label].double() for scores in (first, second))
        if len(x) < 4:
            continue
        x, y = (z - z.mean(1, keepdim=True) for z in (x, y))
        x, y = x - x.mean(0), y - y.mean(0)
        scale = _hsic(x, x) * _hsic(y, y)
        count = count + len(x)
        if scale > 1e-24:
            total = total + len(x) * _hsic(x, y) / scale.sqrt()
    return total / count


def _hsic(x: Tensor, y: Tensor) -> Tensor:
    """Unbiased HSIC with linear kernels, for columns of mean zero, without the N×N matrices."""
    n, xx, yy = len(x), x.square().sum(1), y.square().sum(1)
    cross = (x.T @ y).square().sum()
    return (cross - n / (n - 2) * (xx @ yy) + xx.sum() * yy.sum() / ((n - 1) * (n - 2))) / (
        n * (n - 3)
    )
