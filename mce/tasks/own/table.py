"""Rows of numbers and categories: a small network beside a linear model."""

import shlex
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
from mce.data.expanded import Dates, Words, expansion
from mce.data.leaks import GIVES_THE_LABEL, gives_the_label
from mce.data.sheet import Sheet
from mce.errors import InputError
from mce.plugins import is_import_path
from mce.settings import optional_field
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
    hide_shortcut: bool = optional_field(
        False, description="the strong model cannot see the named inputs"
    )


class TableRecipe(Recipe):
    """`columns` has an entry for each input, or for each part of one that is `expanded`."""

    kind: ClassVar[str] = "table"
    columns: list[Numbers | Categories]
    expanded: dict[str, Words | Dates] = Field(default_factory=dict)

    @classmethod
    def learn(cls, common: CommonRecipe, data: Dataset) -> tuple[Self, Encode]:
        sheet, train = data.sheet, data.splits["train"]
        values, columns, expanded = [], [], {}
        for name in common.inputs:
            if (parts := expansion(sheet, name, train)) is not None:
                expanded[name], cells = parts, parts.values(sheet, name)
                columns += parts.columns(cells[train])
            else:
                column, cells = learn_column(sheet, name, train, data.labels)
                columns.append(column)
                if gives_the_label(cells[train], data.labels[train]):
                    sheet.notes.append(
                        f"Warning: the column {name} {GIVES_THE_LABEL}. If you will not know it "
                        f"when you predict, leave it out with --drop {shlex.quote(name)}."
                    )
            values.append(cells.astype(np.float32))
        if not Features(columns).size:
            raise InputError(
                "No input column holds numbers or repeated values. Check --input and --task."
            )
        return cls(**dict(common), columns=columns, expanded=expanded), _encoder(values)

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Name the input behind each of the `columns`, and which part of it that is, if any."""
        of = {name: parts.parts for name, parts in self.expanded.items()}
        return [(name, part) for name in self.inputs for part in of.get(name, [""])]

    @property
    def named(self) -> list[bool]:
        """Say of each of the `columns` whether it is a named shortcut."""
        columns, words = (
            {s.name for s in self.shortcuts if s.kind == kind} for kind in ("column", "word")
        )
        return [name in columns or part in words for name, part in self.parts]

    def encode_new(self, sheet: Sheet, images: str | None) -> Encode:
        columns = zip(self.parts, self.columns, strict=True)
        read = {name: column.read_new(sheet, name) for (name, part), column in columns if not part}
        sheet.notes += oddities(read)
        values = {name: parts.values(sheet, name) for name, parts in self.expanded.items()}
        return _encoder([read[n].values if n in read else values[n] for n in self.inputs])

    def trained_on(self) -> dict[str, object]:
        columns = [
            column.model_dump(exclude={"spelling", "class_names"}) for column in self.columns
        ]
        shaping = super().trained_on() | {"columns": columns}
        return {name: value for name, value in shaping.items() if value != {}}

    def inputs_by_type(self) -> dict[str, list[str]]:
        kinds = dict(zip((name for name, _ in self.parts), self.columns, strict=True))
        names: dict[str, list[str]] = {"input, as numbers": [], "input, as categories": []}
        for name, kind in (kinds | self.expanded).items():
            names.setdefault(f"input, as {type(kind).__name__.lower()}", []).append(name)
        return names


class Features(nn.Module):
    """From a number for each column to standardised numbers, marks for missing, and one-hots."""

    numeric: Tensor
    scales: Tensor
    levels: Tensor

    def __init__(self, columns: Sequence[Numbers | Categories], hidden: Sequence[int] = ()) -> None:
        super().__init__()
        numeric, scales, levels = [], [], []
        for index, column in enumerate(columns):
            if index in hidden:
                continue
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

    @property
    def hidden(self) -> list[int]:
        return np.flatnonzero(self.recipe.named).tolist() if self.config.hide_shortcut else []

    def inputs(self, rows: pa.Table) -> Tensor:
        flat = rows["values"].combine_chunks().flatten().to_numpy()
        return torch.tensor(flat).view(len(rows), -1)

    def high(self) -> nn.Module:
        features, width = Features(self.recipe.columns, self.hidden), self.config.hidden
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
        return torch.zeros(3, len(self.recipe.columns))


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
        if "hidden" not in settings:  # it is fitted in one solve
            return "a linear model or trees, which see every input column"
        name = (
            f"mlp, two hidden layers of {config.hidden}" if config.model == "mlp" else config.model
        )
        return f"{name}, which sees every input column"


def _encoder(columns: Sequence[np.ndarray]) -> Encode:
    values = np.column_stack(columns).astype(np.float32, copy=False)

    def encode(rows: np.ndarray) -> dict[str, pa.Array]:
        return {"values": pa.FixedSizeListArray.from_arrays(values[rows].ravel(), values.shape[1])}

    return encode


TABLE = TaskParts(OwnData(TableRecipe), TableModels(), OwnProtocol(PRESETS))
