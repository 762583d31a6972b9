"""Provides `mce.StratifiedBatchSampler`: the trainer's batches, for one's own `DataLoader`."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Sampler

from mce.errors import InputError
from mce.training.labels import IGNORED, class_numbers
from mce.training.plan import BatchPlan
from mce.training.workers import Workers


class StratifiedBatchSampler(Sampler[list[int]]):
    """Yields batches that hold the classes in their proportions, with at least four of each.

    Pass it to a `DataLoader` as `batch_sampler`. `labels` holds each example's class number;
    those labelled −100 are never drawn. Within a class, every example is used before any is used
    twice. Every batch is full, and each pass has a new order. To resume, call `set_epoch`.

    `batch_size` counts the examples of all processes. Under `torch.distributed` each gets its
    share of the batch that one process would get, so give them all the same `seed`.

    `log_prior` is the log of each class's share of the labels. Give it to `MCEHead`, which then
    weights down a rare class that is oversampled.

    >>> import mce
    >>> sampler = mce.StratifiedBatchSampler([0] * 30 + [1] * 10, batch_size=20)
    >>> [sum(index >= 30 for index in batch) for batch in sampler]
    [5, 5]
    >>> sampler.log_prior.exp().float().tolist()
    [0.75, 0.25]
    """

    def __init__(self, labels: ArrayLike, batch_size: int, seed: int = 0) -> None:
        numbers = class_numbers(labels).numpy()
        labelled = np.flatnonzero(numbers != IGNORED)
        if not len(labelled) or numbers[labelled].min() < 0:
            raise InputError(
                f"Give at least one label. Each must be a class number from 0, or {IGNORED} to "
                "leave its example out."
            )
        counts = np.bincount(numbers[labelled])
        classes = np.flatnonzero(counts)
        if not isinstance(batch_size, Integral) or batch_size < len(classes):
            raise InputError(
                f"batch_size must be a whole number that holds all {len(classes)} classes, "
                f"not {batch_size!r}. Raise it."
            )
        strata = np.searchsorted(classes, numbers)  # without the classes that have no examples
        self._plan: BatchPlan = BatchPlan(strata, len(classes), batch_size, seed, among=labelled)
        self.log_prior = torch.from_numpy(counts / counts.sum()).log()
        self.epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass the one with this number, from 0."""
        self.epoch = epoch

    @property
    def sampler(self) -> Self:  # where Lightning looks for `set_epoch`
        return self

    @property
    def batch_sampler(self) -> Self:  # where the transformers `Trainer` looks for it
        return self

    def __len__(self) -> int:
        return math.ceil(len(self._plan.among) / self._plan.size)

    def __iter__(self) -> Iterator[list[int]]:
        workers = Workers()  # only now: a framework may start them after it is given the loader
        if self._plan.size < workers.count:
            raise InputError(
                f"A batch of {self._plan.size} cannot feed {workers.count} processes. "
                "Raise batch_size, which counts the examples of them all."
            )
        first = self.epoch * len(self)
        self.epoch += 1
        for step in range(first, first + len(self)):
            yield np.array_split(self._plan.batch(step), workers.count)[workers.rank].tolist()
