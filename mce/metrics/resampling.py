"""A bootstrap over a split's subjects. Every run gets the same resamples, so differences pair."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

RESAMPLES = 200
CELLS_AT_ONCE = 5_000_000


class Resampled(NamedTuple):
    """A score on each resample, which is NaN where it is undefined, and how much data it rests on.

    No example weighs more in it than 1 / `examples`. `subjects` is the effective number of subjects
    (Kish's), which is their count if they are of one size.
    """

    values: np.ndarray
    examples: float
    subjects: float

    def minus(self, other: "Resampled") -> "Resampled":
        return average([self, other])._replace(values=self.values - other.values)


def average(scores: Sequence[Resampled]) -> Resampled:
    """Average several runs' scores on the same resamples."""
    values, examples, subjects = zip(*scores, strict=True)
    return Resampled(np.mean(values, 0, dtype=float), min(examples), min(subjects))


class Resamples:
    """Draws subjects with replacement, given the number of each example's subject.

    The scores that it returns start with one more value: that on the split as it is.
    """

    def __init__(self, subjects: np.ndarray, draw: np.random.RandomState) -> None:
        _, self.subject_of, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
        self.examples, count = len(subjects), len(sizes)
        self.subjects = float(self.examples**2 / (sizes**2).sum())
        self.times_drawn = np.ones((1 + RESAMPLES, count), np.uint8)
        for row in self.times_drawn[1:]:
            row[:] = np.bincount(draw.randint(count, size=count), minlength=count)

    def sums(
        self, values: np.ndarray, groups: np.ndarray, width: int, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Add up `values` by group on each resample. They are of these `rows`, or else of all."""
        by_subject = self._by_subject(values, groups, width, rows)
        blocks = np.array_split(self.times_drawn, 1 + self.times_drawn.size // CELLS_AT_ONCE)
        return np.concatenate([block @ by_subject for block in blocks])

    def means(
        self, values: np.ndarray, groups: np.ndarray, rows: np.ndarray | None = None
    ) -> dict[int, Resampled]:
        """Average `values` within each group that occurs."""
        numbers, groups = np.unique(groups, return_inverse=True)
        ones, width = np.ones(len(values)), len(numbers)
        sizes = self.sums(ones, groups, width, rows)
        means = self.sums(values, groups, width, rows) / np.where(sizes > 0, sizes, np.nan)
        subjects = sizes[0] ** 2 / self._by_subject(ones, groups, width, rows).power(2).sum(0)
        scores = map(Resampled, means.T, sizes[0].tolist(), subjects.tolist())
        return dict(zip(numbers.tolist(), scores, strict=True))

    def total(self, values: np.ndarray) -> np.ndarray:
        return self.sums(values, np.zeros(self.examples, int), 1)[:, 0]

    def mean(self, values: np.ndarray) -> Resampled:
        means = self.total(values) / self.total(np.ones(self.examples))
        return Resampled(means, self.examples, self.subjects)

    def weighted(self, scores: Iterable[Resampled], weights: Iterable[float]) -> Resampled:
        """Average groups' scores. The subjects are counted by Satterthwaite's rule."""
        values, examples, subjects = map(np.array, zip(*scores, strict=True))
        shares = np.fromiter(weights, float)
        shares /= shares.sum()
        drawn = shares @ np.isfinite(values)
        means = shares @ np.nan_to_num(values) / np.where(drawn > 0, drawn, np.nan)
        variances = shares**2 / subjects
        effective = variances.sum() ** 2 / (variances**2 / subjects).sum()
        return Resampled(means, 1 / (shares / examples).max(), min(effective, self.subjects))

    def apply(self, score: Callable[[np.ndarray], Mapping[str, float]]) -> dict[str, Resampled]:
        """Call a function of row numbers on every resample. This is the slow way."""
        rows = np.arange(self.examples)
        found = [score(rows.repeat(times[self.subject_of])) for times in self.times_drawn]
        values = {name: [each.get(name, math.nan) for each in found] for name in found[0]}
        return {k: Resampled(np.array(v), self.examples, self.subjects) for k, v in values.items()}

    def _by_subject(
        self, values: np.ndarray, groups: np.ndarray, width: int, rows: np.ndarray | None
    ) -> "scipy.sparse.csr_array":
        subjects = self.subject_of if rows is None else self.subject_of[rows]
        shape = (self.times_drawn.shape[1], width)
        return scipy.sparse.csr_array((values.astype(float), (subjects, groups)), shape)


def worst(scores: Iterable[Resampled]) -> Resampled:
    """Take the lowest score on each resample. It rests on the group that is lowest in the split."""
    scores = list(scores)
    lowest = min(scores, key=lambda score: (score.values[0], score.examples))
    return lowest._replace(values=np.fmin.reduce([score.values for score in scores]))
