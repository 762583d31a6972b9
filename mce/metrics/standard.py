"""The metrics that every run gets and that `--select` takes. Each is one function here.

`mce --help` lists them, so this file does not import torch: it uses tensors' own methods.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from mce.metrics.base import FRACTION, UNBOUNDED, Bounds, Metric

if TYPE_CHECKING:
    from torch import Tensor

    from mce.metrics.predictions import Predictions

CALIBRATION_BINS = 15
# By the name that `--select` takes.
METRICS: dict[str, Metric] = {}


def standard(
    title: str,
    *,
    flag: str | None = None,
    greater_is_better: bool = True,
    bounds: Bounds = FRACTION,
    needs: Literal["classes", "groups"] | None = "classes",
) -> Callable[[Callable[[Predictions], float]], Metric]:
    """Make a function a standard metric. Stored runs then get it too, without training."""

    def add(function: Callable[[Predictions], float]) -> Metric:
        metric = Metric(function.__name__, title, function, greater_is_better, bounds, needs)
        METRICS[flag or metric.name.replace("_", "-")] = metric
        return metric

    return add


def metric_named(name: str) -> Metric:
    """A standard metric by its name in `results.parquet`, or else a diagnostic or a task's own."""
    for metric in METRICS.values():
        if metric.name == name:
            return metric
    if name.endswith("accuracy") or name in ("wrongly_pruned", "threshold"):
        return Metric(name, name.replace("_", " "), bounds=FRACTION)
    return Metric(name, name.replace("_", " "), bounds=UNBOUNDED)


@standard("accuracy", needs=None)
def accuracy(predictions: Predictions) -> float:
    """The share of right answers. Under sigmoids, the mean score of the chosen answers."""
    return float(predictions.credit().mean())


@standard("balanced accuracy")
def balanced_accuracy(predictions: Predictions) -> float:
    """The mean of each class's recall, over the classes that occur."""
    recalls = predictions.accuracy_by(predictions.labels)
    return sum(recalls.values()) / len(recalls)


@standard("worst-group accuracy", flag="worst-group", needs="groups")
def worst_group_accuracy(predictions: Predictions) -> float:
    """The lowest accuracy of any pair of label and group. Under sigmoids, of any group."""
    if predictions.members is not None:
        return min(predictions.accuracy_by_membership().values(), default=math.nan)
    return min(predictions.accuracy_by(predictions.label_groups()).values())


@standard("AUROC")
def auroc(predictions: Predictions) -> float:
    """The area under the ROC curve: each class that occurs against the rest, averaged."""
    labels, probabilities = predictions.labels, predictions.probabilities()
    classes = labels.unique().tolist()
    if len(classes) < 2:
        return math.nan
    if probabilities.shape[1] == 2:  # both curves have the same area
        classes = [1]
    areas = [_area_under_roc(probabilities[:, label], labels == label) for label in classes]
    return sum(areas) / len(areas)


@standard("macro F1")
def f1(predictions: Predictions) -> float:
    """The mean of each class's F1, over the classes that occur or are predicted."""
    labels, chosen = predictions.labels, predictions.high.argmax(1)
    classes = predictions.high.shape[1]
    hits = labels[chosen == labels].bincount(minlength=classes).double()
    mentions = labels.bincount(minlength=classes) + chosen.bincount(minlength=classes)
    return float((2 * hits / mentions)[mentions > 0].mean())


@standard("NLL", greater_is_better=False, bounds=(0.0, math.inf), needs=None)
def nll(predictions: Predictions) -> float:
    """The mean negative log-likelihood of the labels, in nats."""
    return float(predictions.nll().mean())


@standard("calibration error", greater_is_better=False)
def calibration_error(predictions: Predictions) -> float:
    """The gap between confidence and accuracy in 15 equal bins of confidence, weighted by size."""
    confidence = predictions.probabilities().amax(1)
    edges = confidence.new_tensor(range(1, CALIBRATION_BINS)) * (1 / CALIBRATION_BINS)
    bins = (confidence[:, None] > edges).sum(1)
    gaps = bins.bincount(confidence - predictions.credit())
    return float(gaps.abs().sum()) / len(confidence)


def _area_under_roc(scores: Tensor, positive: Tensor) -> float:
    """The chance that a positive outranks a negative (Mann and Whitney's U). Ties count half."""
    _, place, ties = scores.unique(return_inverse=True, return_counts=True)
    ranks = (ties.cumsum(0) - (ties - 1).double() / 2)[place]
    positives, negatives = int(positive.sum()), int((~positive).sum())
    wins = float(ranks[positive].sum()) - positives * (positives + 1) / 2
    return wins / (positives * negatives)
