"""Of all the cues tried, those that go with a label more than chance allows, the best first."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from mce.cues.cues import Cue, Holders
from mce.cues.tally import Tally

# The most that the chance of finding any cue at all may be, if the labels are random.
FALSE_ALARM = 0.01


class Match(NamedTuple):
    """`counts` has the number of rows with the cue for each label."""

    cue: Cue
    label: int
    tally: Tally
    counts: np.ndarray


def search(
    cues: Sequence[Cue],
    holders: Iterable[Holders],
    labels: np.ndarray,
    classes: int,
    tried: int = 0,
) -> list[Match]:
    """Fisher's exact test, with Bonferroni's correction for every cue and every label."""
    totals = np.bincount(labels, minlength=classes)
    matches = [_match(cue, rows, labels, totals) for cue, rows in zip(cues, holders, strict=True)]
    # Of two cues that mirror each other, the rarer says more.
    matches.sort(key=lambda match: (-round(match.tally.explained, 9), match.tally.having))

    level = FALSE_ALARM / max(max(tried, len(cues)) * classes, 1)
    best = {match.cue.family: match.tally.explained for match in reversed(matches)}
    found: dict[tuple[str, int | None], Match] = {}
    for match in matches:
        # With two labels, a family's cue for one is the reverse of its cue for the other.
        key = (match.cue.family, match.label if classes > 2 else None)
        adds = match.tally.explained >= sum(best.get(part, 0) for part in match.cue.parts)
        adds = adds and match.cue.guess in (None, match.label)
        adds = adds and key not in found and match.tally.is_beyond_chance(level)
        if adds and not match.cue.repeats(other.cue for other in found.values()):
            found[key] = match
    return list(found.values())


def _match(cue: Cue, holders: Holders, labels: np.ndarray, totals: np.ndarray) -> Match:
    """With the label whose excess among the rows with the cue is the least likely by chance."""
    having, unknown = (np.bincount(labels[rows], minlength=len(totals)) for rows in holders)
    known = totals - unknown
    size, in_all = len(holders.having), int(known.sum())
    expected = size * (known / max(in_all, 1))
    surprise = scipy.special.rel_entr(having, expected)
    surprise += scipy.special.rel_entr(size - having, size - expected)
    label = int(np.where(having > expected, surprise, -1).argmax())
    hits = int(having[label])
    return Match(cue, label, Tally(hits, size, int(known[label]) - hits, in_all - size), having)
