"""Halving beside an exhaustive search and Ray Tune's ASHA with Optuna, on stored curves.

python benchmarks/curves.py FOLDER && python benchmarks/halving.py FOLDER

Each repeat searches on two seeds, and scores its winner on the others. All scores are on ood_dev.
"""

import collections
import itertools
import logging
import sys
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import optuna
from curves import CHECKS, GRIDS, SEEDS, Grid, curve
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from mce.metrics import standard
from mce.search.pruners.base import Standings
from mce.search.pruners.halving import ONE_IN, RUNGS
from mce.search.search import Search
from mce.space import Axis
from mce.store.state import SearchState, Trial

# By setting, seed and eighth of the steps.
Curves = list[list[list[float]]]
ASHA_DRAWS = 5


def halving(grid: Grid, curves: Curves, seeds: tuple[int, ...]) -> tuple[int, float]:
    """The winner, and the training in whole runs."""
    spaces = {m: {k: Axis(choices=v) for k, v in axes.items()} for m, axes in grid.spaces.items()}
    defaults = {m: {k: v[0] for k, v in axes.items()} for m, axes in grid.spaces.items()}
    state = SearchState(
        key="replayed",
        dataset=grid.task,
        spaces=spaces,
        defaults=defaults,
        sampler="grid",
        lag=2,
        tune_on="ood_dev",
        budget=len(curves),
        seeds=len(seeds),
        pruner="halving",
    )
    reached: dict[tuple[int, int], float] = {}

    def score(trial: Trial, index: int, share: float) -> dict[str, float]:
        setting, seed = grid.points().index((trial.method, trial.params)), seeds[index]
        reached[setting, seed] = share
        return {"ood_dev": curves[setting][seed][round(CHECKS * share) - 1]}

    search = Search(Standings(state, standard.accuracy), score)
    search.advance()
    best = search.best("ood_dev")
    assert best is not None
    return grid.points().index((best.method, best.params)), sum(reached.values())


def asha(grid: Grid, curves: Curves, seed: int, runs: float, draw: int) -> int:
    """Tune's own classes, a trial at a time on one seed, until as much has been trained."""

    def space(trial: optuna.Trial) -> None:
        method = trial.suggest_categorical("method", list(grid.spaces))
        for name, values in grid.spaces[method].items():
            trial.suggest_categorical(f"{method}.{name}", values)

    goal: dict[str, Any] = {"metric": "accuracy", "mode": "max"}
    searcher = OptunaSearch(space, seed=draw, **goal)
    scheduler = ASHAScheduler(
        "check",
        max_t=CHECKS,
        grace_period=round(CHECKS * RUNGS[0]),
        reduction_factor=ONE_IN,
        **goal,
    )
    left, reached = round(CHECKS * runs), dict[int, tuple[int, float]]()
    for number in itertools.count():
        trial, config = SimpleNamespace(trial_id=str(number)), searcher.suggest(str(number))
        method = config.pop("method")
        params = {name.partition(".")[2]: value for name, value in config.items()}
        setting = grid.points().index((method, params))
        scheduler.on_trial_add(None, trial)
        for check, accuracy in enumerate(curves[setting][seed], 1):
            result = {"check": check, "training_iteration": check, "accuracy": accuracy}
            if check > reached.get(setting, (0, 0))[0]:  # a repeated suggestion trains for free
                reached[setting], left = (check, accuracy), left - 1
            if not left or scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
                break
        searcher.on_trial_complete(trial.trial_id, result)
        if not left or number > 10 * len(curves):
            return max(reached, key=lambda each: reached[each])
    raise AssertionError


def compare(grid: Grid, curves: Curves) -> str:
    found = collections.defaultdict(list)
    for first in range(SEEDS):
        seeds = (first, (first + 1) % SEEDS)
        fresh = [fmean(c[s][-1] for s in range(SEEDS) if s not in seeds) for c in curves]
        best = max(range(len(curves)), key=lambda each: fmean(curves[each][s][-1] for s in seeds))
        ours, runs = halving(grid, curves, seeds)
        theirs = [asha(grid, curves, first, runs, draw) for draw in range(ASHA_DRAWS)]
        found["exhaustive"].append(fresh[best])
        found["default"].append(fresh[0] - fresh[best])
        found["halving"].append(fresh[ours] - fresh[best])
        found["asha"].append(fmean(fresh[each] for each in theirs) - fresh[best])
        found["share"].append(runs / (len(seeds) * len(curves)))
    gaps = [
        f"{100 * fmean(found[name]):+.1f} ({100 * min(found[name]):+.1f})"
        for name in ("default", "halving", "asha")
    ]
    return " | ".join(
        [f"{100 * fmean(found['exhaustive']):.1f}", *gaps, f"{fmean(found['share']):.0%}"]
    )


def main(folder: Path) -> None:
    logging.disable(logging.WARNING)
    print("| Search | Exhaustive | Default (worst) | Halving (worst) | ASHA (worst) | Training |")
    for name, grid in GRIDS.items():
        curves = [
            [curve(folder, grid.task, *point, seed) for seed in range(SEEDS)]
            for point in grid.points()
        ]
        print(f"| {name} | {compare(grid, curves)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
