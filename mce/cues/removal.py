"""How much a run's models lean on a cue: they see the same examples with it and without."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mce.cues.cues import C, CueFinder, Holders
from mce.cues.weak_model import ROWS_AT_ONCE
from mce.metrics.statistics import Estimate, mean_of_sample
from mce.model.saved import SavedModel
from mce.training.seeds import generator

LEAST_ROWS = 10


class Leaning(NamedTuple):
    """The mean fall in the probability that each model gives the cue's label, over `rows`."""

    strong: Estimate
    weak: Estimate
    rows: int


def leaning(
    model: SavedModel,
    finder: CueFinder[C],
    cues: Sequence[C],
    label: int,
    splits: Mapping[str, pa.Table],
    holders: Mapping[str, Holders],
) -> Leaning | None:
    rows, changed = _with_and_without(finder, cues, splits, holders)
    if changed is None:
        return None
    before, after = _probabilities(model, rows, label), _probabilities(model, changed, label)
    strong, weak = (mean_of_sample(falls.tolist(), bounds=(-1.0, 1.0)) for falls in before - after)
    assert strong is not None and weak is not None
    return Leaning(strong, weak, len(rows))


def _with_and_without(
    finder: CueFinder[C],
    cues: Sequence[C],
    splits: Mapping[str, pa.Table],
    holders: Mapping[str, Holders],
) -> tuple[pa.Table, pa.Table | None]:
    """`holders` have the first of the `cues`, and all the cues are taken away at once.

    A model may know its training rows by heart, so they only make up for too few in `id_dev`.
    """
    draw, train = generator(0, "leaning"), splits["train"]
    held_out = draw.permutation(holders["id_dev"].having)[: finder.rows_tried]
    trained_on = draw.permutation(holders["train"].having)[: max(0, LEAST_ROWS - len(held_out))]
    rows = pa.concat_tables([splits["id_dev"].take(held_out), train.take(trained_on)])
    others = train.take(draw.choice(holders["train"].lacking(len(train)), len(rows)))

    changed = rows = rows.select(finder.inputs)
    for cue in cues:
        if (changed := finder.without(cue, changed, others)) is None:
            break
    return rows, changed


def in_parts(model: SavedModel, rows: pa.Table) -> Iterator[object]:
    """The rows as the model's inputs, a few at a time."""
    step = ROWS_AT_ONCE[model.own_task.recipe.kind]
    for start in range(0, len(rows), step):
        yield model.own_task.inputs(rows.slice(start, step))


def _probabilities(model: SavedModel, rows: pa.Table, label: int) -> np.ndarray:
    """2×N: the strong model's and the weak model's."""
    parts = []
    for inputs in in_parts(model, rows):
        strong, weak = model.fitted.predict_both(inputs)
        parts.append([strong[:, label].numpy(), weak[:, label].numpy()])
    return np.concatenate(parts, axis=1)
