"""MCE on the paper's MNIST data and networks, tuned without out-of-domain data, over 20 seeds.

python benchmarks/past_paper.py MNIST_FOLDER OUT TASK    # about 20 minutes of one core
"""

import os
import sys
from statistics import fmean

import mce
from mce.artifacts.base import Worker, prepare_process
from mce.artifacts.run import RunArtifact
from mce.designs.train import SingleRun
from mce.storage import Folder
from mce.store.layout import Store

SEEDS = 20
# The warm-up gives the weak model time to take the shortcut before the rate is high.
SETTINGS = {"max_steps": 150, "warmup": 0.4, "check_every": 150, "patience": None}
SEARCH: dict[str, list[object]] = {"lr": [0.01, 0.03], "w": [0.2, 1.0], "alpha": [0.002, 0.0005]}


def main(data: str, out: str, task: str) -> None:
    os.environ["WANDB_MODE"] = "disabled"
    mce.sweep(
        data,
        task=task,
        preset="paper",
        settings=SETTINGS,
        search=SEARCH,
        sampler="grid",
        seeds=2,
        confirm_seeds=1,
        tune_on="inferred",
        max_id_loss=100,
        out=out,
        progress=False,
    )
    store = Store(Folder.open(out))
    winners = {each.rule: each for each in store.study().candidates if each.method == "mce"}
    plan = SingleRun(tasks=[task], preset="paper", data=data).plan()
    prepare_process(threads=1)
    for rule in ("inferred", "ood_dev"):
        scores = []
        for seed in range(SEEDS):
            spec = plan.configs.spec(task, "mce", winners[rule].settings, seed)
            RunArtifact(spec, tested=True).build(store, Worker())
            run = store.find(spec.id, tested=True)
            assert run is not None
            scores.append(
                [100 * run.metrics[split]["accuracy"] for split in ("ood_test", "id_test")]
            )
        outside, inside = zip(*scores, strict=True)
        figures = f"{fmean(outside):.1f} | {min(outside):.1f} | {fmean(inside):.1f}"
        print(f"| {task} | {rule} | {winners[rule].params} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
