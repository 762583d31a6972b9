"""A step with MCE beside one without it, and an MNIST run beside a plain PyTorch loop."""

import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch
from timing import DEVICE, clock, mnist, row, step_seconds
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mce import Trainer
from mce.artifacts.base import prepare_process
from mce.artifacts.data import prepare
from mce.designs.train import SingleRun
from mce.storage import Folder
from mce.store.layout import Store
from mce.tasks import get_task
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Prepared

RUN_STEPS = 200
# The models dwarf the optimiser at the paper's batches, and plain SGD keeps that so at these.
LARGE = {"max_steps": 6, "fit_examples": 12, "momentum": 0, "lr": 1e-4, "progress": False}


def plain_loop() -> float:
    """The same model, batches and optimiser as a tutorial would write them."""
    torch.set_num_threads(1)
    images, labels, *_ = (data := mnist("none")[1]).load(np.arange(len(data)))
    dataset = TensorDataset(images.permute(0, 3, 1, 2).contiguous() / 255, labels)
    layers = [nn.Conv2d(3, 8, 7), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 22**2, 128), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Dropout(0.5), nn.Linear(128, 10)).to(DEVICE)
    optimizer, start = torch.optim.SGD(model.parameters(), 0.01, 0.9), clock()
    for _ in range(RUN_STEPS // 2):
        for x, y in DataLoader(dataset, 1000, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x.to(DEVICE)), y.to(DEVICE)).backward()
            optimizer.step()
    return clock() - start


def large(name: str, task: PreparedTask, data: Any, batch: int) -> float:
    """Returns a plain step's time for each example."""

    def seconds(method: str, **settings: Any) -> float:
        high = task.high()
        models = (high,) if method == "none" else task.pair(high)
        options: Any = LARGE | settings
        return step_seconds(Trainer(*models, method=method, batch_size=batch, **options), data)

    plain, ours, replayed = (
        seconds("none"),
        seconds("mce"),
        seconds("mce", micro_batch_size=batch // 2),
    )
    row(f"`mce` beside `none`, {name}, batch {batch}", f"{ours / plain:.2f}× of {plain:.2f} s")
    row("The same with two micro-batches, beside one", f"{replayed / ours:.2f}×")
    return plain / batch


def resnet() -> None:
    task = get_task("imagenet-animals").models.bind(Prepared({}, {}), {})
    batch = 24 if DEVICE == "cpu" else 128
    images = torch.randint(256, (batch, 256, 256, 3), dtype=torch.uint8)
    each = large("ResNet-18", task, TensorDataset(images, torch.arange(batch) % 6), batch)
    row("A ResNet-18 step on 4,096 images, scaled from that", f"{4096 * each:.0f} s")


def bert() -> None:
    plan = SingleRun(tasks=["mnli"], preset="smoke").plan()
    with tempfile.TemporaryDirectory() as out:
        data = Store(Folder.open(out)).data("")
        prepare(data, get_task("mnli"), plan.configs.datasets["mnli"].source, print)
        task = data.open(get_task("mnli"), {})
        large(
            "BERT",
            task,
            data.examples(task)["train"],
            48 if DEVICE == "cpu" else 240,
        )


def apart(function: Callable[[], float]) -> float:
    """In a new process, which has the allocator's usual settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def main() -> None:
    prepare_process(threads=1)
    short = {"max_steps": 60, "check_every": 1000}
    ours, plain = (step_seconds(*mnist(method, **short)) for method in ("mce", "no-ci"))
    row("`mce` beside `no-ci`, MNIST, batch 1,000", f"{ours / plain:.2f}× of {1000 * plain:.0f} ms")

    trainer, data = mnist("none", max_steps=RUN_STEPS)
    start = clock()
    trainer.fit(data)
    ours, plain = clock() - start, apart(plain_loop)
    row(
        f"{RUN_STEPS} MNIST steps, beside a plain loop",
        f"{plain / ours:.2f}× as fast: {ours:.1f} s",
    )
    resnet()
    bert()


if __name__ == "__main__":
    main()
