"""Linear heads on an encoder's layers: trained alone on stored features, or with the encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from mce.tasks.own.data import OwnData
from mce.tasks.own.layers import EARLIER, LAST
from mce.tasks.own.recipe import Recipe
from mce.tasks.own.task import EncoderConfig, OwnModels, PreparedOwnTask, batch_of
from mce.tasks.parts import PreparedTask, TaskParts
from mce.tasks.source import Label, Prepared
from mce.training.examples import Batch
from mce.training.seeds import seeded


class Summary(NamedTuple):
    """Of the training set's features: each layer's scale, and a plain head on the last."""

    means: dict[str, Tensor]
    deviations: dict[str, Tensor]
    head: dict[str, Tensor]


class Head(nn.Module):
    """On one layer, standardised. It starts at zero, so no random start has to be unlearned."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, layer: str, summary: Summary, classes: int) -> None:
        super().__init__()
        self.layer = layer
        self.register_buffer("mean", summary.means[layer].clone())
        self.register_buffer("deviation", summary.deviations[layer].clone())
        self.linear: nn.Module = nn.Linear(len(self.mean), classes)
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)

    def forward(self, layers: Mapping[str, Tensor]) -> Tensor:
        logits: Tensor = self.linear((layers[self.layer] - self.mean) / self.deviation)
        return logits


@dataclass(frozen=True)
class FrozenHeads(PreparedTask):
    """Its rows are stored features. `low_layer` is None for a run with no weak head."""

    recipe: Recipe
    summary: Summary
    low_layer: int | None

    @property
    def layers(self) -> list[str]:
        return [LAST] if self.low_layer is None else [LAST, EARLIER[self.low_layer]]

    def decode(self, rows: pa.Table) -> Batch:
        return batch_of({name: as_vectors(rows[name]) for name in self.layers}, rows)

    def high(self) -> Head:
        return Head(LAST, self.summary, len(self.recipe.labels))

    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module]:
        return high, Head(self.layers[-1], self.summary, len(self.recipe.labels))

    def labels(self) -> Sequence[Label]:
        return self.recipe.classes


@dataclass(frozen=True)
class FromFittedHead(PreparedTask):
    """Fine-tuning that starts from the plain head, so that its first steps spare the encoder."""

    task: PreparedOwnTask
    summary: Summary

    def decode(self, rows: pa.Table) -> Batch:
        return self.task.decode(rows)

    def high(self) -> nn.Module:
        head = Head(LAST, self.summary, len(self.task.recipe.labels))
        head.linear.load_state_dict(self.summary.head)
        with seeded(0):  # as for the features, in case some weights are random
            return nn.Sequential(self.task.encoder(), head)

    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module]:
        return self.task.pair(high)

    def labels(self) -> Sequence[Label]:
        return self.task.labels()


def on_features(
    task: TaskParts, prepared: Prepared, settings: Mapping[str, object], summary: Summary
) -> PreparedTask:
    """What a run trains if its settings need features."""
    assert isinstance(task.data, OwnData) and isinstance(task.models, OwnModels)
    config = EncoderConfig.pick(settings)
    if not config.freeze:
        return FromFittedHead(task.models.bind(prepared, settings), summary)
    recipe = task.data.recipe_type.model_validate(prepared.recipe)
    return FrozenHeads(recipe, summary, config.low_layer if "low_layer" in settings else None)


def as_column(vectors: Tensor) -> pa.Array:
    """Each row's float32 bytes. Parquet reads those many times faster than lists."""
    rows = vectors.float().cpu().contiguous().numpy()
    kind = pa.binary(rows[0].nbytes)
    return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(rows.tobytes())])


def as_vectors(column: pa.ChunkedArray) -> Tensor:
    rows = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    width = rows.type.byte_width
    values = np.frombuffer(
        rows.buffers()[1], np.float32, len(rows) * width // 4, rows.offset * width
    )
    return torch.tensor(values).view(len(rows), -1)
