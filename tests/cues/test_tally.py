"""A cue's 2×2 table, against scipy and scikit-learn."""

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from mce.cues.cues import Holders
from mce.cues.tally import Tally

cells = st.tuples(*[st.integers(1, 80)] * 4)


@given(cells)
def test_the_tests_and_the_information_are_the_textbook_ones(cells):
    a, b, c, d = cells
    tally, table = Tally(a, a + b, c, c + d), np.array([[a, b], [c, d]])
    fisher = [scipy.stats.fisher_exact(table, side).pvalue for side in ("less", "greater")]
    assert tally.tails() == pytest.approx(fisher)
    shifted = scipy.stats.nchypergeom_fisher(sum(cells), a + c, a + b, 3.0)
    assert tally.tails(3.0)[0] == pytest.approx(shifted.cdf(a), abs=1e-6)
    # The cheap first check must never turn down what the exact test would pass.
    assert tally.is_beyond_chance(fisher[1] * 1.01) and not tally.is_beyond_chance(fisher[1] / 1.01)
    information = mutual_info_score(None, None, contingency=table)
    assert tally.explained == pytest.approx(information / scipy.stats.entropy([a + c, b + d]))


def test_rows_that_are_unknown_or_outside_the_group_do_not_count():
    has_label = np.array([1, 1, 0, 1, 0, 1, 1], bool)
    holders = Holders(having=np.array([0, 1, 2]), unknown=np.array([6]))
    assert Tally.of(holders, has_label) == (2, 3, 2, 3)
    assert Tally.of(holders, has_label, among=np.arange(7) % 2 == 0) == (1, 2, 0, 1)


@pytest.mark.parametrize(
    ("tally", "standing"),
    [
        (Tally(45, 50, 5, 50), "holds"),
        (Tally(50, 100, 50, 100), "weaker"),
        (Tally(5, 50, 45, 50), "reversed"),
        (Tally(1, 2, 25, 50), "unclear"),
        (Tally(0, 0, 25, 50), "absent"),
        (Tally(25, 50, 0, 0), "constant"),
        (Tally(50, 50, 50, 50), "unclear"),  # a split with one label
    ],
)
def test_how_a_cue_stands_elsewhere(tally, standing):
    assert tally.standing(in_training=Tally(450, 500, 50, 500)) == standing
