"""What a model of a user's data has to beat: the commonest label, the weak model, and trees."""

import contextlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from mce.data.columns import Categories
from mce.errors import DamagedError
from mce.metrics.predictions import Predictions
from mce.study.data import StoredData
from mce.study.records import unpack_stored
from mce.tasks.own.table import TableRecipe
from mce.tasks.parquet import ParquetTable
from mce.training.checkpoint import pack
from mce.training.examples import rows_of
from mce.training.seeds import generator

WEAK, TREES = "the weak model alone", "gradient-boosted trees"
TREES_FILE = "trees-1.safetensors"
MOST_CLASSES, MOST_ROWS, MOST_ROUNDS = 30, 100_000, 100


def baselines(data: StoredData, task: str) -> dict[str, dict[str, Predictions]]:
    """By name and split."""
    ready, bias = data.require(), data.bias_model()
    tables, classes = data.tables(ready.files), ready.recipe["labels"]
    assert isinstance(classes, list)
    known = {split: table.read(["label", "group"]) for split, table in tables.items()}
    counts = torch.tensor(known["train"]["label"].to_numpy()).bincount(minlength=len(classes))
    prior = (counts / counts.sum()).log()
    log_q = {
        f"always “{classes[int(counts.argmax())]}”": {
            split: prior.expand(len(rows), -1) for split, rows in known.items()
        }
    }
    if bias is not None:
        log_q[WEAK] = bias.log_q
    if task == "table" and len(classes) <= MOST_CLASSES:
        log_q[TREES] = _stored_trees(data, tables, TableRecipe.model_validate(ready.recipe))

    found: dict[str, dict[str, Predictions]] = {name: {} for name in log_q}
    for split in known.keys() - {"train"}:
        rows, members = known[split], data.members(split)
        labels = torch.tensor(rows["label"].to_numpy())
        groups = torch.tensor(rows["group"].to_numpy()) if "group" in rows.column_names else labels
        for name, scores in log_q.items():
            found[name][split] = Predictions(scores[split], labels, groups=groups, members=members)
    for splits in found.values():
        for split, (parent, chosen) in data.subsets().items():
            splits[split] = rows_of(splits[parent], chosen)
    return found


def _stored_trees(
    data: StoredData, tables: Mapping[str, ParquetTable], recipe: TableRecipe
) -> dict[str, Tensor]:
    with contextlib.suppress(DamagedError):
        return dict(unpack_stored(data.folder.read(TREES_FILE), data.folder / TREES_FILE))
    log_q = _trees(tables, recipe)
    with contextlib.suppress(OSError):  # any reader can work them out again
        data.folder.write(TREES_FILE, pack(log_q))
    return log_q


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
