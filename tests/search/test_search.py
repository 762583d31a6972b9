import random

import numpy as np
import pytest

from benchmarks.seeding import World, chosen_w, compare, search_state
from mce.metrics.base import Metric
from mce.metrics.standard import accuracy
from mce.search.pruners.base import Standings
from mce.search.search import Search
from mce.space import Axis
from mce.storage import Folder
from mce.store.layout import Store
from mce.study import Sweep
from tests.toy import TOY


def searching(state, outcome, metric=accuracy):
    return Search(Standings(state, metric), lambda trial, seed, share: outcome(trial, seed))


def finished(state, outcome, **options):
    search = searching(state, outcome, **options)
    search.advance()
    assert search.finished
    return search


def test_tpe_beats_random_search():
    regret = {"tpe": [], "random": []}
    for seed in range(40):
        for sampler, found in regret.items():
            world = World(seed, noise=0)
            found.append(0.82 - world.truth(chosen_w(world, search_state(sampler, 16, 1, lag=2))))
    assert np.mean(regret["tpe"]) < 0.7 * np.mean(regret["random"])


@pytest.mark.slow
def test_adaptive_seeding_halves_the_runs_at_little_cost():
    share, points_lost, _ = compare(200, "tpe", shared=0)
    assert share <= 0.5
    assert points_lost <= 0.3


@pytest.mark.parametrize("shuffle", range(3))
def test_the_order_in_which_runs_end_changes_nothing(shuffle):
    world, asked, done, rng = World(1), set(), set(), random.Random(shuffle)

    def slow(trial, seed):
        asked.add((trial.number, seed))
        return world.outcome(trial, seed) if (trial.number, seed) in done else None

    search = searching(search_state(trials=12), slow)
    search.advance()
    while not search.finished:
        done.add(rng.choice(sorted(asked - done)))
        search.advance()
    expected = finished(search_state(trials=12), World(1).outcome)
    assert search.state.trials == expected.state.trials
    assert search.standings.history == expected.standings.history


@pytest.mark.parametrize(("scale", "bounds"), [(1, (0, 1)), (100, (0, 100))])
def test_an_error_rate_in_any_unit_is_searched_and_raced_as_accuracy_is(scale, bounds):
    def errors(trial, seed):
        found = World(2).outcome(trial, seed)
        return {split: scale * (1 - accuracy) for split, accuracy in found.items()}

    error = Metric("error", "error", greater_is_better=False, bounds=bounds)
    ours = finished(search_state(trials=12), errors, metric=error)
    expected = finished(search_state(trials=12), World(2).outcome)
    assert {trial.state for trial in ours.state.trials} == {"complete", "stopped"}
    assert ours.state.trials == expected.state.trials
    assert ours.best("ood_dev") == expected.best("ood_dev")


def test_a_lucky_start_or_a_failed_seed_cannot_win():
    scores = {0.2: [0.8] * 6, 0.5: [0.99, 0.99, None, 1, 1, 1], 1.0: [0.9, 0.9, 0.1, 0.1, 0.1, 0.1]}
    scores[2.0] = [0.1, 0.11] * 3

    def outcome(trial, seed):
        score = scores[trial.params["w"]][seed]
        return {} if score is None else {"ood_dev": score, "id_dev": trial.params["w"]}

    state = search_state("grid", trials=4, seeds=6)
    state.spaces = {"mce": {"w": Axis(choices=list(scores))}}
    search = finished(state, outcome)
    assert [trial.state for trial in state.trials] == ["complete", "failed", "stopped", "stopped"]
    assert len(search.standings.scores(state.trials[3])) == 2
    assert search.best("ood_dev").params == {"w": 0.2}
    assert search.best("id_dev").params == {"w": 2.0}


def test_a_small_space_is_not_tried_twice_and_the_default_may_lie_outside_it():
    state = search_state(trials=10, seeds=1, lag=1)
    state.spaces = {"mce": {"w": Axis(choices=[0.5, 1.0, 1.5])}}
    finished(state, World(0).outcome)
    assert sorted(trial.params["w"] for trial in state.trials) == [0.2, 0.5, 1.0, 1.5]


def test_in_a_joint_search_each_method_has_its_own_parameters():
    state = search_state(trials=14, seeds=1, lag=1)
    state.spaces["wide"] = {"width": Axis(low=2, high=64, log=True, integer=True)}
    state.defaults["wide"] = {"width": 8}
    finished(state, lambda trial, seed: {"ood_dev": trial.params.get("width", 0) / 64})
    assert all(trial.params.keys() == state.spaces[trial.method].keys() for trial in state.trials)
    modelled = [trial for trial in state.trials if trial.origin == "tpe"]
    assert sum(trial.method == "wide" for trial in modelled) > len(modelled) / 2
    assert all(isinstance(trial.params.get("width", 0), int) for trial in modelled)


def test_a_search_of_one_range_starts_with_points_spread_over_it():
    (search,) = Sweep(tasks=["tests.toy:Toy"], space={"w": "log:0.01:1000"}).plan().state.searches
    searching(search, lambda trial, seed: {"ood_dev": 0.5}).advance()
    tried = [trial.params["w"] for trial in search.trials]
    assert tried[0] == 0.2 and sorted(tried[1:7]) == [0.01, 0.1, 1, 10, 100, 1000]
    assert search.trials[7].origin == "tpe"


@pytest.mark.parametrize("sampler", ["grid", "tpe"])
def test_configs_that_differ_only_in_a_setting_without_effect_are_one(
    sampler, cli, no_figures, tmp_path
):
    search = ("--search", "optimizer=sgd,adam", "momentum=0,0.5,0.9", "--sampler", sampler)
    flags = ("--method", "none", "--trials", 9, "--seeds", 1, "--out", tmp_path)
    assert cli("sweep", *TOY, *search, *flags) == 0
    trials = Store(Folder.open(tmp_path)).study().searches[0].trials
    assert len(trials) == 4 and {"optimizer": "adam"} in [trial.params for trial in trials]
