"""Simulated sweeps through the real search code: what stopping seeds early saves and costs.

python benchmarks/seeding.py
"""

import argparse
import math
from dataclasses import dataclass, field

import numpy as np

from mce.metrics.standard import accuracy
from mce.search.pruners.base import Standings
from mce.search.search import Search
from mce.space import Axis
from mce.store.state import SearchState, Trial

SEED_NOISE = 0.02  # the standard deviation of MNIST's out-of-domain accuracy over seeds


@dataclass
class World:
    """Accuracy as a hill over log w, about 3 points lower at the far end, as on Background.

    `shared` is the part of the seed variance that all settings have in common, which pairing
    removes. Zero is the hardest case.
    """

    seed: int
    shared: float = 0.0
    noise: float = SEED_NOISE
    runs: set[tuple[float, int]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.peak = np.random.default_rng(self.seed).uniform(math.log10(0.1), 0)

    def truth(self, w: float) -> float:
        return 0.82 - 0.03 * ((math.log10(w) - self.peak) / 1.5) ** 2

    def accuracy(self, w: float, seed: int) -> float:
        common = np.random.default_rng([self.seed, 1, seed]).normal()
        own = np.random.default_rng([self.seed, 2, seed, round(w * 1e6)]).normal()
        mixed = math.sqrt(self.shared) * common + math.sqrt(1 - self.shared) * own
        return self.truth(w) + self.noise * mixed

    def outcome(self, trial: Trial, seed: int, share: float = 1) -> dict[str, float]:
        self.runs.add((w_of(trial), seed))
        return dict.fromkeys(("id_dev", "ood_dev"), self.accuracy(w_of(trial), seed))


def w_of(trial: Trial) -> float:
    w = trial.params["w"]
    assert isinstance(w, float)
    return w


def search_state(
    sampler: str = "tpe", trials: int = 20, seeds: int = 10, lag: int = 4, pruner: str = "racing"
) -> SearchState:
    """By default, the paper preset's sweep of w."""
    return SearchState(
        key="simulated",
        dataset="simulated",
        spaces={"mce": {"w": Axis(low=0.01, high=2, log=True)}},
        defaults={"mce": {"w": 0.2}},
        sampler=sampler,
        lag=lag,
        tune_on="ood_dev",
        budget=trials,
        seeds=seeds,
        pruner=pruner,
    )


def chosen_w(world: World, state: SearchState) -> float:
    search = Search(Standings(state, accuracy), world.outcome, seed=world.seed)
    search.advance()
    best = search.best("ood_dev")
    assert best is not None
    return float(w_of(best))


def compare(simulations: int, sampler: str, shared: float) -> tuple[float, float, float]:
    """Adaptive seeding's share of the runs, and the points it loses with their standard error."""
    runs, losses = np.zeros(2), []
    for seed in range(simulations):
        worlds = World(seed, shared), World(seed, shared)
        adaptive, full = (
            world.truth(chosen_w(world, search_state(sampler, pruner=pruner)))
            for world, pruner in zip(worlds, ("racing", "all_seeds"), strict=True)
        )
        runs += [len(world.runs) for world in worlds]
        losses.append(100 * (full - adaptive))
    return runs[0] / runs[1], float(np.mean(losses)), float(np.std(losses) / len(losses) ** 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    simulations = parser.parse_args().simulations
    print("sampler  shared noise  share of runs  points lost")
    for sampler in ("tpe", "random"):
        for shared in (0.0, 0.5):
            share, loss, error = compare(simulations, sampler, shared)
            print(f"{sampler:<8} {shared:>12.0%} {share:>14.0%}  {loss:.2f} ± {1.96 * error:.2f}")


if __name__ == "__main__":
    main()
