"""The standard metrics and the accuracies of groups, on all of a bootstrap's resamples at once."""

from collections.abc import Mapping

import numpy as np

from mce.core.likelihood import credit
from mce.metrics import standard
from mce.metrics.predictions import Predictions
from mce.metrics.resampling import Resampled, Resamples, worst


def resampled_metrics(
    predictions: Predictions, resamples: Resamples, train_sizes: Mapping[int, int]
) -> dict[str, Resampled]:
    """Score every resample, by metric name. `train_sizes` weigh the groups' accuracies."""
    right, labels = predictions.credit().numpy(), predictions.labels.numpy()
    scores = {"accuracy": resamples.mean(right)}
    for name, head in (("low", predictions.low), ("ensemble", predictions.ensemble)):
        if head is not None:
            scores[f"{name}_accuracy"] = resamples.mean(credit(head, predictions.labels).numpy())
    if predictions.agrees is not None:
        for agrees, score in resamples.means(right, predictions.agrees.numpy()).items():
            scores["agree_accuracy" if agrees else "conflict_accuracy"] = score

    if predictions.has_classes:
        recalls = resamples.means(right, labels)
        balanced = scores["balanced_accuracy"] = resamples.weighted(
            recalls.values(), [1] * len(recalls)
        )
        scores["f1"] = balanced._replace(values=_f1(predictions, resamples))
        scores["calibration_error"] = _calibration_error(predictions, resamples)
        if len(recalls) > 1:
            scores["auroc"] = balanced._replace(values=_auroc(predictions, resamples))

    if predictions.groups is None:
        return scores
    rows, groups = (each.numpy() for each in predictions.memberships())
    if not len(rows):
        return scores
    each = resamples.means(right[rows], groups, rows)
    scores["worst_group_accuracy"] = worst(each.values())
    large_rows, large = (each.numpy() for each in standard.large_groups(predictions))
    of_large = resamples.means(right[large_rows], large, large_rows) if len(large) else {}
    overall = scores.get("balanced_accuracy", scores["accuracy"])
    scores[standard.WORST_LARGE_GROUP] = worst([overall, *of_large.values()])

    if predictions.members is None:  # as the task numbers them
        each = resamples.means(right, predictions.groups.numpy())
    scores |= {f"group_{number}_accuracy": score for number, score in each.items()}
    weights = [train_sizes.get(number, 0) for number in each]
    if any(weights):
        scores["weighted_accuracy"] = resamples.weighted(each.values(), weights)
    return scores


def _f1(predictions: Predictions, resamples: Resamples) -> np.ndarray:
    labels, chosen = predictions.labels.numpy(), predictions.high.argmax(1).numpy()
    classes, ones = predictions.high.shape[1], np.ones(len(labels))
    hits = resamples.sums(chosen == labels, labels, classes)
    mentions = resamples.sums(ones, labels, classes) + resamples.sums(ones, chosen, classes)
    return np.asarray((2 * hits / mentions.clip(1)).sum(1) / (mentions > 0).sum(1))


def _calibration_error(predictions: Predictions, resamples: Resamples) -> Resampled:
    bins, gaps = (each.numpy() for each in standard.calibration_gaps(predictions))
    totals = np.abs(resamples.sums(gaps, bins, standard.CALIBRATION_BINS)).sum(1)
    errors = totals / resamples.total(np.ones(len(gaps)))
    return Resampled(errors, resamples.examples, resamples.subjects)


def _auroc(predictions: Predictions, resamples: Resamples) -> np.ndarray:
    """Add up each example's influence on the area, as DeLong's test does, in place of sorting."""
    labels, probabilities = predictions.labels.numpy(), predictions.probabilities().numpy()
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels).tolist()
    area, influence = 0.0, np.zeros(len(labels))
    for label in classes:
        scores, positive = probabilities[:, label], labels == label
        for side, sign in ((positive, 1), (~positive, -1)):
            ours, theirs = sign * scores[side], np.sort(sign * scores[~side])
            wins = (theirs.searchsorted(ours) + theirs.searchsorted(ours, "right")) / 2
            influence[side] += (wins - wins.mean()) / len(theirs) / len(ours)
        area += wins.mean() / len(theirs)
    return (area + resamples.total(influence)) / len(classes)
