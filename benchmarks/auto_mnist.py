"""Runs `mce auto` on the paper's MNIST data and networks, and tests its choice on 20 seeds.

python benchmarks/auto_mnist.py MNIST_FOLDER OUT TASK    # about ten minutes of one core
"""

import sys
from dataclasses import dataclass
from statistics import fmean

from rich.console import Console

from mce.analysis import ranking
from mce.api import runner
from mce.designs.auto import Auto
from mce.engine.resources import Layout
from mce.planning import Plan
from mce.report import text

# No default was chosen with these.
SEEDS = range(9000, 9020)
# The figures stand beside the paper's, so plain training is cut short to save time.
STEPS = {
    "mce.max_steps": 150,
    "mce.check_every": 50,
    "none.max_steps": 1,
    "none.keep_best": "false",
}


@dataclass(frozen=True, kw_only=True)
class OnFreshSeeds(Auto):
    def plan(self) -> Plan:
        plan = super().plan()
        plan.state.seeds = list(SEEDS)
        return plan


def main(data: str, out: str, task: str) -> None:
    study = OnFreshSeeds(
        tasks=[task],
        methods=["mce"],
        data=data,
        out=out,
        preset="paper",
        settings=STEPS,
        seeds=1,
        tune_on="inferred",
        max_id_loss=100,
    )
    results = runner.run(study, Layout(executor="local", most_runs=1), Console(), False).results
    winner = ranking.winning_candidate(results)
    assert winner is not None
    outside, inside = (
        [100 * v for v in results.values(winner, split).values()]
        for split in ("ood_test", "id_test")
    )
    figures = (f"{figure:.1f}" for figure in (fmean(outside), min(outside), fmean(inside)))
    print(f"| {task} | {text.name(winner)} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
