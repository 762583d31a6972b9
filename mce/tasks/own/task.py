"""What the tasks for users' own data share: from a manifest to splits, a weak model and metrics."""

import copy
import functools
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from torch import nn

from mce.methods import get_method
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics, group_accuracies
from mce.plugins import build_model, functions_hash, is_import_path
from mce.settings import Settings
from mce.tasks import encoders
from mce.tasks.base import BiasModel, Builder, Fit, Prepared, Source, Task
from mce.tasks.files import fingerprint
from mce.tasks.own.hard import hard_splits
from mce.tasks.own.labels import read_groups, read_labels
from mce.tasks.own.manifest import open_manifest
from mce.tasks.own.partition import partition
from mce.tasks.own.roles import find_roles, input_columns, known_names
from mce.tasks.own.sheet import Sheet
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples
from mce.training.examples import Batch
from mce.training.seeds import generator

# Raise this when the same manifest would give other examples, or other Hard splits.
RECIPE = 1
ADAM = {"optimizer": "adamw", "weight_decay": 0.01, "schedule": "linear", "patience": None}
SMOKE = {"batch_size": 64, "max_steps": 8, "check_every": 8}
WEAK_STEPS = {"smoke": 20, "quick": 200, "paper": 1000}
Recipe = dict[str, Any]
Encode = Callable[[np.ndarray], dict[str, Any]]


class OwnConfig(Settings):
    low_model: str | None = Field(None, description="package.module:function, if not the default")


class Removal(NamedTuple):
    """A clue, the rows of a batch that hold it, and one or more versions of them without it."""

    name: str
    rows: np.ndarray
    inputs: Iterable[Any]


class OwnTask(Task):
    kind: ClassVar[str]
    presets: ClassVar[dict[str, dict[str, Any]]]
    rows_at_once: ClassVar[int] = 50_000
    flags: Mapping[str, Sequence[str]] = {}
    # Set by `open`. A saved model's recipe has `saved`, the folder of what `files` gave.
    recipe: Mapping[str, Any]
    config: Any

    @abstractmethod
    def learn(self, sheet: Sheet, recipe: Recipe, train: np.ndarray) -> Recipe:
        """The preprocessing that the training rows define."""

    @abstractmethod
    def encoder(self, sheet: Sheet, recipe: Recipe) -> Encode:
        """Check the inputs, and return a function from row numbers to their stored columns."""

    @abstractmethod
    def inputs(self, rows: pa.Table) -> Any: ...

    @abstractmethod
    def removals(self, inputs: Any) -> Iterator[Removal]:
        """For an audit: each thing that the low-capacity model might be using."""

    @abstractmethod
    def show(self, row: dict[str, Any]) -> str | bytes:
        """An example as text, or as a picture's file."""

    @abstractmethod
    def sample_inputs(self, pruned: bool) -> Any:
        """A batch to trace the model with."""

    def identity(self, sheet: Sheet, inputs: Sequence[str]) -> pa.Array:
        """A value that is the same for rows with the same input."""
        columns = [sheet.columns[name] for name in inputs]
        return pc.binary_join_element_wise(*columns, pa.scalar("\x1f", pa.large_string()))

    def inspect(self, sheet: Sheet, recipe: Recipe, splits: dict[str, np.ndarray]) -> list[str]:
        """Checks that are too slow for every command, made once. Returns notes."""
        return []

    def files(self) -> dict[str, bytes]:
        """What a saved model needs besides its weights and recipe."""
        return {}

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> Self:
        task = copy.copy(self)
        task.flags = columns
        return task

    def source(self, preset: str, path: str | None) -> Source:
        sheet = open_manifest(path, self.kind, known_names(self.flags), labelled=True)
        roles = find_roles(sheet, self.kind, self.flags)
        classes, labels = read_labels(sheet, roles.label)
        names, groups = read_groups(sheet, roles.groups, classes, labels)
        identity = self.identity(sheet, roles.inputs).dictionary_encode()
        splits = partition(sheet, roles.split, groups, identity.indices.to_numpy())
        unseen = ~np.isin(labels, labels[splits["train"]])
        fix = "Spell it as in training, add training examples, or remove the row."
        sheet.refuse(unseen, roles.label, "A label has no training example", fix)
        recipe: Recipe = {
            "labels": classes,
            "inputs": roles.inputs,
            "weak_steps": WEAK_STEPS[preset],
        }
        recipe |= self.learn(sheet, recipe, splits["train"])
        encode = self.encoder(sheet, recipe)
        known = {"label": labels, "row": sheet.rows} | ({"group": groups} if roles.groups else {})

        def build(rows: np.ndarray) -> Iterator[pa.Table]:
            for start in range(0, len(rows), self.rows_at_once):
                part = rows[start : start + self.rows_at_once]
                files = pa.array(sheet.files).take(sheet.file_of[part])
                yield pa.table(
                    encode(part) | {n: v[part] for n, v in known.items()} | {"in": files}
                )

        checks: Builder = functools.partial(self.inspect, sheet, recipe, splits)
        content = [*known.values(), *splits.values(), identity.indices.to_numpy()]
        digest = hashlib.sha256(b"".join(array.tobytes() for array in content))
        digest.update("\0".join(identity.dictionary.to_pylist()).encode())
        sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in splits.items())
        inputs = (
            ", ".join(roles.inputs) if len(roles.inputs) < 5 else f"{len(roles.inputs)} columns"
        )
        grouped = f", grouped by {' and '.join(roles.groups)}" * bool(roles.groups)
        return Source(
            fingerprint(self.kind, RECIPE, digest.hexdigest(), recipe, list(splits), sheet.files),
            {name: functools.partial(build, rows) for name, rows in splits.items()},
            f"{sheet.name}: {roles.label} ({len(classes)} classes) from {inputs}{grouped}; {sizes}",
            len(classes),
            side_tables={"checks": checks},
            recipe=recipe,
            derives=True,
            train_groups=len(np.unique(groups[splits["train"]])) * bool(roles.groups),
            group_names=names,
            hard="ood_test" not in splits,
            notes=sheet.notes,
        )

    def open(self, prepared: Prepared, config: Any) -> Self:
        opened = type(self)()
        opened.recipe, opened.config = prepared.recipe, config
        return opened

    def encode_new(self, sheet: Sheet, given: Sequence[str]) -> Encode:
        """For a manifest with no labels. Its inputs go by their names in training, or `given`."""
        wanted, recipe = self.recipe["inputs"], dict(self.recipe)
        found = input_columns(sheet, self.kind, wanted, given)
        sheet.columns |= {
            name: sheet.columns[ours] for name, ours in zip(wanted, found, strict=True)
        }
        encode = self.encoder(sheet, recipe)
        self.inspect(sheet, recipe, {"new": np.arange(len(sheet))})
        return encode

    def decode(self, rows: pa.Table) -> Batch:
        labels, groups = (
            torch.tensor(rows[name].to_numpy()) if name in rows.column_names else None
            for name in ("label", "group")
        )
        return Batch(self.inputs(rows), labels, groups)

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, Any], fit: Fit
    ) -> BiasModel:
        """The default low-capacity model, trained alone."""
        task = self.open(Prepared({}, recipe), self.Config.pick(self.presets["smoke"]))
        examples = {
            name: TableExamples(table.read(), task.decode)
            if self.small
            else ParquetExamples(table.folder, table.sizes, task.decode)
            for name, table in splits.items()
        }
        steps, size = recipe["weak_steps"], max(256, len(recipe["labels"]))
        settings = {"method": "none", "lr": 0.02, "max_steps": steps, "check_every": steps}
        weak: Any = functools.partial(task.low, task.config)
        return hard_splits(fit(weak, examples, ADAM | settings | {"batch_size": size}), examples)

    def own_model(self, name: str | None, inputs: int) -> nn.Module | None:
        """What the user's function builds, if `name` is an import path."""
        if name is None or not is_import_path(name):
            return None
        return build_model(name, inputs, len(self.recipe["labels"]))

    def weights_hash(self, settings: Mapping[str, Any]) -> str:
        model, low = settings["model"], settings.get("low_model")
        paths = [model] * is_import_path(model) + ([low] if low else [])
        return functions_hash(*paths) + encoders.folder_hash(model)

    def defaults(self, preset: str, method: str) -> dict[str, Any]:
        settings = ADAM | {"warmup": 0.05} | (SMOKE if preset == "smoke" else {})
        return (
            settings | ({} if get_method(method).twin else {"low_lr": 0.01}) | self.presets[preset]
        )

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """Without a group column, the groups are the classes."""
        groups = predictions.labels if predictions.groups is None else predictions.groups
        found = group_accuracies(predictions, groups)
        each = {f"group_{number}_accuracy": value for number, value in found.items()}
        return (
            classification_metrics(predictions)
            | each
            | {"worst_group_accuracy": min(found.values())}
        )


def shuffles(count: int) -> list[np.ndarray]:
    """A clue is removed by putting other examples' in its place, several times over."""
    return [generator(0, "removal", turn).permutation(count) for turn in range(8)]
