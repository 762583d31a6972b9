"""Which cues are listed, and which are folded into another as its echoes."""

import numpy as np
import pytest

from mce.cues.cues import Cue, Holders
from mce.cues.places import Elsewhere
from mce.cues.search import search
from mce.cues.shortlist import LISTED, Candidate, correlation_within_labels, shortlist
from mce.cues.tally import Tally

LABELS = np.arange(2_000) % 2
REVERSED = Tally(5, 100, 95, 100)


def noisy(mask, flipped, seed):
    return mask ^ (np.random.default_rng(seed).random(len(mask)) < flipped)


def candidate(name, mask, in_test=None, unmeasured=False):
    cue = Cue(name=name, subject=name, family=name, column=name, unmeasured=unmeasured)
    holders = Holders(np.flatnonzero(mask))
    (match,) = search([cue], [holders], LABELS, 2)
    places = [in_test] if in_test else []
    elsewhere = [Elsewhere("test", each, each.standing(match.tally), False) for each in places]
    return Candidate(match, {"train": holders}, elsewhere)


def names(candidates):
    listed = shortlist(candidates, LABELS)
    return {each.match.cue.name: [echo.name for echo in each.echoes] for each in listed}


def test_copies_are_echoes_unless_they_fare_otherwise():
    shortcut = noisy(LABELS == 1, 0.1, seed=0)
    candidates = [
        candidate("first", shortcut),
        candidate("as good", noisy(LABELS == 1, 0.1, seed=1)),
        candidate("copy", noisy(shortcut, 0.02, seed=2)),
        candidate("opposite", ~shortcut),
        candidate("failing copy", shortcut, REVERSED),
    ]
    assert names(candidates) == {"first": ["copy", "opposite"], "as good": [], "failing copy": []}
    assert names([candidate(name, LABELS == 1) for name in "ab"]) == {"a": ["b"]}


def test_a_cue_further_down_is_listed_if_it_surely_fails_or_is_unmeasured():
    masks = (noisy(LABELS == 1, 0.2, seed) for seed in range(100))
    candidates = [candidate(str(number), next(masks)) for number in range(LISTED + 10)]
    candidates += [
        candidate("perhaps fails", next(masks), Tally(20, 40, 20, 40)),
        candidate("fails", next(masks), REVERSED),
        candidate("missing", next(masks), unmeasured=True),
    ]
    assert candidates[-3].fails
    assert list(names(candidates))[LISTED:] == ["fails", "missing"]


def test_the_correlation_is_that_of_the_residuals_on_known_rows():
    first = noisy(LABELS == 1, 0.2, seed=0)
    second, known = noisy(first, 0.1, seed=1), np.arange(len(LABELS)) >= 500
    residuals = np.array([first, second], float)[:, known]
    for label in (0, 1):
        of_label = LABELS[known] == label
        residuals[:, of_label] -= residuals[:, of_label].mean(1, keepdims=True)
    holders = Holders(np.flatnonzero(second & known), np.flatnonzero(~known))
    found = correlation_within_labels(Holders(np.flatnonzero(first)), holders, LABELS)
    assert found == pytest.approx(np.corrcoef(residuals)[0, 1])
