"""The device, the clock and the MNIST run that the cost benchmarks share."""

import time
from statistics import median
from typing import Any

import numpy as np
import torch

from mce import Trainer
from mce.designs.train import SingleRun
from mce.estimators.trainer import build_trainer
from mce.tasks import get_task
from mce.tasks.parquet import TableExamples
from mce.tasks.source import Prepared

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clock() -> float:
    """On a CPU, the time of this process's one thread, which other programs barely disturb."""
    if DEVICE == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def row(what: str, measured: str) -> None:
    print(f"| {what} | {measured} |", flush=True)


def step_seconds(trainer: Trainer, data: Any) -> float:
    """The median step after the first."""
    times: list[float] = []
    trainer.fit(data, callback=lambda step, curve: times.append(clock()))
    return float(median(np.diff(times)))


def mnist(method: str, **settings: Any) -> tuple[Trainer, TableExamples]:
    plan = SingleRun(methods=[method], settings={"batch_size": 1000, **settings}).plan()
    (candidate,) = plan.state.candidates
    task = get_task(candidate.dataset).models.bind(Prepared({}, {}), candidate.settings)
    (rows,) = plan.configs.datasets[candidate.dataset].source.splits["train"]()
    spec = plan.configs.spec(candidate.dataset, method, candidate.settings, seed=0)
    return build_trainer(task, spec, None, DEVICE), TableExamples(rows, task.decode)
