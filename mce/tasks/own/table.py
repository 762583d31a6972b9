"""Rows of numbers and categories: a small network beside a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.data.columns import MOST_DEVIATIONS, Categories, Numbers, learn_column, oddities
from mce.data.dataset import Dataset
from mce.data.sheet import Sheet
from mce.errors import InputError
from mce.plugins import is_import_path
from mce.tasks.own.data import OwnData
from mce.tasks.own.protocol import OwnProtocol
from mce.tasks.own.recipe import CommonRecipe, Encode, Recipe
from mce.tasks.own.task import OwnConfig, OwnModels, PreparedOwnTask
from mce.tasks.parts import TaskParts
from mce.tasks.source import Prepared, Source

PRESETS = {
    "smoke": {"lr": 0.01, "hidden": 16},
    "quick": {"lr": 0.003, "max_steps": 500, "epochs": 100, "check_every": 100},
    "paper": {"lr": 0.001, "max_steps": 50_000, "epochs": 50, "check_every": 500},
}


class TableConfig(OwnConfig):
    model: str = Field("mlp", description="mlp, or package.module:function")
    hidden: int = Field(128, ge=1, description="width of the network's two hidden layers")


class TableRecipe(Recipe):
    kind: ClassVar[str] = "table"
    columns: list[Numbers | Categories]

    @classmethod
    def learn(cls, common: CommonRecipe, data: Dataset) -> tuple[Self, Encode]:
        values, columns = np.zeros((len(data.sheet), len(common.inputs)), np.float32), []
        for into, name in zip(values.T, common.inputs, strict=True):
            column, into[:] = learn_column(data.sheet, name, data.splits["train"], data.labels)
            columns.append(column)
        if not Features(columns).size:
            raise InputError(
                "No input column holds numbers or repeated values. Check --input and --task."
            )
        return cls(**dict(common), columns=columns), _encoder(values)

    def encode_new(self, sheet: Sheet, images: str | None) -> Encode:
        columns = zip(self.inputs, self.columns, strict=True)
        read = {name: column.read_new(sheet, name) for name, column in columns}
        sheet.notes += oddities(read)
        return _encoder(np.stack([column.values for column in read.values()], 1).astype(np.float32))

    def trained_on(self) -> dict[str, object]:
        columns = [
            column.model_dump(exclude={"spelling", "class_names"}) for column in self.columns
        ]
        return super().trained_on() | {"columns": columns}

    def inputs_by_type(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {"input, as numbers": [], "input, as categories": []}
        for name, column in zip(self.inputs, self.columns, strict=True):
            names[f"input, as {type(column).__name__.lower()}"].append(name)
        return names


class Features(nn.Module):
    """From a number for each column to standardised numbers, marks for missing, and one-hots."""

    numeric: Tensor
    scales: Tensor
    levels: Tensor

    def __init__(self, columns: Sequence[Numbers | Categories]) -> None:
        super().__init__()
        numeric, scales, levels = [], [], []
        for index, column in enumerate(columns):
            if isinstance(column, Numbers):
                numeric.append(index)
                scales.append((column.mean, column.deviation))
            else:
                levels += [(index, place) for place in range(1, len(column.levels) + 1)]
        self.size = 2 * len(numeric) + len(levels)
        pairs = torch.tensor(levels, dtype=torch.long).view(-1, 2)
        self.register_buffer("numeric", torch.tensor(numeric, dtype=torch.long))
        self.register_buffer("scales", torch.tensor(scales).view(-1, 2).T.contiguous())
        self.register_buffer("levels", pairs.T.contiguous())

    def forward(self, values: Tensor) -> Tensor:
        numbers = (values[:, self.numeric] - self.scales[0]) / self.scales[1]
        bounded = numbers.nan_to_num().clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return torch.cat([bounded, numbers.isnan(), values[:, self.levels[0]] == self.levels[1]], 1)


@dataclass(frozen=True)
class PreparedTable(PreparedOwnTask[Tensor]):
    recipe: TableRecipe
    config: TableConfig

    def inputs(self, rows: pa.Table) -> Tensor:
        flat = rows["values"].combine_chunks().flatten().to_numpy()
        return torch.tensor(flat).view(len(rows), -1)

    def high(self) -> nn.Module:
        features, width = Features(self.recipe.columns), self.config.hidden
        if is_import_path(self.config.model):
            return nn.Sequential(features, self._users_model(self.config.model, features.size))
        hidden = [nn.Linear(features.size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
        last = nn.Linear(width, len(self.recipe.labels))
        return nn.Sequential(features, *hidden, nn.Dropout(0.1), last)

    def low(self) -> nn.Module:
        features = Features(self.recipe.columns)
        if self.config.low_model is not None:
            return nn.Sequential(features, self._users_model(self.config.low_model, features.size))
        return nn.Sequential(features, nn.Linear(features.size, len(self.recipe.labels)))

    def sample_inputs(self, with_low: bool) -> Tensor:
        return torch.zeros(3, len(self.recipe.inputs))


class TableModels(OwnModels):
    Config = TableConfig

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedTable:
        return PreparedTable(
            TableRecipe.model_validate(prepared.recipe), TableConfig.pick(settings)
        )

    def check(self, settings: Mapping[str, object]) -> list[str]:
        model = TableConfig.pick(settings).model
        if model != "mlp" and not is_import_path(model):
            raise InputError("For a table, model is mlp or package.module:function.")
        return []

    def describe(self, settings: Mapping[str, object], source: Source) -> str:
        config = TableConfig.pick(settings)
        name = (
            f"mlp, two hidden layers of {config.hidden}" if config.model == "mlp" else config.model
        )
        return f"{name}, which sees every input column"


def _encoder(values: np.ndarray) -> Encode:
    def encode(rows: np.ndarray) -> dict[str, pa.Array]:
        return {"values": pa.FixedSizeListArray.from_arrays(values[rows].ravel(), values.shape[1])}

    return encode


TABLE = TaskParts(OwnData(TableRecipe), TableModels(), OwnProtocol(PRESETS))
