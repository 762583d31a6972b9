"""Labels and groups as the user restates them, and the rows that have no label."""

import numpy as np

from mce.data.labels import EMPTY
from mce.data.numbers import read_numbers
from mce.data.options import DataOptions, pairs
from mce.data.roles import Roles, named_columns
from mce.data.sheet import Sheet, distinct, plain_name, some, texts, tidy
from mce.data.splits import SPLIT_NUMBERS, SPLIT_WORDS
from mce.errors import InputError

# What data sets write for "no label", each with the labels beside which it may be a class.
MARKERS = {"-1": {"0", "1"}, "-": {"+", "0"}, "?": set[str]()}
RARE = 0.1


def relabel(sheet: Sheet, roles: Roles, options: DataOptions) -> Sheet:
    """Without the rows that have no label, and with `--label-map` and `--threshold` applied."""
    sheet = _without_unlabelled_parts(sheet, roles)
    sheet.require([roles.label, *roles.inputs])
    values, codes = distinct(sheet.columns[roles.label], tidy)
    mapping = {tidy(old): new for old, new in pairs(options, "label-map", keys=values)}
    for old in mapping.keys() - set(values):
        raise InputError(f"No label is {old!r}. --label-map takes: {some(sorted(values), 30)}.")
    thresholds = _thresholds(sheet, roles.label, options)
    left_out = {old for old, new in mapping.items() if not new}
    if roles.label not in thresholds:
        left_out |= _markers(sheet, roles.label, values, codes, options=set(mapping))
    if mapping:
        sheet.columns[roles.label] = texts([mapping.get(value, value) for value in values], codes)
        sheet.types.pop(roles.label, None)
        sheet.class_names.pop(roles.label, None)
    if left_out:
        kept = ~np.array([value in left_out for value in values])[codes]
        if not kept.any():
            raise InputError("--label-map leaves out every row. Give some label a new name.")
        labels = some([label or "(empty)" for label in sorted(left_out)])
        note = f"Rows with the label {labels} are left out ({len(kept) - kept.sum():,})."
        for marker in sorted(left_out - mapping.keys()):
            note += f" If {marker} is a class, give --label-map {marker}={marker}."
        sheet.notes.append(note)
        sheet = sheet.take(np.flatnonzero(kept))
    for column, least in thresholds.items():
        _apply_threshold(sheet, roles, column, least)
    return sheet


def _apply_threshold(sheet: Sheet, roles: Roles, column: str, least: float) -> None:
    """As a new column, since the old one may also be an input."""
    if column not in (roles.label, *roles.groups, *roles.overlapping):
        raise InputError(f"--threshold is for the label or a group, and {column!r} is neither.")
    numbers, name = read_numbers(sheet, column), f"{column}≥{least:g}"
    sheet.add(name, texts(["0", "1", ""], np.where(np.isnan(numbers), 2, numbers >= least)))
    if column == roles.label:
        roles.label = name
    for columns in (roles.groups, roles.overlapping):
        columns[:] = [name if other == column else other for other in columns]


def _thresholds(sheet: Sheet, label: str, options: DataOptions) -> dict[str, float]:
    thresholds: dict[str, float] = {}
    for item in options.get("threshold", ()):
        column, _, number = item.rpartition("=")
        try:
            least = float(number)
        except ValueError:
            raise InputError(
                f"--threshold takes a number, or COLUMN=NUMBER, not {item!r}."
            ) from None
        thresholds |= dict.fromkeys(named_columns(sheet, [column]) if column else [label], least)
    return thresholds


def _without_unlabelled_parts(sheet: Sheet, roles: Roles) -> Sheet:
    """A competition or a benchmark publishes its test set with no labels, or with -1 for each."""
    words, codes = ["train"], np.zeros(len(sheet), np.int64)
    if roles.split is not None:
        words, codes = distinct(sheet.columns[roles.split], plain_name)
    pieces, piece_of = np.unique(sheet.part_of * len(words) + codes, return_inverse=True)
    names = []
    for piece in pieces:
        part, word = sheet.parts[piece // len(words)], words[piece % len(words)]
        names.append((part.name, part.split or (SPLIT_WORDS | SPLIT_NUMBERS).get(word, word)))
    is_training = np.array([split in ("train", "") for _, split in names])

    values, labels = distinct(sheet.columns[roles.label], tidy)
    trained = labels[is_training[piece_of]]
    is_rare = np.bincount(trained, minlength=len(values)) <= RARE * len(trained)
    is_blank = np.array([value.lower() in (*EMPTY, *MARKERS) for value in values]) & is_rare
    has_labels = is_training | (np.bincount(piece_of, ~is_blank[labels]) > 0)
    if has_labels.all() or not is_training.any():
        return sheet
    for piece in np.flatnonzero(~has_labels):
        (file, split), count = names[piece], (piece_of == piece).sum()
        sheet.notes.append(
            f"The {count:,} {split} rows of {file} have no {roles.label!r}, so they are unlabelled "
            "and left out. `mce predict` can label them."
        )
    return sheet.take(np.flatnonzero(has_labels[piece_of]))


def _markers(
    sheet: Sheet, column: str, values: list[str], codes: np.ndarray, options: set[str]
) -> set[str]:
    """The labels that mean "none". Where one may just as well be a class, the user must say."""
    markers = set()
    for marker in MARKERS.keys() & set(values) - options:
        others, share = set(values) - {marker}, np.mean(codes == values.index(marker))
        on_a_scale = others == MARKERS[marker]
        if column in sheet.class_names or (share < RARE and len(others) > 1 and not on_a_scale):
            if "-2" not in others:
                markers.add(marker)
        elif len(others) > 1 and "-2" not in others and not (on_a_scale and share >= RARE):
            raise InputError(
                f"Is {marker!r} a class of {column!r}, or does it mark {share:.0%} of the rows as "
                f"unlabelled? Give --label-map {marker}= to leave them out, or --label-map "
                f"{marker}={marker} to keep them."
            )
    return markers
