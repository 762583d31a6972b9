"""A small problem with a shortcut, as a dataset and as a plug-in task."""

import dataclasses
import os
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import nn
from torch.utils.data import Dataset

from mce.methods.mce import MCE
from mce.settings import Settings
from mce.tasks.base import Source, Task
from mce.training.examples import Batch


def make(count, agreement, seed, shares=(0.5, 0.5)):
    """The label is an XOR of two inputs, which no linear model sees. A third is the shortcut."""
    rng = np.random.RandomState(seed)
    labels = (np.arange(count) >= round(shares[0] * count)).astype(np.int64)
    first = rng.choice([-1, 1], count)
    marks = np.where(rng.rand(count) < agreement, labels, 1 - labels)
    inputs = np.stack([first, first * (2 * labels - 1), 2 * marks - 1], 1)
    inputs = inputs + rng.randn(count, 3) * [0.6, 0.6, 0.1]
    return inputs.astype(np.float32), labels, marks


def bias_of(marks):
    return torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log()[marks]


class ToyData(Dataset):
    def __init__(self, count=200, agreement=0.9, seed=0, shares=(0.5, 0.5)):
        self.inputs, self.labels, self.marks = map(
            torch.tensor, make(count, agreement, seed, shares)
        )
        self.bias = bias_of(self.marks)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        extras = {"bias": self.bias[index], "group": self.marks[index]}
        return self.inputs[index], self.labels[index], extras


def high_model(dropout=0.0, width=16):
    return nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 2))


def models(dropout=0.0, seed=0):
    torch.manual_seed(seed)
    return high_model(dropout), nn.Linear(3, 2)


class AnswerData(Dataset):
    """Twelve unequal answers: a point's direction scores 1, and the next direction 0.3."""

    def __init__(self, count=300, seed=0):
        rng = torch.Generator().manual_seed(seed)
        best = (12 * torch.rand(count, generator=rng) ** 2).long()
        angles = (best + 0.1 * torch.randn(count, generator=rng)) * torch.pi / 6
        self.inputs = 3 * torch.stack([angles.cos(), angles.sin(), torch.zeros(count)], 1)
        self.scores = torch.eye(12)[best] + 0.3 * torch.eye(12)[(best + 1) % 12]
        self.bias = self.scores - 2

    def __len__(self):
        return len(self.scores)

    def __getitem__(self, index):
        return (
            self.inputs[index],
            self.scores[index],
            {"bias": self.bias[index], "group": index % 2},
        )


def answer_models(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 12)), nn.Linear(3, 12)


def flat(*modules):
    return torch.cat(
        [p.detach().cpu().flatten() for module in modules for p in module.parameters()]
    )


def required(method):
    """Or, for xrm, what saves time."""
    return {"adversary": {"adversary_weight": 0.05}, "xrm": {"twin_trials": 1}}.get(method, {})


class ToyConfig(Settings):
    dropout: float = 0.1
    low_width: int = 1
    pause: float = 0.0
    note: str = ""


class Pause(nn.Module):
    """Slows training, so that a test can interrupt it."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def forward(self, inputs):
        time.sleep(self.seconds * torch.is_grad_enabled())
        return inputs


class Toy(Task):
    Config = ToyConfig
    small = True

    def source(self, preset, path):
        def split(count, agreement, seed):
            inputs, labels, marks = make(count, agreement, seed)
            return lambda: [pa.table({"x": list(inputs), "label": labels, "mark": marks})]

        names = ("train", "id_dev", "ood_dev", "id_test", "ood_test")
        splits = {
            name: split(301, 0.5 if "ood" in name else 0.9, seed) for seed, name in enumerate(names)
        }
        return Source(f"toy{path or ''}", splits, "generated points", 2, train_groups=4)

    def decode(self, rows):
        labels, marks = (torch.tensor(rows[name].to_numpy()) for name in ("label", "mark"))
        return Batch(torch.tensor(np.stack(rows["x"].to_numpy())), labels, marks, bias_of(marks))

    def high(self, config):
        return nn.Sequential(Pause(config.pause), *high_model(config.dropout))

    def low(self, config):
        return nn.Sequential(nn.Linear(3, config.low_width), nn.Linear(config.low_width, 2))

    def defaults(self, preset, method):
        common = {"batch_size": 100, "max_steps": 6, "check_every": 3, "lr": 0.2}
        return common | required(method)


class Miscounted(Toy):
    """Claims `--data` classes, where the labels have two."""

    def source(self, preset, path):
        return dataclasses.replace(super().source(preset, path), classes=int(path))


class Fragile(MCE):
    """Diverges above w = 1. Crashes, or kills its process, while the file CRASH or KILL exists."""

    def loss(self, outputs, targets):
        switches = Path(os.environ.get("TOY_SWITCHES", "/nonexistent"))
        if (switches / "CRASH").exists() and self.config.w == 0.5:
            raise RuntimeError("the <b>GPU</b> fell off the bus")
        if (switches / "KILL").exists() and self.config.w == 0.5:
            os._exit(1)
        return super().loss(outputs, targets) * (torch.nan if self.config.w > 1 else 1)


TOY = ("--task", "tests.toy:Toy", "--preset", "smoke")
