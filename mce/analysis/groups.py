"""The sizes of a task's named groups, and the accuracy that papers weight by them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mce.data.groups import overlapping_sizes
from mce.metrics.base import Metric
from mce.metrics.standard import metric_named
from mce.store.data import StoredData

WEIGHTED = metric_named("weighted_accuracy")


def accuracy_of(group: int) -> Metric:
    return metric_named(f"group_{group}_accuracy")


def sizes(data: StoredData, split: str, names: Sequence[str]) -> dict[int, int]:
    """By the group's number. Empty for a Hard split, which has no table of its own."""
    ready = data.ready() if names else None
    if ready is None or split not in ready.files:
        return {}
    members = data.members(split)
    if members is not None:
        labels = data.tables(ready.files)[split].read(["label"])["label"].to_numpy()
        return dict(enumerate(overlapping_sizes(labels, members.numpy()).tolist()))
    column = "label" if ready.recipe.get("labels") == list(names) else "group"
    table = data.tables({split: ready.files[split]})[split].read([column])
    return Counter(table[column].to_pylist()) if column in table.column_names else {}


def weighted_accuracy(scores: Mapping[str, float], weights: Mapping[int, int]) -> dict[str, float]:
    """Σ weight × accuracy ÷ Σ weight, over the groups that the split has, if there are any.

    >>> weighted_accuracy({"group_0_accuracy": 1.0, "group_1_accuracy": 0.5}, {0: 90, 1: 10})
    {'weighted_accuracy': 0.95}
    """
    earned = total = 0.0
    for group, weight in weights.items():
        accuracy = scores.get(f"group_{group}_accuracy")
        if accuracy is not None:
            earned += weight * accuracy
            total += weight
    return {WEIGHTED.name: earned / total} if total else {}
