"""Intervals and tests that cover seeds and test examples. docs/statistics.md gives the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy  # loads its parts on first use. scipy.stats would take a second.

from mce.metrics.base import UNBOUNDED, Bounds
from mce.metrics.resampling import RESAMPLES, Resampled

LEVEL = 0.05
POWER = 0.8
MOST_SEEDS_ADVISED = 1000
LEAST_P = 1e-12
ZERO = 1e-7  # resampled scores are stored in single precision


class Error(NamedTuple):
    """A standard error with its degrees of freedom."""

    size: float
    freedom: float

    def margin(self, level: float = LEVEL) -> float:
        """Return the half-width of the t interval that this error alone would give."""
        return -float(scipy.special.stdtrit(self.freedom, level / 2)) * self.size


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with a 95% interval if both of its errors are known.

    `low` and `high` are that interval's ends, cut to the `bounds` of what the mean can be.

    >>> found = estimate([0.9, 1.0], Error(0.02, 199), bounds=(0.0, 1.0))
    >>> round(found.low, 2), found.high
    (0.31, 1.0)
    """

    mean: float
    seeds: int
    std: float | None = None
    example_error: Error | None = None
    bounds: Bounds = UNBOUNDED

    @property
    def seed_error(self) -> Error | None:
        return (
            None if self.std is None else Error(self.std / self.seeds**0.5, max(1, self.seeds - 1))
        )

    def margin(self, level: float) -> float:
        """Return Banerjee's half-width, in which each error has its own t quantile."""
        of_seeds, of_examples = self.seed_error, self.example_error
        if of_seeds is None or of_examples is None:
            return math.inf
        return math.hypot(of_seeds.margin(level), of_examples.margin(level))

    @property
    def half_width(self) -> float | None:
        return None if self.std is None or self.example_error is None else self.margin(LEVEL)

    @property
    def low(self) -> float:
        return max(self.bounds[0], self.mean - (self.half_width or 0.0))

    @property
    def high(self) -> float:
        return min(self.bounds[1], self.mean + (self.half_width or 0.0))

    @property
    def is_cut(self) -> bool:
        half_width = self.half_width or 0.0
        return (self.low, self.high) != (self.mean - half_width, self.mean + half_width)


def estimate(
    values: Sequence[float],
    example_error: Error | None,
    bounds: Bounds = UNBOUNDED,
    exact: bool = False,
) -> Estimate | None:
    """Average one value for each seed. Without an `example_error` the mean has no interval.

    An `exact` value does not depend on the seed.
    """
    if not len(values):
        return None
    if exact:
        return Estimate(float(values[0]), 1, 0.0, example_error, bounds)
    std = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Estimate(float(np.mean(values)), len(values), std, example_error, bounds)


def mean_of_sample(values: Sequence[float], bounds: Bounds = UNBOUNDED) -> Estimate | None:
    """Average independent values whose spread is the only error, with Student's t interval."""
    return estimate(values, Error(0.0, math.inf), bounds)


def example_error(score: Resampled, is_fraction: bool) -> Error | None:
    """Turn a score's bootstrap into its standard error, or None if that cannot be known.

    A bootstrap sees no error in a group that is all right or all wrong. So a fraction also gets the
    variance of two more examples that went the other way, as in Agresti and Coull's interval. If
    all subjects score alike, those are two whole subjects.
    """
    known = score.values[np.isfinite(score.values)]
    if 2 * len(known) <= len(score.values):
        return None
    freedom = max(1.0, score.subjects - 1)
    variance = float(known.var(ddof=1, dtype=float)) * (freedom + 1) / freedom
    if is_fraction:
        count = score.examples if variance > ZERO**2 else min(score.examples, score.subjects)
        variance += 2 / (count + 2) ** 2
    elif score.subjects <= 1:
        return None
    return Error(math.sqrt(variance), 1 / (1 / freedom + 1 / (RESAMPLES - 1)))


def p_value(gain: Estimate) -> float | None:
    """Find the level at which the interval of a paired gain reaches zero."""
    if gain.half_width is None:
        return None
    size = abs(gain.mean)
    if size < ZERO:
        return 1.0
    if gain.half_width < ZERO:
        # Equal differences are a coincidence of counting, not certainty: use the sign test.
        return 2 * 0.5**gain.seeds
    if gain.margin(LEAST_P) <= size:
        return LEAST_P
    log_p = scipy.optimize.brentq(lambda x: gain.margin(math.exp(x)) - size, math.log(LEAST_P), 0)
    return math.exp(log_p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down adjustment, keeping the order given."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in stepped[np.argsort(order)]]


def seeds_to_settle(gain: Estimate, comparisons: int) -> int | None:
    """Count the seeds for 80% power on the same examples, or return None if 1,000 are too few."""
    for seeds in range(gain.seeds + 1, MOST_SEEDS_ADVISED + 1):
        more = replace(gain, seeds=seeds)
        if more.seed_error is None:
            return None
        luck = more.seed_error.margin(2 * (1 - POWER))
        if more.margin(LEVEL / comparisons) + luck <= abs(gain.mean):
            return seeds
    return None
