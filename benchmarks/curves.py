"""Learning curves of every setting of four `quick` searches, for `halving.py` to replay.

python benchmarks/curves.py FOLDER    # about 40 minutes of one core; it keeps what it has
"""

import itertools
import json
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from mce.artifacts.base import prepare_process
from mce.designs.train import SingleRun
from mce.estimators.trainer import build_trainer
from mce.settings import Value
from mce.tasks import get_task
from mce.tasks.parquet import TableExamples
from mce.tasks.source import Prepared

SEEDS, CHECKS = 5, 8


class Grid(NamedTuple):
    """By method, the values of each setting. The first of each is the default."""

    task: str
    spaces: dict[str, dict[str, list[Value]]]

    def points(self) -> list[tuple[str, dict[str, Value]]]:
        return [
            (method, dict(zip(axes, values, strict=True)))
            for method, axes in self.spaces.items()
            for values in itertools.product(*axes.values())
        ]


GRIDS = {
    "background-w": Grid(
        "mnist-background", {"mce": {"w": [0.2, 0.01, 0.02, 0.05, 0.1, 0.35, 0.6, 1.0, 2.0]}}
    ),
    "patch-w-lr": Grid("mnist-patch", {"mce": {"w": [0.2, 0.04, 1.0], "lr": [0.01, 0.003, 0.03]}}),
    "patch-no-ci": Grid(
        "mnist-patch", {"no-ci": {"w": [0.2, 0.04, 1.0], "lr": [0.01, 0.003, 0.03]}}
    ),
    "patch-methods": Grid(
        "mnist-patch",
        {
            "none": {"lr": [0.01, 0.003, 0.03]},
            "no-ci": {"w": [0.2, 0.04, 1.0]},
            "mce": {"w": [0.2, 0.04, 1.0]},
        },
    ),
}


def curve(folder: Path, task: str, method: str, params: dict[str, Value], seed: int) -> list[float]:
    """The accuracy on all of `ood_dev`, after each eighth of the steps."""
    plan = SingleRun(tasks=[task], methods=[method], settings=params).plan()
    (run,) = plan.state.candidates
    settings = run.settings | {"check_every": run.training.max_steps // CHECKS}
    spec = plan.configs.spec(task, method, settings, seed)
    file = folder / f"{spec.key}.json"
    if not file.exists():
        prepared = get_task(task).models.bind(Prepared({}, {}), settings)
        (train,), (dev,) = (
            plan.configs.datasets[task].source.splits[name]() for name in ("train", "ood_dev")
        )
        trainer = build_trainer(prepared, spec)
        with mock.patch("mce.training.loop.CURVE_EXAMPLES", len(dev)):
            monitor = {"dev": TableExamples(dev, prepared.decode)}
            trainer.fit(TableExamples(train, prepared.decode), monitor)
        file.write_text(json.dumps([point["dev_accuracy"] for point in trainer.history]))
    accuracies: list[float] = json.loads(file.read_text())
    return accuracies


def main(folder: Path) -> None:
    prepare_process(threads=1)
    folder.mkdir(exist_ok=True)
    for seed, grid in itertools.product(range(SEEDS), GRIDS.values()):
        for method, params in grid.points():
            found = curve(folder, grid.task, method, params, seed)
            shown = " ".join(f"{100 * accuracy:.1f}" for accuracy in found)
            print(grid.task, method, params, seed, shown, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
