"""Intervals and tests over seeds. docs/statistics.md explains the choices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.stats on first use, which a worker never makes

from mce.metrics.base import UNBOUNDED, Bounds

LEVEL = 0.05
POWER = 0.8
MOST_SEEDS_ADVISED = 1000


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. `half_width` is that of its 95% t interval; one seed has none.

    `low` and `high` are that interval's ends, cut to the `bounds` of what the mean can be.

    >>> found = estimate([0.9, 1.0], bounds=(0.0, 1.0))
    >>> round(found.low, 2), found.high
    (0.31, 1.0)
    """

    mean: float
    seeds: int
    std: float | None = None
    half_width: float | None = None
    bounds: Bounds = UNBOUNDED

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


def estimate(values: Sequence[float], bounds: Bounds = UNBOUNDED) -> Estimate | None:
    if len(values) < 2:
        return Estimate(float(values[0]), 1, bounds=bounds) if len(values) else None
    std = float(np.std(values, ddof=1))
    half_width = scipy.stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * std / np.sqrt(len(values))
    return Estimate(float(np.mean(values)), len(values), std, float(half_width), bounds)


def p_value(gain: Estimate) -> float | None:
    """The two-sided paired t-test, given the estimate of the differences."""
    if gain.std is None:
        return None
    if gain.std < 1e-12:
        # Equal differences are a coincidence of counting, not certainty: use the sign test.
        return 1.0 if abs(gain.mean) < 1e-12 else min(1.0, 2 * 0.5**gain.seeds)
    return float(
        2 * scipy.stats.t.sf(abs(gain.mean) / gain.std * np.sqrt(gain.seeds), gain.seeds - 1)
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in stepped[np.argsort(order)]]


def seeds_to_settle(gain: Estimate, comparisons: int) -> int | None:
    """Seeds for 80% power if the gain and its spread are as seen. None if over 1,000."""
    if gain.std is None or gain.std < 1e-12:
        return None
    seeds = np.arange(gain.seeds + 1, MOST_SEEDS_ADVISED + 1)
    threshold = scipy.stats.t.ppf(1 - LEVEL / comparisons / 2, seeds - 1)
    power = scipy.stats.nct.sf(threshold, seeds - 1, abs(gain.mean) / gain.std * np.sqrt(seeds))
    enough = seeds[power >= POWER]
    return int(enough[0]) if len(enough) else None


def sampling_error(accuracy: float, examples: int) -> float:
    """Half the width of the 95% Wilson interval of an accuracy on this many examples."""
    result = scipy.stats.binomtest(round(accuracy * examples), examples)
    interval = result.proportion_ci(1 - LEVEL, method="wilson")
    return float(interval.high - interval.low) / 2
