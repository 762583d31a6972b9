"""Intervals and tests over seeds and test examples. docs/statistics.md explains the choices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads its parts on first use. scipy.stats would take a second.

from mce.metrics.base import UNBOUNDED, Bounds

LEVEL = 0.05
POWER = 0.8
MOST_SEEDS_ADVISED = 1000
RESAMPLES = 200


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. `half_width` is that of its 95% t interval; one seed has none.

    If it has an `example_error`, the standard error that comes from the sampling of test examples,
    the interval covers that too.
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
    example_error: float | None = None

    def covering(self, example_error: float | None) -> "Estimate":
        """With this error of the test examples in its interval, or with None over seeds alone."""
        if self.std is None:
            return self
        error, freedom = _standard_error(self.std, self.seeds, example_error)
        half_width = float(scipy.special.stdtrit(freedom, 1 - LEVEL / 2) * error)
        return replace(self, half_width=half_width, example_error=example_error)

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
    return Estimate(float(np.mean(values)), len(values), std, bounds=bounds).covering(None)


def p_value(gain: Estimate) -> float | None:
    """The two-sided paired t-test, given the estimate of the differences."""
    if gain.std is None:
        return None
    error, freedom = _standard_error(gain.std, gain.seeds, gain.example_error)
    if error < 1e-12:
        # Equal differences are a coincidence of counting, not certainty: use the sign test.
        return 1.0 if abs(gain.mean) < 1e-12 else min(1.0, 2 * 0.5**gain.seeds)
    return float(2 * scipy.special.stdtr(freedom, -abs(gain.mean) / error))


def _standard_error(
    std: float, seeds: int | np.ndarray, example_error: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The two variances add. The degrees of freedom are Welch's and Satterthwaite's."""
    of_seeds, of_examples = std**2 / np.asarray(seeds), (example_error or 0.0) ** 2
    if not of_examples:
        return np.sqrt(of_seeds), np.asarray(seeds) - 1
    whole = of_seeds + of_examples
    doubt = of_seeds**2 / (seeds - 1) + of_examples**2 / (RESAMPLES - 1)
    return np.sqrt(whole), whole**2 / doubt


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
    error, freedom = _standard_error(gain.std, seeds, gain.example_error)
    threshold = scipy.special.stdtrit(freedom, 1 - LEVEL / comparisons / 2)
    power = scipy.special.nctdtr(freedom, -abs(gain.mean) / error, -threshold)
    enough = seeds[power >= POWER]
    return int(enough[0]) if len(enough) else None


def spread(resampled: np.ndarray) -> float | None:
    """The bootstrap's standard error. None if most resamples have no value."""
    known = resampled[~np.isnan(resampled)]
    return float(known.std(ddof=1)) if 2 * len(known) > len(resampled) else None
