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
LARGE_GROUP, WORST_LARGE_GROUP = 5, "worst_large_group_accuracy"
# By the name that `--select` takes.
METRICS: dict[str, Metric] = {}


def standard(
    title: str,
    *,
    flag: str | None = None,
    greater_is_better: bool = True,
    bounds: Bounds = FRACTION,
    needs: Literal["classes", "groups"] | None = "classes",
    steadier: str = "",
) -> Callable[[Callable[[Predictions], float]], Metric]:
    """Make a function a standard metric. Stored runs then get it too, without training."""

    def add(function: Callable[[Predictions], float]) -> Metric:
        name = function.__name__
        metric = Metric(name, title, function, greater_is_better, bounds, needs, steadier)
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


@standard("worst-group accuracy", flag="worst-group", needs="groups", steadier=WORST_LARGE_GROUP)
def worst_group_accuracy(predictions: Predictions) -> float:
    """The lowest accuracy of any pair of label and group. Under sigmoids, of any group."""
    return min(predictions.accuracy_by_membership().values(), default=math.nan)


def worst_large_group_accuracy(predictions: Predictions) -> float:
    """Give a worst-group accuracy that no example or two can decide, or NaN if no group is small.

    It is never above the balanced accuracy, so that a rare class still counts.
    """
    if predictions.groups is None:
        return math.nan
    sizes = predictions.memberships()[1].unique(return_counts=True)[1]
    if not (sizes < LARGE_GROUP).any():
        return math.nan
    overall = balanced_accuracy if predictions.has_classes else accuracy
    assert overall.function is not None
    large = predictions.accuracy_of(*large_groups(predictions))
    return min([overall.function(predictions), *large.values()])


def large_groups(predictions: Predictions) -> tuple[Tensor, Tensor]:
    """List the memberships with small groups pooled into one, which is left out if still small."""
    rows, groups = predictions.memberships()
    groups = (groups + 1) * (groups.bincount()[groups] >= LARGE_GROUP)
    kept = groups.bincount()[groups] >= LARGE_GROUP
    return rows[kept], groups[kept]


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
    bins, gaps = calibration_gaps(predictions)
    return float(bins.bincount(gaps).abs().sum()) / len(gaps)


def calibration_gaps(predictions: Predictions) -> tuple[Tensor, Tensor]:
    """Give each example's bin of confidence, and its confidence less its credit."""
    confidence = predictions.probabilities().amax(1)
    edges = confidence.new_tensor(range(1, CALIBRATION_BINS)) * (1 / CALIBRATION_BINS)
    return (confidence[:, None] > edges).sum(1), confidence - predictions.credit()


def _area_under_roc(scores: Tensor, positive: Tensor) -> float:
    """The chance that a positive outranks a negative (Mann and Whitney's U). Ties count half."""
    _, place, ties = scores.unique(return_inverse=True, return_counts=True)
    ranks = (ties.cumsum(0) - (ties - 1).double() / 2)[place]
    positives, negatives = int(positive.sum()), int((~positive).sum())
    wins = float(ranks[positive].sum()) - positives * (positives + 1) / 2
    return wins / (positives * negatives)
