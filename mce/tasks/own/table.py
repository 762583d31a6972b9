"""Rows of numbers and categories: a small network beside a linear model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import is_import_path
from mce.tasks.own.labels import tidy
from mce.tasks.own.numbers import MISSING, read_numbers
from mce.tasks.own.sheet import Sheet, distinct
from mce.tasks.own.task import Encode, OwnConfig, OwnTask, Recipe, Removal, shuffles

MOST_LEVELS, MOST_DEVIATIONS = 100, 10


class TableConfig(OwnConfig):
    model: str = Field("mlp", description="mlp, or package.module:function")
    hidden: int = Field(128, ge=1, description="width of the network's two hidden layers")


class Features(nn.Module):
    """From a number for each column to standardised numbers, marks for missing, and one-hots.

    A category comes as its place among the column's `levels`, from 1, and any other as 0.
    """

    def __init__(self, columns: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        numeric = [(i, c) for i, c in enumerate(columns) if "mean" in c]
        levels = [
            (i, n + 1) for i, c in enumerate(columns) for n in range(len(c.get("levels", ())))
        ]
        self.size = 2 * len(numeric) + len(levels)
        self.numeric: Tensor
        self.scales: Tensor
        self.levels: Tensor
        scales = torch.tensor([[c["mean"], c["deviation"]] for _, c in numeric]).view(-1, 2)
        self.register_buffer("numeric", torch.tensor([i for i, _ in numeric], dtype=torch.long))
        self.register_buffer("scales", scales.T.contiguous())
        self.register_buffer(
            "levels", torch.tensor(levels, dtype=torch.long).view(-1, 2).T.contiguous()
        )

    def forward(self, values: Tensor) -> Tensor:
        numbers = (values[:, self.numeric] - self.scales[0]) / self.scales[1]
        bounded = numbers.nan_to_num().clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return torch.cat([bounded, numbers.isnan(), values[:, self.levels[0]] == self.levels[1]], 1)


class TableTask(OwnTask):
    Config = TableConfig
    kind, small = "table", True
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"lr": 0.01, "hidden": 16},
        "quick": {"lr": 0.003, "max_steps": 500, "epochs": 100, "check_every": 100},
        "paper": {"lr": 0.001, "max_steps": 50_000, "epochs": 50, "check_every": 500},
    }

    def learn(self, sheet: Sheet, recipe: Recipe, train: np.ndarray) -> Recipe:
        columns: list[dict[str, Any]] = []
        for name in recipe["inputs"]:
            numbers = sheet.memory[f"numbers of {name}"] = read_numbers(sheet, name)
            if numbers is not None and len(known := numbers[train][~np.isnan(numbers[train])]):
                columns.append(
                    {"mean": float(known.mean()), "deviation": float(known.std()) or 1.0}
                )
                continue
            values, codes = distinct(sheet.columns[name], _category)
            counts = np.bincount(codes[train], minlength=len(values))
            common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
            columns.append({"levels": sorted(values[i] for i in common if counts[i] > 1)})
            if counts[common][counts[common] > 1].sum() < len(train) / 2:
                sheet.notes.append(
                    f"Warning: {name!r} is read as categories, and most are too rare to use."
                )
        if not Features(columns).size:
            raise InputError(
                "No input column holds numbers or repeated values. Check --input and --task."
            )
        if named := [n for n, c in zip(recipe["inputs"], columns, strict=True) if "levels" in c]:
            sheet.notes.append(f"Read as categories, not as numbers: {', '.join(named[:50])}.")
        return {"columns": columns}

    def encoder(self, sheet: Sheet, recipe: Recipe) -> Encode:
        values = np.zeros((len(sheet), len(recipe["inputs"])), np.float32)
        for into, name, column in zip(values.T, recipe["inputs"], recipe["columns"], strict=True):
            if "mean" in column:
                known = sheet.memory.pop(f"numbers of {name}", None)
                into[:] = read_numbers(sheet, name, required=True) if known is None else known
            else:
                found, codes = distinct(sheet.columns[name], _category)
                places = {level: place for place, level in enumerate(column["levels"], 1)}
                into[:] = np.array([places.get(value, 0) for value in found])[codes]
        width = values.shape[1]
        return lambda rows: {
            "values": pa.FixedSizeListArray.from_arrays(values[rows].ravel(), width)
        }

    def inputs(self, rows: pa.Table) -> Tensor:
        return torch.tensor(rows["values"].combine_chunks().flatten().to_numpy()).view(
            len(rows), -1
        )

    def check(self, settings: Mapping[str, Any]) -> None:
        if settings["model"] != "mlp" and not is_import_path(settings["model"]):
            raise InputError("For a table, model is mlp or package.module:function.")

    def high(self, config: TableConfig) -> nn.Module:
        features, width = Features(self.recipe["columns"]), config.hidden
        if (own := self.own_model(config.model, features.size)) is not None:
            return nn.Sequential(features, own)
        hidden = [nn.Linear(features.size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
        last = nn.Linear(width, len(self.recipe["labels"]))
        return nn.Sequential(features, *hidden, nn.Dropout(0.1), last)

    def low(self, config: TableConfig) -> nn.Module:
        features = Features(self.recipe["columns"])
        own = self.own_model(config.low_model, features.size)
        return nn.Sequential(features, own or nn.Linear(features.size, len(self.recipe["labels"])))

    def removals(self, inputs: Tensor) -> Iterator[Removal]:
        for index, name in enumerate(self.recipe["inputs"]):
            title = re.sub(r"^the column column_", "column ", f"the column {name}")
            chosen = torch.arange(inputs.shape[1]) == index
            versions = [inputs[order].where(chosen, inputs) for order in shuffles(len(inputs))]
            yield Removal(title, np.arange(len(inputs)), versions)

    def sample_inputs(self, pruned: bool) -> Tensor:
        return torch.zeros(3, len(self.recipe["inputs"]))

    def show(self, row: dict[str, Any]) -> str:
        cells = zip(self.recipe["inputs"], self.recipe["columns"], row["values"], strict=True)
        return "\n".join(
            f"{name}: {value:g}"
            if "mean" in c
            else f"{name}: {['(rare)', *c['levels']][int(value)]}"
            for name, c, value in list(cells)[:20]
        )


def _category(text: str) -> str:
    plain = tidy(text).casefold()
    return "" if plain in MISSING and plain not in ("none", "na", "-") else plain
