"""For `mce auto`: how much plain training and the chosen model lean on each of the audit's cues."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch
from pydantic import BaseModel

from mce.cues.findings import shortlisted
from mce.cues.removal import in_parts, with_and_without
from mce.metrics.statistics import mean_of_sample
from mce.model.saved import SavedModel
from mce.store.layout import Store
from mce.store.records import read_model

FORMAT, CUES = 1, 5


class CueReliance(BaseModel):
    """The mean fall in the label's probability when the cue is taken away, for each model.

    `less` says whether the chosen model's is smaller, by a paired 95% interval over the `rows`.
    """

    cue: str
    label: str
    rows: int
    plain: float
    chosen: float
    less: bool


class Reliance(BaseModel):
    """`models` names the two that were measured."""

    format: int = FORMAT
    models: list[str]
    cues: list[CueReliance]


def stored_reliance(store: Store, study: str) -> Reliance | None:
    found = read_model(store.root / "cues", f"{study}.json", Reliance)
    return found if found is not None and found.format <= FORMAT else None


def store_reliance(store: Store, study: str, found: Reliance) -> None:
    (store.root / "cues").write(f"{study}.json", found.model_dump_json())


def measure_reliance(
    plain: SavedModel, chosen: SavedModel, group_names: Sequence[str]
) -> list[CueReliance]:
    found, names = shortlisted(plain, group_names), plain.own_task.recipe.labels
    cues = []
    for candidate in found.best[:CUES]:
        cue, label = candidate.match.cue, candidate.match.label
        removed = [cue, *candidate.echoes]
        pair = with_and_without(found.finder, removed, found.splits, candidate.holders)
        theirs = _falls(plain, pair, label)
        ours = theirs if chosen is plain else _falls(chosen, pair, label)
        relief = mean_of_sample((theirs - ours).tolist())
        cues.append(
            CueReliance(
                cue=cue.name,
                label=names[label],
                rows=len(ours),
                plain=float(theirs.mean()),
                chosen=float(ours.mean()),
                less=relief is not None and relief.seeds > 1 and relief.low > 0,
            )
        )
    return cues


def _falls(model: SavedModel, pair: tuple[pa.Table, pa.Table], label: int) -> np.ndarray:
    before, after = (
        torch.cat([model.fitted.predict(inputs) for inputs in in_parts(model, rows)])
        for rows in pair
    )
    return (before - after)[:, label].numpy()
