"""Infers groups from errors: e = 1 for an example that either of XRM's twins gets wrong."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from mce.errors import DivergedError
from mce.methods.twins import TwinsConfig
from mce.metrics.predictions import Predictions
from mce.training.config import NO_STEP_LIMIT, TrainConfig
from mce.training.examples import Batch, Examples, Request

RATE_FACTOR = 3.0


class TrainedTwins(Protocol):
    """Describes what is needed of the twins' `Trainer`."""

    @property
    def summary(self) -> dict[str, float]: ...

    def outputs(self, dataset: object) -> Predictions: ...


class InferredGroups(NamedTuple):
    """Holds inferred groups.

    `groups` has each split's e. `flipped` is the share of labels that the twins changed.
    """

    groups: dict[str, Tensor]
    lr: float
    flipped: float

    def summary(self) -> dict[str, float]:
        missed = float(self.groups["train"].double().mean())
        return {"twin_lr": self.lr, "twin_flips": self.flipped, "twin_misses": missed}


def twin_training(config: TrainConfig, twins: TwinsConfig) -> dict[str, object]:
    """Derive the twins' training settings from a run's, without any that `--trials` tunes."""
    return config.model_dump() | {
        "lr": twins.twin_lr or config.lr,
        "low_lr": None,
        "weight_decay": 0.0,
        "patience": None,
        "keep_best": None,
        "early_stopping": None,
        "check_every": NO_STEP_LIMIT,
    }


def learning_rates(first: float, count: int) -> list[float]:
    """List learning rates outwards from `first`, higher and lower in turn.

    >>> learning_rates(9.0, 4)
    [9.0, 27.0, 3.0, 81.0]
    """
    powers = sorted(range(-count, count + 1), key=lambda power: (abs(power), -power))
    return [float(f"{first * RATE_FACTOR**power:g}") for power in powers[:count]]


def infer_groups(
    train_twins: Callable[[float], TrainedTwins],
    rates: Iterable[float],
    splits: Mapping[str, Examples],
) -> InferredGroups:
    """Infer groups with the twins that flip most labels.

    `train_twins` trains a new pair at a learning rate.

    Giving every example one label flips many, so twins that nearly empty a class come last.
    """
    best, best_rank = None, (False, 0.0)
    for rate in rates:
        try:
            twins = train_twins(rate)
        except DivergedError:
            continue
        flipped, sound = twins.summary["flipped"], not twins.summary["collapsed"]
        rank = (sound, flipped if sound else -flipped)
        if best is None or rank > best_rank:
            groups = {name: _missed(twins, examples) for name, examples in splits.items()}
            best, best_rank = InferredGroups(groups, rate, flipped), rank
    if best is None:
        raise DivergedError("The twins that infer the groups diverged. Lower twin_lr.")
    return best


def _missed(twins: TrainedTwins, examples: Examples) -> Tensor:
    outputs = twins.outputs(examples)
    assert outputs.low is not None
    return (
        (outputs.high.argmax(1) != outputs.labels) | (outputs.low.argmax(1) != outputs.labels)
    ).long()


class Regrouped(Examples):
    """Presents examples with other groups in place of any that they have."""

    def __init__(self, source: Examples, groups: Tensor) -> None:
        self.source, self._groups = source, groups.cpu()

    def __len__(self) -> int:
        return len(self.source)

    def labels(self) -> np.ndarray:
        return self.source.labels()

    def groups(self) -> np.ndarray:
        return self._groups.numpy()

    def load(self, ids: np.ndarray) -> Batch:
        return self.source.load(ids)._replace(groups=self._groups[ids])

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        ours, theirs = itertools.tee(requests)
        with contextlib.closing(self.source.stream(theirs)) as batches:
            for request, batch in zip(ours, batches, strict=True):
                yield batch._replace(groups=self._groups[request.ids])
