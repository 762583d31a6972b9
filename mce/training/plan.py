"""Plans which examples each step trains on, from the labels, the seed and the step alone."""

import math

import numpy as np

from mce.errors import InputError
from mce.training.seeds import generator

CLASS_FLOOR = 4


def class_counts(labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Count the examples in each class, and refuse labels that the models could not learn."""
    check_label_range(labels, num_classes)
    counts = np.bincount(labels, minlength=num_classes)
    if not counts.all():
        empty = ", ".join(map(str, np.flatnonzero(counts == 0)[:10]))
        raise InputError(
            f"The models have {num_classes} outputs, but there are no training examples of class "
            f"{empty}. Add examples, or renumber the labels and shrink the last layer."
        )
    return counts


def check_label_range(labels: np.ndarray, num_classes: int) -> None:
    wrong = np.flatnonzero((labels < 0) | (labels >= num_classes))
    if len(wrong):
        raise InputError(
            f"The label {labels[wrong[0]]} of example {wrong[0]} is out of range: the models have "
            f"{num_classes} outputs, so labels must run from 0 to {num_classes - 1}."
        )


class BatchPlan:
    """Plans stratified batches of a fixed make-up.

    Each class gets its training share of a batch, or the floor if that is more, and is read as an
    endless chain of shuffles, so that every example is used before any is used twice. The weight
    of a class is its prior over its share of the batch, so the weighted batch has the prior.
    `least_share` raises the floor, and `among` names the examples that may be used.
    """

    def __init__(
        self,
        labels: np.ndarray,
        num_classes: int,
        batch_size: int,
        seed: int,
        least_share: float = 0,
        among: np.ndarray | None = None,
    ) -> None:
        self.among = np.arange(len(labels)) if among is None else among
        counts = class_counts(labels[self.among], num_classes)
        self.size = min(batch_size, len(self.among))
        if self.size < num_classes:
            raise InputError(
                f"A batch of {batch_size} cannot hold all {num_classes} classes. Raise batch_size; "
                "micro_batch_size keeps the memory down."
            )
        self.labels, self.seed, self.least_share = labels, seed, least_share
        self.prior = counts / counts.sum()
        floor = max(CLASS_FLOOR, math.ceil(least_share * self.size))
        self.quotas = _apportion(counts, self.size, min(floor, self.size // num_classes))
        self.class_weights = self.prior / (self.quotas / self.size)
        by_class = self.among[np.argsort(labels[self.among], kind="stable")]
        self._members = np.split(by_class, counts.cumsum()[:-1])
        self._shuffles: dict[int, tuple[int, np.ndarray]] = {}

    def batch(self, step: int) -> np.ndarray:
        """Return a step's example numbers, shuffled so that every shard mixes the classes."""
        parts = []
        for label, quota in enumerate(self.quotas):
            size = len(self._members[label])
            position, end = step * quota, (step + 1) * quota
            while position < end:
                epoch, start = divmod(position, size)
                parts.append(self._shuffle(label, int(epoch))[start : start + end - position])
                position += len(parts[-1])
        return generator(self.seed, "batch", step).permutation(np.concatenate(parts))

    def weights(self, ids: np.ndarray) -> np.ndarray:
        weights: np.ndarray = self.class_weights[self.labels[ids]]
        return weights

    def sample(self, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw example numbers and their weights: a batch of `size`, or all if there are fewer."""
        if len(self.among) <= size:
            return self.among, np.ones(len(self.among))
        classes = len(self.prior)
        plan = BatchPlan(
            self.labels, classes, max(size, classes), seed, self.least_share, self.among
        )
        ids = plan.batch(0)
        return ids, plan.weights(ids)

    def _shuffle(self, label: int, epoch: int) -> np.ndarray:
        if label not in self._shuffles or self._shuffles[label][0] != epoch:
            order = generator(self.seed, "order", label, epoch).permutation(self._members[label])
            self._shuffles[label] = (epoch, order)
        return self._shuffles[label][1]


def _apportion(counts: np.ndarray, total: int, floor: int) -> np.ndarray:
    """Divide `total` by largest remainders, with no share below `floor`."""
    raised = np.zeros(len(counts), dtype=bool)
    while True:
        remaining = total - floor * raised.sum()
        shares = np.where(raised, floor, remaining * counts / counts[~raised].sum())
        if not (shares < floor).any():
            break
        raised |= shares < floor
    quotas = shares.astype(np.int64)
    quotas[np.argsort(quotas - shares, kind="stable")[: total - quotas.sum()]] += 1
    return quotas
