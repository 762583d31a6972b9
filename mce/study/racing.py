"""When to stop giving seeds to a setting."""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # loads scipy.stats on first use, which a worker never makes

from mce.metrics.base import Bounds

# With this many seeds or fewer there is little to save, and every setting gets them all.
ALWAYS_RUN = 4
FIRST_RUNG = 2
# A setting is stopped when, at this confidence, it is not ahead of the leader by the margin.
# That is a share of the metric's range, or of the leader's score if the range has no end.
CONFIDENCE = 0.8
MARGIN = 0.005


def next_rung(seeds_so_far: int, seeds: int) -> int:
    """How many seeds a setting has at its next review: 2, 3, 4, 6, 9, 13, ..."""
    if seeds <= ALWAYS_RUN:
        return seeds
    return min(seeds, max(FIRST_RUNG, seeds_so_far * 3 // 2))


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
