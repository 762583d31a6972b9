"""Metrics and diagnostics of per-example predictions."""

from collections.abc import Callable

import torch
from torch import Tensor

from mce.core.clustered import OWN_CLUSTERS
from mce.core.likelihood import credit
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions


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


def score(
    metrics: Callable[[Predictions], dict[str, float]],
    predictions: Predictions,
    evaluation: Evaluation,
) -> dict[str, float]:
    """Accuracies are taken after the evaluation settings, and everything else before them."""
    plain = metrics(predictions)
    if not evaluation.values:
        return plain
    adjusted = metrics(evaluation.apply(predictions))
    return {
        **plain,
        **{name: value for name, value in adjusted.items() if name.endswith("accuracy")},
        **evaluation.diagnostics(predictions),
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
