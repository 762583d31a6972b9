"""Counts how often a model's prediction flips when only the named shortcut is edited."""

import numpy as np
import pyarrow as pa
import torch

from mce.cues.removal import in_parts
from mce.data.shortcuts import word_pattern
from mce.model.saved import SavedModel
from mce.tasks.own.table import TableRecipe
from mce.training.seeds import generator

ROWS_READ, ROWS_TRIED = 20_000, {"table": 2000, "text": 200}


def edited_examples(model: SavedModel) -> tuple[pa.Table, pa.Table] | None:
    """Pick test examples, and give them as they are and edited, or None if nothing can be edited.

    Words are deleted, and a table's columns get the values of another row.
    """
    recipe, table = model.own_task.recipe, model.data.tables(model.data.require().files)["id_test"]
    words = [named.name for named in recipe.shortcuts if named.kind == "word"]
    if recipe.kind == "image":
        return None
    rows = table.take(generator(0, "flips").permutation(len(table))[:ROWS_READ])
    if isinstance(recipe, TableRecipe):
        before = model.own_task.inputs(rows).numpy()
        after = np.where(recipe.named, np.roll(before, 1, 0), before)
        after[:, [part in words for _, part in recipe.parts]] = 0
        edited = pa.table(
            {"values": pa.FixedSizeListArray.from_arrays(after.ravel(), after.shape[1])}
        )
        differs = ~np.isclose(before, after, 0, 0, equal_nan=True).all(1)
    else:
        texts = rows.select([f"text{side}" for side in range(len(recipe.inputs))]).to_pandas()
        deleted = texts.replace(word_pattern(*words), "", regex=True) if words else texts
        edited, differs = pa.Table.from_pandas(deleted), (texts != deleted).any(axis=1).to_numpy()
    chosen = np.flatnonzero(differs)[: ROWS_TRIED[recipe.kind]]
    return (rows.take(chosen), edited.take(chosen)) if len(chosen) else None


def flips(model: SavedModel, examples: tuple[pa.Table, pa.Table]) -> int:
    before, after = (
        model.decide(torch.cat([model.fitted.predict(inputs) for inputs in in_parts(model, rows)]))
        for rows in examples
    )
    return int((before != after).sum())
