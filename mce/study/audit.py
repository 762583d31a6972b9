"""What a run's low-capacity model explains, and what it uses to do so."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.study.model import SavedModel
from mce.tasks.own.task import Removal
from mce.training.examples import map_tensors, tensors_in, to_device
from mce.training.seeds import generator

SPLIT, MOST_EXAMPLES, GALLERY, ROWS_AT_ONCE = "id_dev", 1_000, 12, 512
# A clue is listed once its worth is this many standard errors, and named once it is this many nats.
LISTED, NAMED = 3.0, 0.05
# A smaller worth may be rounding error, as for a column that never changes.
LEAST_WORTH = 0.0005
LEAST_CHANCE = 1e-6


class Clue(NamedTuple):
    """`worth` is how much the mean NLL rises without it, in nats. It most `helps` one class."""

    name: str
    worth: float
    error: float
    helps: str

    @property
    def listed(self) -> bool:
        return self.worth > max(LISTED * self.error, LEAST_WORTH)

    @property
    def named(self) -> bool:
        return self.worth >= NAMED


class Example(NamedTuple):
    where: str
    content: str | bytes
    label: str
    guess: str
    probability: float


@dataclass(frozen=True)
class Findings:
    """`explained` is the share of the labels' entropy that the low-capacity model removes."""

    examples: int
    commonest: float
    accuracy: float
    explained: float
    clues: list[Clue]
    easiest: list[Example]
    contradicting: list[Example]
    scores: pa.Table


def audit(model: SavedModel) -> Findings:
    data = model.data
    tables, names = data.tables(data.require().files), model.own_task.recipe.labels
    scores = pa.concat_tables(
        _scores(model, split, table.take(np.arange(start, min(start + ROWS_AT_ONCE, len(table)))))
        for split, table in tables.items()
        for start in range(0, len(table), ROWS_AT_ONCE)
    )
    chosen = generator(0, "audit").permutation(len(tables[SPLIT]))[:MOST_EXAMPLES]
    rows = tables[SPLIT].take(np.sort(chosen))
    inputs, labels, *_ = model.task.decode(rows)
    probabilities = _low(model, inputs)
    right = _of_label(probabilities, labels)
    shares = labels.bincount().double() / len(labels)
    entropy = float(torch.special.entr(shares).sum())
    clues = [_clue(model, *found, labels, right) for found in _without_each_clue(model, inputs)]

    def gallery(order: Tensor) -> list[Example]:
        """The classes take turns."""
        turn = torch.nn.functional.one_hot(labels[order], len(names)).cumsum(0)
        shown = order[_of_label(turn, labels[order]).argsort(stable=True)][:GALLERY]
        return [
            Example(
                row.get("file") or f"{row['in']} row {row['row']}",
                model.own_task.show(row),
                names[row["label"]],
                names[int(probabilities[index].argmax())],
                float(right[index]),
            )
            for index, row in zip(shown, rows.take(shown.numpy()).to_pylist(), strict=True)
        ]

    order, agrees = right.argsort(stable=True), probabilities.argmax(1) == labels
    return Findings(
        examples=len(labels),
        commonest=float(shares.max()),
        accuracy=float(agrees.double().mean()),
        explained=max(0.0, 1 + float(right.log().mean()) / entropy) if entropy else 0.0,
        clues=sorted((clue for clue in clues if clue.listed), key=lambda clue: -clue.worth),
        easiest=gallery(order[agrees[order]].flip(0)),
        contradicting=gallery(order[~agrees[order]]),
        scores=scores.replace_schema_metadata({"mce_format": "1"}),
    )


def _parts(inputs: object) -> Iterator[object]:
    for start in range(0, len(tensors_in(inputs)[0]), ROWS_AT_ONCE):
        yield map_tensors(itemgetter(slice(start, start + ROWS_AT_ONCE)), inputs)


def _low(model: SavedModel, inputs: object) -> Tensor:
    probabilities = torch.cat([model.fitted.predict_low(part) for part in _parts(inputs)])
    return probabilities.clamp(LEAST_CHANCE)


def _of_label(values: Tensor, labels: Tensor) -> Tensor:
    return values.gather(1, labels[:, None])[:, 0]


def _without_each_clue(model: SavedModel, inputs: object) -> Iterator[tuple[Removal, Tensor]]:
    """The mean probabilities over a removal's versions.

    A linear model is run once, and then only the clue's own term in its logits is worked out again.
    """
    logits = None
    for removal in model.own_task.removals(inputs):
        if removal.features is None:
            yield removal, torch.stack([_low(model, version) for version in removal.inputs]).mean(0)
            continue
        if logits is None:
            weight, logits = _linear_model(model, inputs)
        changes = torch.stack(tensors_in(list(removal.inputs))).to(weight)
        changed = logits[removal.rows] + changes @ weight[:, removal.features].T
        probabilities = model.fitted.low_probabilities(changed.flatten(0, 1)).clamp(LEAST_CHANCE)
        yield removal, probabilities.view(changed.shape).mean(0)


@torch.no_grad()
def _linear_model(model: SavedModel, inputs: object) -> tuple[Tensor, Tensor]:
    """The low-capacity model's weight, C×F, and its logits."""
    network = model.fitted.network
    assert network.low is not None
    (layer,) = (module for module in network.low.modules() if isinstance(module, nn.Linear))
    logits = [network.low_logits(to_device(part, layer.weight.device)) for part in _parts(inputs)]
    return layer.weight.detach(), torch.cat(logits)


def _clue(
    model: SavedModel, removal: Removal, without: Tensor, labels: Tensor, right: Tensor
) -> Clue:
    rises = torch.zeros_like(right)
    rises[removal.rows] = (right[removal.rows] / _of_label(without, labels[removal.rows])).log()
    helps = model.own_task.recipe.labels[int(labels.bincount(rises).argmax())]
    return Clue(removal.name, float(rises.mean()), float(rises.std() / len(rises) ** 0.5), helps)


def _scores(model: SavedModel, split: str, rows: pa.Table) -> pa.Table:
    names = pa.array(model.own_task.recipe.labels)
    inputs, labels, *_ = model.task.decode(rows)
    probabilities = _low(model, inputs)
    return pa.table(
        {
            "manifest": rows["in"],
            "row": rows["row"],
            **({"file": rows["file"]} if "file" in rows.column_names else {}),
            "split": [split] * len(rows),
            "label": names.take(rows["label"]),
            "low_prediction": names.take(probabilities.argmax(1).numpy()),
            "low_probability": _of_label(probabilities, labels).numpy(),
        }
    )
