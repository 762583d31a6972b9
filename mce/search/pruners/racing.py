"""Stops giving seeds to a config that is behind the leader."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import scipy  # loads scipy.stats on first use, which a worker never makes

from mce.metrics.base import Bounds
from mce.search.pruners.base import Budget, Pruner
from mce.store.state import Trial

# With this many seeds or fewer there is little to save, and every config gets them all.
ALWAYS_RUN = 4
FIRST_RUNG = 2
# A config is stopped when, at this confidence, it is not ahead of the leader by the margin.
# That is a share of the metric's range, or of the leader's score if the range has no end.
CONFIDENCE = 0.8
MARGIN = 0.005


class Racing(Pruner):
    """Reviews a trial after 2, 3, 4, 6, 9, 13, ... seeds, against those at least `lag` older."""

    description = "A stopped config fell behind on paired seeds. It has fewer, and cannot win."

    def is_ready(self, trial: Trial) -> bool:
        return not self.standings.scores(trial) or self.standings.settled >= self._visible(trial)

    def next_budget(self, trial: Trial) -> Budget | None:
        seeds, so_far = self.state.seeds, len(self.standings.scores(trial))
        if seeds <= ALWAYS_RUN or trial.number == 0:
            return Budget(seeds)
        if so_far and self._is_behind(trial, self.state.trials[: self._visible(trial)]):
            return None
        return Budget(min(seeds, max(FIRST_RUNG, so_far * 3 // 2)))

    def _visible(self, trial: Trial) -> int:
        return max(1, trial.number - self.state.lag + 1)

    def _is_behind(self, trial: Trial, earlier: list[Trial]) -> bool:
        values, complete = self.standings.values, [t for t in earlier if t.state == "complete"]
        if not complete:
            return False
        leader = max(complete, key=lambda other: fmean(values(other)))
        others = [values(t) for t in earlier if t.state != "failed" and t is not leader]
        return is_behind(values(trial), values(leader), others, self.standings.metric.bounds)


def is_behind(
    scores: Sequence[float],
    leader: Sequence[float],
    others: Sequence[Sequence[float]],
    bounds: Bounds,
) -> bool:
    """Compare with the leader on the same seeds. Scores are signed so that more is better.

    Two seeds say little about the noise, so it is pooled with that of the `others`' differences.
    """
    gaps = [np.subtract(row, leader[: len(row)]) for row in (scores, *others)]
    freedom = sum(len(gap) - 1 for gap in gaps)
    variance = sum(((gap - gap.mean()) ** 2).sum() for gap in gaps) / freedom
    doubt = scipy.stats.t.ppf(CONFIDENCE, freedom) * np.sqrt(variance / len(scores))
    span = bounds[1] - bounds[0]
    margin = MARGIN * (span if math.isfinite(span) else abs(np.mean(leader)))
    return bool(gaps[0].mean() < 0 and gaps[0].mean() + doubt < margin)
