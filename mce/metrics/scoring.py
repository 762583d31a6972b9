"""All the numbers of one split: the standard metrics, and diagnostics of the two models."""

import math
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

from mce.core.clustered import OWN_CLUSTERS
from mce.core.likelihood import credit
from mce.metrics.base import Metric
from mce.metrics.evaluation import Evaluation
from mce.metrics.predictions import Predictions
from mce.metrics.standard import METRICS, WORST_LARGE_GROUP, worst_large_group_accuracy


def measure(metrics: Iterable[Metric], predictions: Predictions) -> dict[str, float]:
    """By name, those of the metrics that these predictions have."""
    has = {None: True, "classes": predictions.has_classes, "groups": predictions.groups is not None}
    found = {}
    for metric in metrics:
        if metric.function is not None and has[metric.needs]:
            found[metric.name] = metric.function(predictions)
    return _finite(found)


def classification_metrics(predictions: Predictions) -> dict[str, float]:
    """The standard metrics, and the diagnostics that the method and the data allow.

    >>> high = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]]).log()
    >>> found = classification_metrics(Predictions(high, labels=torch.tensor([0, 1, 1, 1])))
    >>> found["accuracy"], round(found["balanced_accuracy"], 2), found["auroc"]
    (0.75, 0.83, 1.0)
    """
    found = measure(METRICS.values(), predictions)
    found[WORST_LARGE_GROUP] = worst_large_group_accuracy(predictions)
    for name, scores in (("low", predictions.low), ("ensemble", predictions.ensemble)):
        if scores is not None:
            found[f"{name}_accuracy"] = float(credit(scores, predictions.labels).mean())
    found["dependence"] = _dependence_of_models(predictions)
    if predictions.agrees is not None:
        right = predictions.credit()
        found["agree_accuracy"] = float(right[predictions.agrees].mean())
        found["conflict_accuracy"] = float(right[~predictions.agrees].mean())
    return _finite(found)


def score(
    metrics: Callable[[Predictions], Mapping[str, float]],
    predictions: Predictions,
    evaluation: Evaluation,
) -> dict[str, float]:
    """What `metrics` gives under the evaluation settings, and those settings' diagnostics.

    There are two exceptions. `nll` is taken without pruning, since one pruned label would make it
    infinite. `dependence` describes the two models, so no evaluation setting changes it.
    """
    found = dict(metrics(adjusted(predictions, evaluation)))
    if evaluation.values:
        unpruned = evaluation.keeping_every_answer()
        before = found if unpruned == evaluation else metrics(adjusted(predictions, unpruned))
        found["nll"] = before.get("nll", math.nan)
        if "dependence" in before:
            found["dependence"] = _dependence_of_models(predictions)
    return _finite(found | evaluation.diagnostics(predictions))


def adjusted(predictions: Predictions, evaluation: Evaluation) -> Predictions:
    """Under the evaluation settings. A softmax's log-probabilities are normalised again."""
    if not evaluation.values:
        return predictions
    changed = evaluation.apply(predictions)
    if not changed.has_classes:
        return changed
    return changed._replace(high=changed.high.double().log_softmax(1))


def _finite(found: Mapping[str, float]) -> dict[str, float]:
    return {name: float(value) for name, value in found.items() if math.isfinite(value)}


def _dependence_of_models(predictions: Predictions) -> float:
    high, low, labels = predictions.high, predictions.low, predictions.labels
    if low is None:
        return math.nan
    if not predictions.has_classes:  # the commonest answers, given which of them is right, if any
        high, low, best = (part[:, :OWN_CLUSTERS] for part in (high, low, labels))
        labels = best.argmax(1).where(best.amax(1) > 0, -1)
    return float(dependence(high, low, labels))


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
