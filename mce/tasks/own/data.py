"""From a user's manifest to splits and a recipe."""

import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.tasks.files import fingerprint
from mce.tasks.own.labels import label_type, read_groups, read_labels
from mce.tasks.own.manifest import Manifest, open_manifest
from mce.tasks.own.partition import partition
from mce.tasks.own.recipe import CommonRecipe, Recipe
from mce.tasks.own.roles import Roles, find_roles, known_names
from mce.tasks.own.sheet import Sheet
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
        columns: Mapping[str, Sequence[str]] | None = None,
    ) -> Source:
        """`columns` holds what `--input`, `--label`, `--split` and `--group` name."""
        kind, columns = self.recipe_type.kind, columns or {}
        sheet = open_manifest(path, kind, known_names(columns), labelled=True)
        roles = find_roles(sheet, kind, columns)
        classes, labels = read_labels(sheet, roles.label)
        group_names, groups = read_groups(sheet, roles.groups, classes, labels)
        identity = self.recipe_type.identity(sheet, roles.inputs).dictionary_encode()
        splits = partition(sheet, roles.split, groups, identity.indices.to_numpy())
        train = splits["train"]
        unseen = ~np.isin(labels, labels[train])
        fix = "Spell it as in training, add training examples, or remove the row."
        sheet.refuse(unseen, roles.label, "A label has no training example", fix)

        common = CommonRecipe(
            labels=classes,
            inputs=roles.inputs,
            weak_steps=WEAK_STEPS[preset],
            label_type=label_type(classes, sheet.types.get(roles.label)),
        )
        recipe = self.recipe_type.learn(common, sheet, train)
        encode = recipe.encoder(sheet)
        known = {"label": labels, "row": sheet.rows}
        if roles.groups:
            known["group"] = groups

        def build(rows: np.ndarray) -> Iterator[pa.Table]:
            for start in range(0, len(rows), self.rows_at_once):
                part = rows[start : start + self.rows_at_once]
                about = {name: values[part] for name, values in known.items()}
                files = pa.array(sheet.files).take(sheet.file_of[part])
                yield pa.table({**encode(part), **about, "in": files})

        content = _content_hash([*known.values(), *splits.values()], identity)
        trained_on = recipe.model_dump(exclude={"label_type"})
        return Source(
            fingerprint(kind, RECIPE, content, trained_on, list(splits), sheet.files),
            {name: functools.partial(build, rows) for name, rows in splits.items()},
            _describe(sheet, roles, len(classes), splits),
            len(classes),
            side_tables={"checks": functools.partial(recipe.inspect, sheet, splits)},
            recipe=recipe.model_dump(exclude_none=True),
            derives=True,
            train_groups=len(np.unique(groups[train])) if roles.groups else 0,
            group_names=group_names,
            hard="ood_test" not in splits,
            notes=sheet.notes,
            labels=recipe.classes,
        )


def _content_hash(arrays: Sequence[np.ndarray], identity: pa.DictionaryArray) -> str:
    digest = hashlib.sha256()
    for array in (*arrays, identity.indices.to_numpy()):
        digest.update(array.tobytes())
    digest.update("\0".join(identity.dictionary.to_pylist()).encode())
    return digest.hexdigest()


def _describe(sheet: Sheet, roles: Roles, classes: int, splits: Mapping[str, np.ndarray]) -> str:
    inputs = ", ".join(roles.inputs) if len(roles.inputs) < 5 else f"{len(roles.inputs)} columns"
    grouped = f", grouped by {' and '.join(roles.groups)}" if roles.groups else ""
    sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in splits.items())
    return f"{sheet.name}: {roles.label} ({classes} classes) from {inputs}{grouped}; {sizes}"
