"""Selects the part of a training set that `train_fraction` asks for."""

from collections.abc import Generator, Iterable

import numpy as np

from mce.training.examples import Batch, Examples, Request
from mce.training.seeds import generator


def fraction_rows(strata: np.ndarray, fraction: float) -> np.ndarray:
    """Pick that share of each stratum, and at least one example of it.

    The pick is the same for every seed, and a larger fraction holds all of a smaller one.

    >>> strata = np.repeat([0, 1], [8, 2])
    >>> strata[fraction_rows(strata, 0.25)].tolist()
    [0, 0, 1]
    """
    order = generator(0, "train fraction").permutation(len(strata))
    members = [order[strata[order] == stratum] for stratum in np.unique(strata)]
    return np.sort(np.concatenate([ids[: max(1, round(fraction * len(ids)))] for ids in members]))


class Subset(Examples):
    """Presents some rows of a split as a split of their own."""

    def __init__(self, source: Examples, rows: np.ndarray) -> None:
        self.source, self.rows = source, rows

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self) -> np.ndarray:
        return self.source.labels()[self.rows]

    def groups(self) -> np.ndarray:
        return self.source.groups()[self.rows]

    def load(self, ids: np.ndarray) -> Batch:
        return self.source.load(self.rows[ids])

    def stream(self, requests: Iterable[Request]) -> Generator[Batch, None, None]:
        return self.source.stream(Request(self.rows[ids], seed) for ids, seed in requests)
