"""Fits the boosted trees that a report on a table shows as a baseline."""

import contextlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mce.artifacts.base import Artifact, Worker
from mce.artifacts.data import DataArtifact
from mce.errors import DamagedError
from mce.estimators.folds import Problem, deal_folds
from mce.estimators.trees import boost
from mce.methods.trees import TreesConfig
from mce.spec import digest
from mce.store.data import StoredData
from mce.store.layout import Store
from mce.store.records import unpack_stored
from mce.tasks.own.table import TABLE, PreparedTable
from mce.training.checkpoint import pack
from mce.training.seeds import generator
from mce.training.workers import Workers

FILE, MOST_CLASSES, MOST_ROWS = "trees-2.safetensors", 30, 100_000


@dataclass(frozen=True, eq=False)
class TreesArtifact(Artifact):
    """Holds the trees' log-probabilities on each split. `data` is a fingerprint."""

    data: str

    @classmethod
    def of(cls, data: DataArtifact) -> list[Self]:
        suits = data.task == "table" and data.source.classes <= MOST_CLASSES
        return [cls(data.source.fingerprint, needs=(data,))] if suits else []

    @property
    def key(self) -> str:
        return f"trees-{digest(self.data)}"

    @property
    def title(self) -> str:
        return "the baseline of boosted trees"

    def load(self, store: Store) -> dict[str, Tensor] | None:
        return stored_trees(store.data(self.data))

    def build(self, store: Store, worker: Worker) -> None:
        data = store.data(self.data)
        if Workers().rank == 0:
            data.folder.write(FILE, pack(_trees(data)))


def stored_trees(data: StoredData, file: str = FILE) -> dict[str, Tensor] | None:
    with contextlib.suppress(DamagedError):
        return dict(unpack_stored(data.folder.read(file), data.folder / file))
    return None


def _trees(data: StoredData) -> dict[str, Tensor]:
    """Fit what the method `trees` does, to a sample of a large table, and briefly under `smoke`."""
    task, tables = TABLE.models.bind(data.prepared(), {}), data.tables(data.require().files)
    assert isinstance(task, PreparedTable)
    rows = np.sort(generator(0, "trees").permutation(len(tables["train"]))[:MOST_ROWS])
    train, subjects = task.decode(tables.pop("train").take(rows)), data.subjects("train")
    folds = deal_folds(train.labels.numpy(), None if subjects is None else subjects[rows])
    problem = Problem.plain(train.labels.numpy(), len(task.labels()), folds)
    config = TreesConfig.parse({"rounds": task.recipe.weak_steps})
    forest, _, _ = boost(task, train.inputs, problem, config)
    forest.intercept += torch.tensor(problem.offset[0])
    return {
        split: torch.cat([*map(forest, task.inputs(table.read()).split(1024))]).log_softmax(1)
        for split, table in tables.items()
    }
