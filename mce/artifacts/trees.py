"""Fits the boosted trees that a report on a table shows as a baseline."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mce.artifacts.base import Artifact, Worker
from mce.artifacts.data import DataArtifact
from mce.data.columns import Categories
from mce.errors import DamagedError
from mce.spec import digest
from mce.store.data import StoredData
from mce.store.layout import Store
from mce.store.records import unpack_stored
from mce.tasks.own.table import TableRecipe
from mce.tasks.parquet import ParquetTable
from mce.training.checkpoint import pack
from mce.training.seeds import generator
from mce.training.workers import Workers

FILE = "trees-1.safetensors"
MOST_CLASSES, MOST_ROWS, MOST_ROUNDS = 30, 100_000, 100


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
            ready = data.require()
            log_q = _trees(data.tables(ready.files), TableRecipe.model_validate(ready.recipe))
            data.folder.write(FILE, pack(log_q))


def stored_trees(data: StoredData) -> dict[str, Tensor] | None:
    with contextlib.suppress(DamagedError):
        return dict(unpack_stored(data.folder.read(FILE), data.folder / FILE))
    return None


def _trees(tables: Mapping[str, ParquetTable], recipe: TableRecipe) -> dict[str, Tensor]:
    """scikit-learn's, at its defaults. The `smoke` preset has fewer rounds."""
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import TargetEncoder
    from threadpoolctl import threadpool_limits

    train = tables["train"].read(["values", "label"])
    train = train.take(np.sort(generator(0, "trees").permutation(len(train))[:MOST_ROWS]))
    values, labels = _values(train), train["label"].to_numpy()
    measured = ~np.isnan(values).all(0)
    levels = np.array([len(c.levels) if isinstance(c, Categories) else -1 for c in recipe.columns])[
        measured
    ]
    many = levels >= 255  # the trees take no more, so such a column goes by its levels' mean labels
    means = TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))
    model = make_pipeline(
        make_column_transformer(("passthrough", ~many), (means, many)),
        HistGradientBoostingClassifier(
            max_iter=min(MOST_ROUNDS, recipe.weak_steps),
            categorical_features=np.flatnonzero(levels[~many] >= 0),
            early_stopping=False,
            random_state=0,
        ),
    )
    log_q = {}
    with threadpool_limits(1, "openmp"):  # more threads stall on a busy machine
        model.fit(values[:, measured], labels)
        for split in tables.keys() - {"train"}:
            probabilities = np.zeros((len(tables[split]), len(recipe.labels)), np.float32)
            new = _values(tables[split].read(["values"]))
            probabilities[:, model.classes_] = model.predict_proba(new[:, measured])
            log_q[split] = torch.from_numpy(probabilities).clamp(1e-8).log()
    return log_q


def _values(rows: pa.Table) -> np.ndarray:
    return np.asarray(rows["values"].combine_chunks().flatten()).reshape(len(rows), -1)
