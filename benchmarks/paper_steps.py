"""Real optimiser steps of a `paper` preset, at its full models and batch: their time and memory.

    python benchmarks/paper_steps.py TASK DATA [KEY=VALUE ...]

The data may be any excerpt that fills a batch. The bias-only model is not trained.
"""

import resource
import sys
import tempfile
import time

import torch

from mce.artifacts.base import prepare_process
from mce.artifacts.data import prepare
from mce.designs.train import SingleRun
from mce.estimators.trainer import build_trainer
from mce.storage import Folder
from mce.store.layout import Store
from mce.tasks import get_task

STEPS = 2


def main(name: str, path: str, *changes: str) -> None:
    prepare_process(threads=1)
    settings = {"max_steps": STEPS, "fit_examples": 32} | dict(c.split("=", 1) for c in changes)
    plan = SingleRun(tasks=[name], preset="paper", data=path, settings=settings).plan()
    spec = plan.configs.spec(name, "mce", plan.state.candidates[0].settings, seed=0)
    with tempfile.TemporaryDirectory() as out:
        data = Store(Folder.open(out)).data(spec.data)
        prepare(data, get_task(name), plan.configs.datasets[name].source, print)
        task = data.open(get_task(name), spec.settings)
        train, trainer = (
            data.examples(task, ["train"])["train"],
            build_trainer(task, spec, None, None),
        )
        weights = list(trainer._network.parameters())
        before = [float(tensor.detach().double().sum()) for tensor in weights]
        times = [time.monotonic()]
        trainer.fit(train, callback=lambda step, curve: times.append(time.monotonic()))
    moved = sum(float(w.detach().double().sum()) != b for w, b in zip(weights, before, strict=True))
    batch = min(len(train), spec.training.batch_size)
    print(
        f"{sum(w.numel() for w in weights):,} parameters; {moved} of {len(weights)} tensors moved"
    )
    print(f"batches of {batch}, {spec.settings['micro_batch_size']} at a time")
    print(f"losses {trainer._progress.losses}; the last step took {times[-1] - times[-2]:.0f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")
    if torch.cuda.is_available():
        print(f"peak GPU memory {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
