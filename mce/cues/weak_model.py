"""What a run's low-capacity model makes of each example."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from mce.cues.cues import CueFinder
from mce.cues.examples import Example, example
from mce.cues.search import Match
from mce.model.saved import SavedModel
from mce.tasks import get_task
from mce.tasks.own.heads import FrozenHeads
from mce.tasks.parquet import ParquetTable
from mce.training.examples import Examples, to_device

SPLIT = "id_dev"
# The weak model may share a large encoder with the strong one.
ROWS_AT_ONCE = {"table": 512, "text": 32, "image": 32}
LEAST_CHANCE = 1e-6


@dataclass(frozen=True)
class WeakModel:
    """On `SPLIT`. `explained` is the share of the labels' entropy that it removes.

    `scores` has its prediction for every row of every split.
    """

    commonest: float
    accuracy: float
    explained: float
    easiest: list[Example]
    contradicting: list[Example]
    scores: pa.Table


def weak_model(
    model: SavedModel,
    tables: Mapping[str, ParquetTable],
    take: Callable[[str, np.ndarray], pa.Table],
    finder: CueFinder,
    matches: Sequence[Match],
) -> WeakModel:
    names = model.own_task.recipe.labels
    parts = {split: _scores(model, split, table) for split, table in tables.items()}
    labels, guesses = (
        np.asarray(pc.index_in(parts[SPLIT][column], pa.array(names)))
        for column in ("label", "low_prediction")
    )
    right = parts[SPLIT]["low_probability"].to_numpy()
    shares = np.bincount(labels) / len(labels)
    entropy = float(scipy.special.entr(shares).sum())

    def gallery(order: np.ndarray) -> list[Example]:
        """In each, the best cue that points to the model's guess is marked."""
        shown = _taking_turns(order, labels)[: finder.examples_shown]
        if not len(shown):
            return []
        rows = take(SPLIT, shown)
        holders = list(finder.find([match.cue for match in matches], rows))
        found = []
        for place, (index, row) in enumerate(zip(shown, rows.to_pylist(), strict=True)):
            cues = (
                match.cue
                for match, (having, _) in zip(matches, holders, strict=True)
                if match.label == guesses[index] and place in having
            )
            remark = f"given {right[index]:.0%}"
            if guesses[index] != labels[index]:
                remark += f"; it says {names[guesses[index]]}"
            found.append(example(finder, row, next(cues, None), names[labels[index]], remark))
        return found

    order, agrees = right.argsort(kind="stable"), guesses == labels
    return WeakModel(
        commonest=float(shares.max()),
        accuracy=float(agrees.mean()),
        explained=max(0.0, 1 + float(np.log(right).mean()) / entropy) if entropy else 0.0,
        easiest=gallery(order[agrees[order]][::-1]),
        contradicting=gallery(order[~agrees[order]]),
        scores=pa.concat_tables(parts.values()).replace_schema_metadata({"mce_format": "1"}),
    )


def _taking_turns(order: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The first of each class, then the second of each, and so on."""
    turns = np.zeros(len(order), int)
    for label in np.unique(labels):
        of_label = labels[order] == label
        turns[of_label] = np.arange(of_label.sum())
    return order[turns.argsort(kind="stable")]


def _scores(model: SavedModel, split: str, table: ParquetTable) -> pa.Table:
    names, parts = pa.array(model.own_task.recipe.labels), []
    step, stored = ROWS_AT_ONCE[model.own_task.recipe.kind], _stored_features(model, split)
    for start in range(0, len(table), step):
        ids = np.arange(start, min(start + step, len(table)))
        rows, fitted = table.take(ids), model.fitted
        if stored is None:
            low = fitted.predict_low(model.own_task.inputs(rows))
        else:
            features = to_device(stored.load(ids).inputs, fitted.method.log_prior.device)
            low = fitted.low_probabilities(fitted.network.low_logits(features))
        chances = low.clamp(LEAST_CHANCE).numpy()
        columns = {
            "manifest": rows["in"],
            "row": rows["row"],
            **({"file": rows["file"]} if "file" in rows.column_names else {}),
            "split": [split] * len(rows),
            "label": names.take(rows["label"]),
            "low_prediction": names.take(chances.argmax(1)),
            "low_probability": chances[np.arange(len(rows)), rows["label"].to_numpy()],
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _stored_features(model: SavedModel, split: str) -> Examples | None:
    """For a frozen model, so that its encoder need not read every example again."""
    task, settings = get_task(model.card.spec.task), model.card.spec.settings
    features = model.data.features(task, settings)
    heads = model.data.open(task, settings) if features else None
    return features.read(split, heads) if features and isinstance(heads, FrozenHeads) else None
