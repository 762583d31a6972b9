"""The accuracy that a model would have if a weak model's cue were independent of the label.

Both estimates need only in-domain examples, and the weak model's log-probabilities on them.
"""

import torch
from torch import Tensor

from mce.metrics.predictions import Predictions
from mce.metrics.standard import accuracy, balanced_accuracy

# They stand beside the splits in a run's scores.
INFERRED, MODELLED = "inferred", "modelled"
SUITED_METRICS = (accuracy, balanced_accuracy)
LEAST_LOG_PROBABILITY = -50.0


def estimates(predictions: Predictions, reference: Tensor) -> dict[str, dict[str, float]]:
    """By estimate and metric."""
    found = {
        kind: {m.name: estimate(kind, m.name, predictions, reference) for m in SUITED_METRICS}
        for kind in (INFERRED, MODELLED)
    }
    conflicts = reference.argmax(1) != predictions.labels
    if conflicts.any():
        found[INFERRED]["conflict_accuracy"] = float(predictions.credit()[conflicts].mean())
    return found


def estimate(kind: str, metric: str, predictions: Predictions, reference: Tensor) -> float:
    """The balanced accuracy is the mean of each class's own estimate."""
    labels = predictions.labels
    pools = labels if metric == balanced_accuracy.name else torch.zeros_like(labels)
    each = _counted if kind == INFERRED else _modelled
    return float(each(predictions, reference, pools).nanmean())


def _counted(predictions: Predictions, reference: Tensor, pools: Tensor) -> Tensor:
    """Accuracy where the reference is right ÷ C, plus accuracy where it is wrong × (C − 1) ÷ C.

    A pool that has only one of the two kinds gets its accuracy on those.
    """
    classes, credit = reference.shape[1], predictions.credit().double()
    agrees = (reference.argmax(1) == predictions.labels).double()
    agreeing = pools.bincount(credit * agrees) / pools.bincount(agrees)
    conflicting = pools.bincount(credit * (1 - agrees)) / pools.bincount(1 - agrees)
    mixed = (agreeing + (classes - 1) * conflicting) / classes
    return mixed.where(~mixed.isnan(), pools.bincount(credit) / pools.bincount())


def _modelled(predictions: Predictions, reference: Tensor, pools: Tensor) -> Tensor:
    """From every example's margin, for a model that makes too few mistakes to count.

    A line is fitted to the model's margin against the reference's, with normal errors. An
    independent cue would favour each label equally often, so the line is read off at the margin
    that the reference gives to every label.
    """
    rows, labels = torch.arange(len(pools)), predictions.labels
    ours, of_every_label = _margins(predictions.high)[rows, labels], _margins(reference)
    theirs = of_every_label[rows, labels]
    centred = theirs - theirs.mean()
    slope = (centred * ours).mean() / centred.square().mean().clamp(min=1e-12)
    noise = (ours - slope * centred).std(correction=0).clamp(min=1e-12)
    expected = ours.mean() + slope * (of_every_label - theirs.mean())
    return pools.bincount(torch.special.ndtr(expected / noise).mean(1)) / pools.bincount()


def _margins(scores: Tensor) -> Tensor:
    """N×C: how far each label is ahead of the best of the others."""
    scores = scores.double().clamp(min=LEAST_LOG_PROBABILITY)
    first, second = scores.topk(2, dim=1).values.split(1, dim=1)
    return scores - torch.where(scores == first, second, first)
