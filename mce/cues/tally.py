"""How a cue goes with one label: a 2×2 table, and exact tests of it."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy

from mce.cues.cues import Holders

# Of each one-sided test of how a cue stands in another split or group.
LEVEL = 0.025
Standing = Literal["holds", "weaker", "reversed", "unclear", "absent", "constant"]
FAILING = ("weaker", "reversed")


class Tally(NamedTuple):
    """The label is on `hits` of the rows `having` the cue, and `others` of those `lacking` it."""

    hits: int
    having: int
    others: int
    lacking: int

    @classmethod
    def of(cls, holders: Holders, has_label: np.ndarray, among: np.ndarray | None = None) -> Self:
        """`has_label` and `among`, the rows that count, are masks."""
        counted = np.ones_like(has_label) if among is None else among.copy()
        counted[holders.unknown] = False
        having = has_label[holders.having][counted[holders.having]]
        hits, in_all = int(having.sum()), int(has_label[counted].sum())
        return cls(hits, len(having), in_all - hits, int(counted.sum()) - len(having))

    @property
    def explained(self) -> float:
        """The share of the uncertainty (entropy) about having the label that the cue removes."""
        whole = _entropy(self.hits + self.others, self.having + self.lacking)
        left = _entropy(self.hits, self.having) + _entropy(self.others, self.lacking)
        return 1 - left / whole if whole else 0.0

    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%, for the label's share among the rows with the cue."""
        found = scipy.stats.binomtest(self.hits, self.having).proportion_ci(method="wilson")
        return float(found.low), float(found.high)

    def tails(self, odds_ratio: float = 1.0) -> tuple[float, float]:
        """The chances of at most, and of at least, so many hits. At 1, this is Fisher's test."""
        labelled = self.hits + self.others
        hits = np.arange(max(0, labelled - self.lacking), min(labelled, self.having) + 1)
        cells = [hits, self.having - hits, labelled - hits, self.lacking - labelled + hits]
        weights = hits * math.log(odds_ratio) - scipy.special.gammaln(np.add(cells, 1)).sum(0)
        chances = scipy.special.softmax(weights)
        return float(chances[hits <= self.hits].sum()), float(chances[hits >= self.hits].sum())

    def is_beyond_chance(self, level: float) -> bool:
        """Whether Fisher's test finds too many hits. Most cues fail a cheap first check."""
        rows = self.having + self.lacking
        information = self.explained * _entropy(self.hits + self.others, rows)
        # This table's own chance is at least exp(-information) / (rows + 1).
        if information + math.log(rows + 1) < -math.log(level):
            return False
        return self.tails()[1] <= level

    def standing(self, in_training: "Tally", level: float = LEVEL) -> Standing:
        """`weaker` means clearly under half of the least log odds ratio that training allows."""
        if not self.having:
            return "absent"
        if not self.lacking:
            return "constant"
        fewer, more = self.tails()
        if fewer < level:
            return "reversed"
        if self.tails(math.exp(in_training.least_log_odds_ratio() / 2))[0] < level:
            return "weaker"
        return "holds" if more < level else "unclear"

    def least_log_odds_ratio(self) -> float:
        """The lower end of Woolf's 95% interval, but at least 0."""
        cells = [self.hits, self.having - self.hits, self.others, self.lacking - self.others]
        a, b, c, d = (cell + 0.5 for cell in cells)
        return max(0.0, math.log(a * d / (b * c)) - 1.96 * math.sqrt(1 / a + 1 / b + 1 / c + 1 / d))


def _entropy(some: int, of: int) -> float:
    """Summed over the rows."""
    return -sum(part * math.log(part / of) for part in (some, of - some) if part)
