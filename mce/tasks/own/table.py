"""Rows of numbers and categories: a small network beside a linear model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import is_import_path
from mce.tasks.own.data import OwnData
from mce.tasks.own.labels import tidy
from mce.tasks.own.numbers import MISSING, read_numbers
from mce.tasks.own.protocol import OwnProtocol
from mce.tasks.own.recipe import CommonRecipe, Encode, Recipe
from mce.tasks.own.sheet import Sheet, distinct
from mce.tasks.own.task import OwnConfig, OwnModels, PreparedOwnTask, Removal, shuffles
from mce.tasks.parts import TaskParts
from mce.tasks.source import Prepared

MOST_LEVELS, MOST_DEVIATIONS, COLUMNS_SHOWN = 100, 10, 20
PRESETS = {
    "smoke": {"lr": 0.01, "hidden": 16},
    "quick": {"lr": 0.003, "max_steps": 500, "epochs": 100, "check_every": 100},
    "paper": {"lr": 0.001, "max_steps": 50_000, "epochs": 50, "check_every": 500},
}


class TableConfig(OwnConfig):
    model: str = Field("mlp", description="mlp, or package.module:function")
    hidden: int = Field(128, ge=1, description="width of the network's two hidden layers")


class Numbers(BaseModel, frozen=True):
    mean: float
    deviation: float


class Categories(BaseModel, frozen=True):
    """A category is stored as its place among the `levels`, from 1, and any other as 0."""

    levels: list[str]


class TableRecipe(Recipe):
    kind: ClassVar[str] = "table"
    columns: list[Numbers | Categories]

    @classmethod
    def learn(cls, common: CommonRecipe, sheet: Sheet, train: np.ndarray) -> Self:
        columns = {
            name: _learn_numbers(sheet, name, train) or _learn_categories(sheet, name, train)
            for name in common.inputs
        }
        if not Features(list(columns.values())).size:
            raise InputError(
                "No input column holds numbers or repeated values. Check --input and --task."
            )
        named = [name for name, column in columns.items() if isinstance(column, Categories)]
        if named:
            sheet.notes.append(f"Read as categories, not as numbers: {', '.join(named[:50])}.")
        return cls(**dict(common), columns=list(columns.values()))

    def encoder(self, sheet: Sheet) -> Encode:
        width = len(self.inputs)
        values = np.zeros((len(sheet), width), np.float32)
        for into, name, column in zip(values.T, self.inputs, self.columns, strict=True):
            if isinstance(column, Numbers):
                known = sheet.memory.get("numbers", {}).pop(name, None)
                into[:] = read_numbers(sheet, name, required=True) if known is None else known
            else:
                found, codes = distinct(sheet.columns[name], _category)
                places = {level: place for place, level in enumerate(column.levels, 1)}
                into[:] = np.array([places.get(value, 0) for value in found])[codes]

        def encode(rows: np.ndarray) -> dict[str, pa.Array]:
            return {"values": pa.FixedSizeListArray.from_arrays(values[rows].ravel(), width)}

        return encode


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

    def removals(self, inputs: Tensor) -> Iterator[Removal]:
        rows, orders = np.arange(len(inputs)), shuffles(len(inputs))
        features = Features(self.recipe.columns)
        column_of = torch.cat([features.numeric, features.numeric, features.levels[0]])
        counts = column_of.bincount(minlength=len(self.recipe.inputs))
        places = column_of.argsort(stable=True).split(counts.tolist())
        for index, name in enumerate(self.recipe.inputs):
            title = re.sub(r"^the column column_", "column ", f"the column {name}")
            if self.config.low_model is None:
                own = Features([self.recipe.columns[index]])(inputs[:, [index]])
                yield Removal(title, rows, [own[order] - own for order in orders], places[index])
            else:
                chosen = torch.arange(inputs.shape[1]) == index
                yield Removal(
                    title, rows, [inputs[order].where(chosen, inputs) for order in orders]
                )

    def sample_inputs(self, pruned: bool) -> Tensor:
        return torch.zeros(3, len(self.recipe.inputs))

    def show(self, row: Mapping[str, object]) -> str:
        lines, values = [], np.asarray(row["values"])[:COLUMNS_SHOWN]
        for name, column, value in zip(
            self.recipe.inputs, self.recipe.columns, values, strict=False
        ):
            if isinstance(column, Numbers):
                lines.append(f"{name}: {value:g}")
            else:
                lines.append(f"{name}: {column.levels[int(value) - 1] if value else '(rare)'}")
        return "\n".join(lines)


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


def _learn_numbers(sheet: Sheet, name: str, train: np.ndarray) -> Numbers | None:
    numbers = read_numbers(sheet, name)
    if numbers is None:
        return None
    sheet.memory.setdefault("numbers", {})[name] = numbers
    known = numbers[train][~np.isnan(numbers[train])]
    if not len(known):
        return None
    return Numbers(mean=float(known.mean()), deviation=float(known.std()) or 1.0)


def _learn_categories(sheet: Sheet, name: str, train: np.ndarray) -> Categories:
    values, codes = distinct(sheet.columns[name], _category)
    counts = np.bincount(codes[train], minlength=len(values))
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    kept = commonest[counts[commonest] > 1]
    if counts[kept].sum() < len(train) / 2:
        sheet.notes.append(
            f"Warning: {name!r} is read as categories, and most are too rare to use."
        )
    return Categories(levels=sorted(values[index] for index in kept))


def _category(text: str) -> str:
    plain = tidy(text).casefold()
    return "" if plain in MISSING and plain not in ("none", "na", "-") else plain


TABLE = TaskParts(OwnData(TableRecipe), TableModels(), OwnProtocol(PRESETS))
