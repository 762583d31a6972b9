"""What `--set model=...`, `low_model=...` and `--data` may name, as docs/own-data.md describes."""

from torch import nn


def build(inputs, classes):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh(), nn.Linear(4, classes))


def linear(inputs, classes):
    return nn.Linear(inputs, classes)


def rows():
    return [{"size": index % 7 + index / 100, "label": index % 2} for index in range(60)]
