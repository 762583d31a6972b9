"""Turns a user's data into a task's tables and recipe."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.data.dataset import Dataset, read_dataset
from mce.data.files import fingerprint
from mce.data.labels import label_type
from mce.data.manifest import Manifest
from mce.data.options import DataOptions
from mce.data.predictions import read_predictions
from mce.tasks.own.recipe import CommonRecipe, Recipe
from mce.tasks.parts import TaskData
from mce.tasks.source import Source

# Raise this when the same manifest would give other examples, or other Hard splits.
RECIPE = 1
WEAK_STEPS = {"smoke": 20, "quick": 200, "paper": 1000}


@dataclass(frozen=True)
class OwnData(TaskData):
    recipe_type: type[Recipe]
    small: bool = True
    rows_at_once: int = 50_000

    def source(
        self,
        preset: str,
        path: "Manifest | None",
        options: DataOptions | None = None,
        cut_test: bool = False,
    ) -> Source:
        """Reads and checks the data. `options` and `cut_test` are as for `read_dataset`."""
        kind = self.recipe_type.kind
        data = read_dataset(path, kind, options or {}, cut_test)
        sheet, roles, splits = data.sheet, data.roles, data.splits
        common = CommonRecipe(
            labels=data.classes,
            inputs=roles.inputs,
            weak_steps=WEAK_STEPS[preset],
            label_type=label_type(data.classes, sheet.types.get(roles.label)),
            overlapping=len(roles.overlapping) or None,
            shortcuts=list(data.shortcuts),
        )
        recipe, encode = self.recipe_type.learn(common, data)
        known = {"label": data.labels, "row": sheet.rows}
        if roles.groups:
            known["group"] = data.groups.codes
        if data.subjects is not None:
            known["subject"] = data.subjects
        if data.members is not None:
            known |= {f"member{k}": column for k, column in enumerate(data.members.T)}
        cues = enumerate(data.shortcuts.values())
        known |= {f"cue{k}": codes for k, codes in cues if codes is not None}
        shortcuts = [str(shortcut) for shortcut in data.shortcuts]
        if options and "predictions" in options:
            known["predicted"] = read_predictions(sheet, options, data.classes)
        # The audit reads these. They follow from the files, so the fingerprint needs neither.
        facts = data.pictures.facts if data.pictures else ()
        shapes = {
            name: np.array([getattr(f, name) for f in facts])
            for name in ("side", "aspect")
            if facts
        }

        def build(rows: np.ndarray) -> Iterator[pa.Table]:
            for start in range(0, len(rows), self.rows_at_once):
                part = rows[start : start + self.rows_at_once]
                about = {name: values[part] for name, values in (known | shapes).items()}
                files = pa.array(sheet.files).take(sheet.part_of[part])
                yield pa.table({**encode(part), **about, "in": files})

        # The splits' rows, end to end, show each boundary at which the row numbers fall back.
        hidden = [a[-1:] for a, b in itertools.pairwise(splits.values()) if a[-1] < b[0]]
        content = _content_hash([*known.values(), *splits.values(), *hidden], data.identity)
        trained_groups = np.unique(data.groups.codes[splits["train"]])
        return Source(
            fingerprint(
                kind, RECIPE, content, recipe.trained_on(), list(splits), sheet.files, *shortcuts
            ),
            {name: functools.partial(build, rows) for name, rows in splits.items()},
            _describe(data),
            len(data.classes),
            recipe=recipe.model_dump(exclude_none=True),
            derives=True,
            train_groups=len(trained_groups) if data.groups.known_in_training else 0,
            group_names=data.group_names(),
            hard="ood_test" not in splits,
            notes=list(dict.fromkeys(sheet.notes)),
            labels=recipe.classes,
            overview=data.overview(recipe.inputs_by_type()),
            shortcuts=shortcuts,
            input_sizes=recipe.input_sizes(data),
            texts=recipe.sample_texts(data),
        )


def _content_hash(arrays: Sequence[np.ndarray], identity: pa.DictionaryArray) -> str:
    digest = hashlib.sha256()
    for array in (*arrays, identity.indices.to_numpy()):
        digest.update(array.tobytes())
    digest.update("\0".join(identity.dictionary.to_pylist()).encode())
    return digest.hexdigest()


def _describe(data: Dataset) -> str:
    roles = data.roles
    inputs = ", ".join(roles.inputs) if len(roles.inputs) < 5 else f"{len(roles.inputs)} columns"
    grouped = f", grouped by {' and '.join(roles.groups)}" if roles.groups else ""
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in data.splits.items())
    task = f"{roles.label} ({len(data.classes)} classes) from {inputs}{grouped}"
    return f"{data.sheet.name}: {task}; {sizes}"
