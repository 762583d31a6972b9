"""Lets settings change an MNIST task's data: the shortcut's strength, and the draw."""

import copy
import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mce.settings import Settings, optional_field
from mce.tasks.base import Prepared, Task
from mce.training.seeds import generator

# The least probability that the bias model gives the other classes, so that its log is finite.
LEAST_DOUBT = 1e-6


class MNISTDataConfig(Settings):
    shortcut_strength: float | None = optional_field(
        None, gt=0, le=1, description="share of in-domain digits with their class's mark"
    )
    data_draw: int = optional_field(0, ge=0, description="which training and dev sets are drawn")


class MarkedDigits(Task):
    """Holds what the MNIST tasks share. Every draw has the same test sets."""

    DataConfig = MNISTDataConfig
    small = True
    # The share of in-domain digits that have another class's mark.
    conflicts: float
    draw = 0

    def with_data(self, settings: Mapping[str, object]) -> Self:
        config, task = MNISTDataConfig.pick(settings), copy.copy(self)
        task.draw = config.data_draw
        if config.shortcut_strength is not None:
            task.conflicts = round(1 - config.shortcut_strength, 12)
        return task

    def open(self, prepared: Prepared, config: Settings) -> Self:
        return self.with_data(prepared.recipe)

    def _recipe(self) -> dict[str, object]:
        return {"shortcut_strength": 1 - self.conflicts, "data_draw": self.draw}

    def _generator(self, split: str, stream: str) -> np.random.RandomState:
        return generator(0 if split.endswith("test") else self.draw, stream)

    def _bias(self, marks: Tensor, classes: int) -> Tensor:
        """Return the log-probabilities of a model that sees only the mark."""
        doubt = max(self.conflicts, LEAST_DOUBT)
        log_q = torch.full((len(marks), classes), math.log(doubt / (classes - 1)))
        return log_q.scatter_(1, marks[:, None], math.log(1 - doubt))
