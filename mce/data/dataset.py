"""A user's labelled data, read whole: its rows, their roles, classes, groups and splits."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.data import leaks
from mce.data.drawing import draw_splits
from mce.data.groups import (
    Groups,
    overlapping_names,
    overlapping_sizes,
    read_groups,
    read_members,
)
from mce.data.identifiers import MOST_CODES, first_with, linked, stays_small, subject_codes
from mce.data.joining import join_files, join_published_splits
from mce.data.labels import in_natural_order, read_labels
from mce.data.locating import file_at
from mce.data.manifest import Manifest, open_manifest
from mce.data.options import FLAGS, OF_AN_AUDIT, DataOptions, single, split_seed
from mce.data.overview import Overview
from mce.data.pictures import Pictures
from mce.data.relabelling import relabel
from mce.data.roles import FIELD, Roles, find_roles, holdouts
from mce.data.sheet import IMAGES, NUMBER, Sheet, distinct, plain_name, some, tidy
from mce.data.shortcuts import Shortcut, read_shortcuts
from mce.data.splits import DEV_SPLITS, SPLIT_WORDS, Splits, given_splits
from mce.errors import InputError, unknown

FEW_IN_A_GROUP, FILES_KEPT = 5, 20


@dataclass(frozen=True)
class Dataset:
    """Rows with the same input share an `identity`, and those of one subject share `subjects`.

    `members` is N×K, if groups overlap.
    """

    sheet: Sheet
    roles: Roles
    classes: list[str]
    labels: np.ndarray
    groups: Groups
    members: np.ndarray | None
    identity: pa.DictionaryArray
    subjects: np.ndarray | None
    splits: Splits
    pictures: Pictures | None
    shortcuts: dict[Shortcut, np.ndarray | None]

    def group_names(self) -> list[str]:
        """Of the groups that are reported."""
        if self.members is None:
            return self.groups.names
        return overlapping_names(self.classes, self.roles.overlapping)

    def group_sizes(self, split: str) -> np.ndarray:
        rows = self.splits[split]
        if self.members is None:
            return np.bincount(self.groups.codes[rows], minlength=len(self.groups.names))
        return overlapping_sizes(self.labels[rows], self.members[rows], len(self.classes))

    def overview(self, inputs: dict[str, list[str]]) -> Overview:
        """`inputs` has the input columns, under what each kind of them is called."""
        roles = self.roles
        columns = inputs | {
            "label": [roles.label],
            "split": [roles.split] if roles.split else [],
            "group": roles.groups,
            "overlapping groups": roles.overlapping,
            "held out by": roles.held_out,
            "kept together": roles.together,
            "shortcut": [named.name for named in self.shortcuts],
        }
        used = {name for names in columns.values() for name in names}
        used |= {plain_name(field) for field in FIELD.findall(roles.inputs[0])}
        used |= {re.sub(r"≥.*|\[\d+\]$", "", name) for name in used}
        columns["identifier, not used"] = [name for name in roles.identifiers if name not in used]
        used |= set(roles.identifiers)
        columns["not used"] = [name for name in self.sheet.columns if name not in used]

        meanings = dict(enumerate(self.sheet.class_names.get(roles.label, ())))
        classes = [
            f"{name} ({meanings[int(name)]})"
            if name.isdecimal() and int(name) in meanings
            else name
            for name in self.classes
        ]
        by_class = [
            np.bincount(self.labels[r], minlength=len(classes)) for r in self.splits.values()
        ]
        by_group = np.transpose([self.group_sizes(split) for split in self.splits]).tolist()
        has_groups = roles.groups or roles.overlapping
        return Overview(
            splits=list(self.splits),
            classes=dict(zip(classes, np.transpose(by_class).tolist(), strict=True)),
            groups=dict(zip(self.group_names(), by_group, strict=True)) if has_groups else {},
            columns={role: names for role, names in columns.items() if names},
            unread=_summarised(self.sheet.unread),
        )


def read_dataset(
    data: "Manifest | None", kind: str, options: DataOptions, cut_test: bool = False
) -> Dataset:
    """Only with `cut_test` does an out-of-domain test set give up rows for a dev split."""
    sheet, roles = _labelled_rows(data, kind, options)
    classes, labels = read_labels(sheet, roles.label, mapped="label-map" in options)
    if kind == "text":
        _require_text(sheet, roles)
    pictures = None
    if kind == "image":
        pictures = Pictures(sheet, roles.inputs[0], roles.split, single(options, "images"))
        if roles.split is None and "split" not in options:
            _split_by_folder(sheet, roles, pictures)
        _note_images_without_a_row(sheet, pictures)

    given = given_splits(sheet, roles.split, holdouts(sheet, options), options)
    groups = read_groups(sheet, roles.groups, classes, labels, given)
    members = read_members(sheet, roles.overlapping) if roles.overlapping else None
    identity = _identity(sheet, roles, pictures)
    examples = first_with(pictures.contents()) if pictures else identity.indices.to_numpy()
    if _repeats_are_natural(sheet, roles, kind, examples, labels):
        sheet.notes.append("The inputs take few values, so the same ones occur in several splits.")
        examples = np.arange(len(sheet))
    subjects, units = None, examples
    if roles.together:
        subjects = units = linked([subject_codes(sheet, column)[1] for column in roles.together])
        if stays_small([subjects, examples]):  # a text such as "ok" would join most subjects
            units = linked([subjects, examples])
    splits = draw_splits(given, labels, groups.codes, units, cut_test, split_seed(options))
    fix = "Spell it as in training, add training examples, or leave it out with --label-map LABEL=."
    unseen = ~np.isin(labels, labels[splits["train"]])
    sheet.refuse(unseen, roles.label, "A label has no training example", fix)

    named = read_shortcuts(sheet, kind, roles, options, splits["train"])
    dataset = Dataset(
        sheet, roles, classes, labels, groups, members, identity, subjects, splits, pictures, named
    )
    drawn = [name for name in splits if name not in given]
    if drawn:
        sheet.notes.append(f"Drawn by a fixed seed, stratified: {', '.join(drawn)}.")
    sheet.notes += leaks.repeated_examples(
        sheet, splits, pictures.contents() if pictures else examples
    )
    sheet.notes += leaks.repeated_subjects(sheet, splits, roles.together)
    sheet.notes += _notes_on_groups(dataset)
    return dataset


def column_values(data: Manifest, kind: str, options: DataOptions, column: str) -> list[str]:
    """Lists a column's values in the labelled rows, each as `--holdout COLUMN=VALUE` takes it."""
    options = {**options, "holdout": [*options.get("holdout", ()), f"{column}="]}
    sheet, _ = _labelled_rows(data, kind, options)
    values, _ = distinct(sheet.columns[holdouts(sheet, options)[-1].column], tidy)
    return in_natural_order({value.casefold(): value for value in reversed(values)}.values())


def _labelled_rows(data: "Manifest | None", kind: str, options: DataOptions) -> tuple[Sheet, Roles]:
    for flag in options.keys() - {*FLAGS, *OF_AN_AUDIT}:
        raise unknown("flag for data:", flag, FLAGS)
    if "images" in options and kind != "image":
        raise InputError("--images is for --task image.")
    sheet = open_manifest(data, kind, options)
    join_files(sheet, options)
    join_published_splits(sheet, kind, options)
    roles = find_roles(sheet, kind, options)
    sheet = relabel(sheet, roles, options)
    used = [roles.label, *roles.inputs, *roles.groups, *roles.overlapping, *roles.together]
    sheet.refuse_errors(used)
    return sheet, roles


def _repeats_are_natural(
    sheet: Sheet, roles: Roles, kind: str, examples: np.ndarray, labels: np.ndarray
) -> bool:
    """Says whether rows repeat because the inputs take few values, and not because of copying.

    Copied rows of a table agree in their label, and have a column that tells most of them apart.
    """
    count = len(np.unique(examples))
    if 2 * count >= len(sheet) or (kind != "table" and count > MOST_CODES):
        return False
    if count <= MOST_CODES or len(roles.inputs) == 1:
        return True
    most_values = max(len(sheet.columns[name].unique()) for name in roles.inputs)
    return bool(2 * most_values <= count or np.mean(labels == labels[first_with(examples)]) < 0.99)


def _require_text(sheet: Sheet, roles: Roles) -> None:
    for name in roles.inputs:
        cells = [cell for cell in sheet.start(name) if cell]
        numbers = all(map(NUMBER.fullmatch, cells))
        files = all(cell.lower().endswith((*IMAGES, ".txt", ".wav")) for cell in cells)
        if name in sheet.embedded or numbers or files:
            problem = f"the input {name!r} is no text: it holds {some(cells, 3) or 'nothing'}."
            if "input" in roles.guessed or name in sheet.embedded:
                raise InputError(f"In {sheet.name}, {problem} Give --input, or another --task.")
            sheet.notes.append(f"Warning: {problem}")


def _split_by_folder(sheet: Sheet, roles: Roles, pictures: Pictures) -> None:
    """Images that lie in train/ and test/ are those splits, though no column says so."""
    tops = [
        place[1].removeprefix("./").partition("/")[0] if place else "" for place in pictures.places
    ]
    splits = {SPLIT_WORDS.get(plain_name(top)) for top in set(tops)}
    if len(splits) > 1 and "train" in splits and None not in splits:
        roles.split = "(the image's folder)"
        sheet.add(roles.split, pa.array(tops, pa.large_string()))


def _note_images_without_a_row(sheet: Sheet, pictures: Pictures) -> None:
    read = {str(file_at(*place)) for place in pictures.places if place} if sheet.unread else set()
    sheet.unread = [name for name in sheet.unread if str(sheet.main.root / name) not in read]
    images = [name for name in sheet.unread if name.lower().endswith(IMAGES)]
    if images:
        sheet.notes.append(
            f"Images with no row have no label, and are left out ({len(images):,}): "
            f"{some(images, 3)}. `mce predict` can label them."
        )


def _summarised(files: list[str]) -> list[str]:
    """The files at the top by name, and those in folders by number."""
    if len(files) <= FILES_KEPT // 2:
        return files
    named = [name for name in files if "/" not in name]
    counts = Counter(name.partition("/")[0] for name in files if "/" in name)
    named += [f"{count:,} in {folder}/" for folder, count in counts.items()]
    more = len(named) - FILES_KEPT
    return [*named[:FILES_KEPT], f"{more:,} more"] if more > 0 else named


def _identity(sheet: Sheet, roles: Roles, pictures: Pictures | None) -> pa.DictionaryArray:
    if pictures is not None:
        return pa.array(pictures.identity(), pa.large_string()).dictionary_encode()
    columns = [sheet.columns[name] for name in roles.inputs]
    joined = pc.binary_join_element_wise(*columns, pa.scalar("\x1f", pa.large_string()))
    return joined.dictionary_encode()


def _notes_on_groups(dataset: Dataset) -> list[str]:
    roles, notes = dataset.roles, []
    also_inputs = [name for name in (*roles.groups, *roles.overlapping) if name in roles.inputs]
    if also_inputs:
        notes.append(
            f"{some(also_inputs, 10)}: a group column that is also an input, so the model sees it. "
            f"--drop {also_inputs[0]} takes it out of the inputs."
        )
    if roles.groups and not dataset.groups.known_in_training:
        notes.append(
            "The training rows have no groups, so only the other splits are scored by them."
        )
    tested = [name for name in dataset.splits if name not in ("train", *DEV_SPLITS)]
    for split in tested if roles.groups or roles.overlapping else ():
        sizes = dataset.group_sizes(split)
        few = ((sizes > 0) & (sizes < FEW_IN_A_GROUP)).sum()
        if few:
            hint = " If the columns mark overlapping sets, give --overlapping-groups."
            notes.append(
                f"Warning: {few:,} of the {(sizes > 0).sum():,} groups in {split} have under "
                f"{FEW_IN_A_GROUP} examples, so the worst group's score is mostly chance."
                + (hint if len(roles.groups) > 1 else "")
            )
    return notes
