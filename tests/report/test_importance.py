import itertools

import numpy as np
import pytest

from mce.report.importance import importances
from mce.space import Axis

AXES = {"strong": Axis(low=-1, high=1), "weak": Axis(low=-1, high=1)}


def scored(points, interaction=0.0):
    return [({"strong": a, "weak": b}, a + 0.1 * b + interaction * a * b) for a, b in points]


def test_on_a_grid_the_shares_are_exact():
    shares, how = importances(scored(itertools.product([-1, 1], repeat=2), 0.5), AXES)
    assert how == "exact" and list(shares.values()) == pytest.approx(np.r_[1, 0.01, 0.25] / 1.26)


def test_elsewhere_it_takes_enough_trials_to_tell_a_weak_setting():
    for seed in range(3):
        points = np.random.default_rng(seed).uniform(-1, 1, (30, 2)).tolist()
        assert importances(scored(points[:8]), AXES) is None
        shares, _ = importances(scored(points), AXES)
        assert shares["weak"] < 0.05 and shares["strong"] > 0.85
