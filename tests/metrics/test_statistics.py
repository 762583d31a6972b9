import numpy as np
import pytest
from scipy import stats

from benchmarks.intervals import LEVELS, rejections
from benchmarks.seeding import World, chosen_w, search_state
from mce.analysis.comparisons import Comparison
from mce.metrics.standard import accuracy
from mce.metrics.statistics import Error, estimate, holm, mean_of_sample, p_value, seeds_to_settle


def test_with_one_error_intervals_and_p_values_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 7))
    oracle = stats.ttest_rel(first, second)
    of_subjects = Error(stats.sem(first - second), 6)
    for gain in (
        mean_of_sample(first - second),
        estimate([np.mean(first - second)] * 2, of_subjects),
    ):
        assert (gain.low, gain.high) == pytest.approx(tuple(oracle.confidence_interval()))
        assert p_value(gain) == pytest.approx(oracle.pvalue)


def test_an_interval_needs_both_errors_and_equal_gains_are_no_proof():
    for found in estimate([0.8], Error(0.01, 99)), estimate([0.8, 0.9], None):
        assert found.half_width is None and p_value(found) is None
    assert p_value(mean_of_sample([0.01, 0.01])) == 0.5


def test_the_examples_error_never_narrows_an_interval():
    gains = [0.02, 0.04]
    p = [p_value(estimate(gains, Error(size, 199))) for size in (0, 0.001, 0.01, 0.1)]
    assert p == sorted(p) and p[0] == pytest.approx(stats.ttest_1samp(gains, 0).pvalue)


def test_true_nulls_are_rejected_at_no_more_than_the_nominal_rate():
    studies = 1000
    rejected = dict(rejections(studies))
    assert {case.seeds for case in rejected} == {2, 3, 4, 10}
    for level, counts in zip(LEVELS, zip(*rejected.values(), strict=True), strict=True):
        assert max(counts) <= stats.binom.isf(0.01 / len(counts), studies, level)
        assert sum(counts) <= stats.binom.isf(0.01, studies * len(counts), level)
    assert max(at_5_percent for at_5_percent, _ in rejected.values()) > 0.04 * studies


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1] and holm([]) == []


def test_the_advised_seeds_give_80_percent_power():
    gain = mean_of_sample([0.03, -0.01, 0.02, 0.0])
    seeds = seeds_to_settle(gain, comparisons=3)
    draws = np.random.default_rng(0).normal(gain.mean, gain.std, (4000, seeds))
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05 / 3).mean() == pytest.approx(
        0.81, abs=0.03
    )
    assert seeds_to_settle(mean_of_sample([1, -1, 1e-3]), 1) is None


@pytest.mark.parametrize(
    ("gains", "example_error", "advice"),
    [
        ([0.010, 0.012, 0.008], 0.01, "more test examples would"),
        ([0.0202, 0.0212, 0.0192], 0.01, "more test examples would"),
        ([0.05, -0.05, 0.001], 0.001, "more seeds would"),
        ([0.05, 0.0, 0.04], 0.001, "about 9 seeds would"),
    ],
)
def test_advice_names_the_larger_error(gains, example_error, advice):
    gain = estimate(gains, Error(example_error, 199))
    assert Comparison(accuracy, gain, p_value(gain), 1).advice.startswith(advice)


def test_fresh_seeds_remove_the_winners_optimism():
    searched, confirmed = [], []
    for world in map(World, range(200)):
        w = chosen_w(world, search_state("random", trials=8, seeds=2))
        for errors, seeds in ((searched, range(2)), (confirmed, range(100, 104))):
            errors.append(np.mean([world.accuracy(w, seed) for seed in seeds]) - world.truth(w))
    assert np.mean(searched) > 0.01
    assert abs(np.mean(confirmed)) < 0.002
