import numpy as np
import pytest
from scipy import stats

from benchmarks.seeding import World, chosen_w, search_state
from mce.study.statistics import estimate, holm, p_value, seeds_to_settle


def test_intervals_and_p_values_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 7))
    gain, oracle = estimate(first - second), stats.ttest_rel(first, second)
    assert (gain.low, gain.high) == pytest.approx(tuple(oracle.confidence_interval()))
    assert p_value(gain) == pytest.approx(oracle.pvalue)


def test_one_seed_has_no_interval_and_equal_gains_are_no_proof():
    assert estimate([0.8]).half_width is None and p_value(estimate([0.8])) is None
    assert p_value(estimate([0.01, 0.01])) == 0.5


@pytest.mark.parametrize("seeds", [2, 4, 10])
def test_intervals_cover_95_percent(seeds):
    draws = np.random.default_rng(seeds).normal(0.8, 0.02, (2000, seeds))
    covered = [found.low <= 0.8 <= found.high for found in map(estimate, draws)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1] and holm([]) == []


def test_the_advised_seeds_give_80_percent_power():
    gain = estimate([0.03, -0.01, 0.02, 0.0])
    seeds = seeds_to_settle(gain, comparisons=3)
    draws = np.random.default_rng(0).normal(gain.mean, gain.std, (4000, seeds))
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05 / 3).mean() == pytest.approx(
        0.81, abs=0.03
    )
    assert seeds_to_settle(estimate([1, -1, 1e-3]), 1) is None


@pytest.mark.parametrize(("of_seeds", "of_examples"), [(0.0, 0.02), (0.02, 0.01), (0.02, 0.002)])
def test_intervals_cover_seeds_and_examples_together(of_seeds, of_examples):
    rng = np.random.default_rng(0)
    draws = rng.normal(0, of_examples, (1000, 1)) + rng.normal(0, of_seeds, (1000, 4))
    found = [estimate(draw).covering(of_examples) for draw in draws]
    assert np.mean([each.low <= 0 <= each.high for each in found]) == pytest.approx(0.95, abs=0.02)
    assert all((p_value(each) < 0.05) == (each.low > 0 or each.high < 0) for each in found[:100])


def test_no_number_of_seeds_settles_a_gain_within_the_examples_error():
    gain = estimate([0.010, 0.012, 0.008])
    assert p_value(gain) < 0.05 < p_value(gain.covering(0.01))
    assert seeds_to_settle(gain.covering(0.01), 1) is None


def test_fresh_seeds_remove_the_winners_optimism():
    searched, confirmed = [], []
    for world in map(World, range(200)):
        w = chosen_w(world, search_state("random", trials=8, seeds=2))
        for errors, seeds in ((searched, range(2)), (confirmed, range(100, 104))):
            errors.append(np.mean([world.accuracy(w, seed) for seed in seeds]) - world.truth(w))
    assert np.mean(searched) > 0.01
    assert abs(np.mean(confirmed)) < 0.002


@pytest.mark.parametrize(("seeds", "stated"), [(2, 0.87), (3, 0.92), (4, 0.94), (5, 0.94)])
def test_with_very_few_seeds_they_cover_what_the_docs_state(seeds, stated):
    rng, of_examples = np.random.default_rng(seeds), 0.2
    draws = rng.normal(size=(20_000, seeds)) + rng.normal(0, of_examples, (20_000, 1))
    found = [estimate(draw).covering(of_examples) for draw in draws]
    covered = [each.low <= 0 <= each.high for each in found]
    assert np.mean(covered) == pytest.approx(stated, abs=0.01)
