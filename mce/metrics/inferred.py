"""Estimates the accuracy that a model would have if a cue were independent of the label.

It needs only in-domain examples, and the bias model's guess for each.
"""

import numpy as np
from torch import Tensor

from mce.metrics.predictions import Predictions
from mce.metrics.resampling import Resampled, Resamples
from mce.metrics.standard import accuracy, balanced_accuracy

# It stands beside the splits in a run's scores.
INFERRED = "inferred"
SUITED_METRICS = (accuracy, balanced_accuracy)


def estimates(predictions: Predictions, guesses: Tensor) -> dict[str, float]:
    scores = {m.name: estimate(m.name, predictions, guesses) for m in SUITED_METRICS}
    conflicts = guesses != predictions.labels
    if conflicts.any():
        scores["conflict_accuracy"] = float(predictions.credit()[conflicts].mean())
    return scores


def estimate(metric: str, predictions: Predictions, guesses: Tensor) -> float:
    """Add the accuracy where the guess is right ÷ C to that where it is wrong × (C − 1) ÷ C.

    The balanced accuracy is the mean of each class's own estimate. A class that has only one of the
    two kinds of example gets its accuracy on those.
    """
    tallies = np.bincount(
        _cells(metric, predictions, guesses), minlength=4 * predictions.high.shape[1]
    )
    return float(_from_tallies(tallies))


def resampled_estimate(
    metric: str, predictions: Predictions, guesses: Tensor, resamples: Resamples
) -> Resampled:
    cells = _cells(metric, predictions, guesses)
    tallies = resamples.sums(np.ones(len(cells)), cells, 4 * predictions.high.shape[1])
    conflicts = int((guesses != predictions.labels).sum())
    return Resampled(_from_tallies(tallies), conflicts or resamples.examples, resamples.subjects)


def _cells(metric: str, predictions: Predictions, guesses: Tensor) -> np.ndarray:
    """Number each example by its class, if classes count apart, and by who is right on it."""
    labels = predictions.labels
    pools = labels * (metric == balanced_accuracy.name)
    return (4 * pools + 2 * (guesses == labels) + predictions.credit().long()).numpy()


def _from_tallies(tallies: np.ndarray) -> np.ndarray:
    counts = tallies.reshape(*tallies.shape[:-1], -1, 2, 2)
    sizes, classes = counts.sum(-1), counts.shape[-3]
    weights = (sizes > 0) * np.array([classes - 1, 1])
    by_class = (weights * counts[..., 1] / sizes.clip(1)).sum(-1) / weights.sum(-1).clip(1)
    return np.asarray(by_class.sum(-1) / sizes.any(-1).sum(-1))
