"""The splits that the data or the user gives."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mce.data.options import DataOptions, pairs
from mce.data.sheet import Sheet, distinct, plain_name, some, tidy
from mce.errors import InputError

# The training examples, each scored by a fit that left it out, and then those of `id_dev`.
FOLDS = "folds"
DEV_SPLITS = ("id_dev", "ood_dev")
SPLITS = ("train", *DEV_SPLITS, "id_test", "ood_test")
SPLIT_WORDS = {
    **{name: name for name in SPLITS},
    **dict.fromkeys(("val", "valid", "validation", "dev"), "dev"),
    **{"training": "train", "test": "test", "testing": "test"},
    **{"id_val": "id_dev", "ood_val": "ood_dev"},
}
SPLIT_NUMBERS = {"0": "train", "1": "dev", "2": "test"}  # as in Waterbirds
Splits = dict[str, np.ndarray]


class Holdout(NamedTuple):
    """The rows with this `value` in this `column` go to this `split`."""

    split: str
    column: str
    value: str


def split_name(text: str) -> str:
    """A usual split, where `dev` and `test` still lack their domain; or one more test split."""
    name = plain_name(text)
    if not re.fullmatch(r"\w{1,60}", name):
        raise InputError(f"{text!r} cannot name a split. Use up to 60 letters, digits, - and _.")
    return SPLIT_WORDS.get(name, name)


def given_splits(
    sheet: Sheet, column: str | None, holdouts: Sequence[Holdout], options: DataOptions
) -> Splits:
    """A holdout wins over a file's stated split, and that wins over the column."""
    names = np.array([part.split for part in sheet.parts], object)[sheet.part_of]
    held = [(split_name(holdout.split), _rows_with(sheet, holdout)) for holdout in holdouts]
    for split, rows in held:
        names[rows] = split
    if column is not None:
        has_column = np.array([column in part.columns for part in sheet.parts])[sheet.part_of]
        _fill_from_column(names, (names == "") & has_column, sheet, column, options)
    elif "split-map" in options:
        raise InputError("--split-map needs a column of splits. Name it with --split.")
    names[names == ""] = "train"

    splits = {name: np.flatnonzero(names == name) for name in sorted(set(names))}
    for name in {"dev", "test"} & splits.keys():
        free = [domain + name for domain in ("id_", "ood_") if domain + name not in splits]
        splits[(*free, name)[0]] = splits.pop(name)
    if "train" not in splits:
        fix = "Add some, or use --split none." if column else "Give --data train=PATH."
        raise InputError(f"No row of {sheet.name} is for training. {fix}")
    return splits


def in_order(splits: Splits) -> Splits:
    return {name: splits[name] for name in (*SPLITS, *splits) if name in splits}


def _fill_from_column(
    names: np.ndarray, rows: np.ndarray, sheet: Sheet, column: str, options: DataOptions
) -> None:
    words, codes = distinct(sheet.columns[column], _word)
    meanings = {_word(name): split_name(name) for name in sheet.split_names}
    meanings |= {
        str(n): split_name(name) for n, name in enumerate(sheet.class_names.get(column, ()))
    }
    mapped = {_word(old): split_name(new) for old, new in pairs(options, "split-map")}
    if {words[code] for code in np.unique(codes[rows])} == {"0", "1"} and len(mapped) < 2:
        raise InputError(
            f"The split is 0 or 1 in {column!r}. Say which is which, as in "
            "--split-map 0=train 1=val, or use --split none."
        )
    splits = [(SPLIT_WORDS | SPLIT_NUMBERS | meanings | mapped).get(word, "") for word in words]
    fix = (
        "Write train, val or test; or id_dev, ood_dev, id_test or ood_test. Or give --split-map "
        f"VALUE=SPLIT, --holdout {column}=VALUE, or --split none."
    )
    sheet.refuse(rows & (np.array(splits) == "")[codes], column, "Unknown split", fix)
    # In WILDS, val and test are out of domain wherever there are id_ splits beside them.
    domain = "ood_" if any(name.startswith("id_") for name in splits) else "id_"
    for place, name in enumerate(splits):
        if name in ("dev", "test") and domain + name not in splits:
            splits[place] = domain + name
    names[rows] = np.array(splits, object)[codes[rows]]


def _word(text: str) -> str:
    return plain_name(text).removesuffix(".0")


def _rows_with(sheet: Sheet, holdout: Holdout) -> np.ndarray:
    values, codes = distinct(sheet.columns[holdout.column], lambda cell: tidy(cell).casefold())
    wanted = [tidy(holdout.value).casefold()]
    if wanted[0] not in values:
        wanted = [tidy(value.strip()) for value in wanted[0].split(",")]
    for value in wanted:
        if value not in values:
            raise InputError(
                f"No row has {value!r} in {holdout.column!r}. "
                f"Give --holdout one of: {some(sorted(values), 30)}."
            )
    return np.isin(codes, [values.index(value) for value in wanted])
