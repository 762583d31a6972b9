"""Which of the cues beyond chance are worth a reader's time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mce.cues.cues import Cue, Holders
from mce.cues.places import Elsewhere
from mce.cues.search import Match
from mce.cues.tally import FAILING, LEVEL

# The best cues are listed, and a few more of those considered if they look like shortcuts.
CONSIDERED, LISTED, MORE_SUSPECTS = 200, 15, 5
# Shares of the uncertainty about a label. From the first, a cue gives the label away. Below the
# second, an unmeasured value is too slight to be called a shortcut.
DOMINANT, SLIGHT = 0.25, 0.02
# The correlation, among examples of one label, from which two columns say the same thing.
ECHO = 0.6


@dataclass(frozen=True)
class Candidate:
    """`holders` are by split. `echoes` are cues in other columns that say the same."""

    match: Match
    holders: Mapping[str, Holders]
    elsewhere: list[Elsewhere]
    echoes: list[Cue] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return any(each.fails for each in self.elsewhere)

    @property
    def surely_fails(self) -> bool:
        """Of so many cues, some would seem to fail by chance."""
        return any(
            each.tally.standing(self.match.tally, LEVEL / CONSIDERED) in FAILING
            for each in self.elsewhere
            if each.fails
        )


def shortlist(candidates: Iterable[Candidate], labels: np.ndarray) -> list[Candidate]:
    """`candidates` come the best first, and `labels` are those of the training rows."""
    listed: list[Candidate] = []
    for candidate in candidates:
        cue, tally = candidate.match.cue, candidate.match.tally
        original = next((each for each in listed if _echoes(candidate, each, labels)), None)
        suspect = candidate.surely_fails or (cue.unmeasured and tally.explained >= SLIGHT)
        if original is not None:
            original.echoes.append(cue)
        elif len(listed) < LISTED + (MORE_SUSPECTS if suspect else 0):
            listed.append(candidate)
    return listed


def _echoes(candidate: Candidate, original: Candidate, labels: np.ndarray) -> bool:
    """One that fares otherwise in other splits or groups is no echo, however alike in training."""
    cue, first = candidate.match.cue, original.match.cue
    if cue.column is None or cue.column == first.column:
        return False
    if candidate.fails != original.fails or cue.unmeasured != first.unmeasured:
        return False
    alike = correlation_within_labels(candidate.holders["train"], original.holders["train"], labels)
    if candidate.match.label == original.match.label:
        return alike >= ECHO
    return len(candidate.match.counts) == 2 and -alike >= ECHO


def correlation_within_labels(first: Holders, second: Holders, labels: np.ndarray) -> float:
    """Any two good cues agree, through the label. Only copies of one thing also err together."""
    if np.array_equal(first.having, second.having):
        return 1.0
    cells = 4 * labels.astype(int)
    cells[first.having] += 2
    cells[second.having] += 1
    cells = np.delete(cells, np.concatenate([first.unknown, second.unknown]))
    counts = np.bincount(cells, minlength=4 * (int(labels.max()) + 1)).reshape(-1, 4)
    neither, only_second, only_first, both = counts[counts.any(1)].T.astype(float)
    rows = neither + only_second + only_first + both

    def spread(having: np.ndarray) -> float:
        return float((having * (rows - having) / rows).sum())

    together = ((both * neither - only_first * only_second) / rows).sum()
    spreads = spread(both + only_first) * spread(both + only_second)
    return float(together / np.sqrt(spreads)) if spreads else 0.0
