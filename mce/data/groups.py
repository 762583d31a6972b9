"""Groups: a label together with the values of some columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from mce.data.labels import are_scores, categories, is_empty
from mce.data.numbers import read_numbers
from mce.data.sheet import Sheet, distinct, some, texts
from mce.data.splits import Splits
from mce.errors import InputError

MOST_GROUPS, MOST_OVERLAPPING, MEMBER_FROM = 2_000, 60, 0.5
YES_OR_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Groups(NamedTuple):
    """`codes` has each row's group. With no columns, the groups are the classes."""

    names: list[str]
    codes: np.ndarray
    known_in_training: bool


def read_groups(
    sheet: Sheet, columns: Sequence[str], classes: Sequence[str], labels: np.ndarray, given: Splits
) -> Groups:
    """Combines the labels with each column's values. An empty cell is a value too."""
    names, groups, known = list(classes), labels, bool(columns)
    for column in columns:
        empty = is_empty(sheet, column)
        known &= not empty[given["train"]].all()
        alike = sheet.with_column(column, pc.if_else(empty, "", sheet.columns[column]))
        values, codes = categories(alike, column, "group", MOST_GROUPS)
        if are_scores(values) and column not in sheet.categorical:
            raise InputError(
                f"The group {column!r} holds measurements ({some(values, 3)}). Give --threshold "
                f"{column}=X to make two groups, --overlapping-groups {column} if they are shares, "
                f"or --categorical {column} to make a group of each."
            )
        titles = [f"{column}={value}" if value else f"no {column}" for value in values]
        pairs, groups = np.unique(groups * len(values) + codes, return_inverse=True)
        if len(pairs) > MOST_GROUPS:
            raise InputError(
                f"Labels and {column!r} make {len(pairs):,} groups, and the limit is "
                f"{MOST_GROUPS:,}. Merge values, or use --group none."
            )
        names = [f"{names[p // len(values)]}, {titles[p % len(values)]}" for p in pairs]
    return Groups(names, groups, known)


def read_members(sheet: Sheet, columns: Sequence[str]) -> np.ndarray:
    """N×K: whether each row has yes, or 0.5 or more, in each column. An empty cell is no."""
    if len(columns) > MOST_OVERLAPPING:
        raise InputError(f"--overlapping-groups takes at most {MOST_OVERLAPPING} columns.")
    members = np.zeros((len(sheet), len(columns)), bool)
    for into, column in zip(members.T, columns, strict=True):
        cells = texts(
            *distinct(sheet.columns[column], lambda cell: YES_OR_NO.get(cell.lower(), cell))
        )
        numbers = read_numbers(sheet.with_column(column, cells), column)
        fix = "--overlapping-groups takes columns of yes and no, or of shares. Use --group."
        sheet.refuse(np.abs(numbers) > 1, column, f"{column!r} is over 1", fix)
        into[:] = numbers >= MEMBER_FROM
    return members


def overlapping_names(classes: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Group number `label × K + k` is that label's rows that are members of column k."""
    return [f"{label}, {column}" for label in classes for column in columns]


def overlapping_sizes(labels: np.ndarray, members: np.ndarray, classes: int = 0) -> np.ndarray:
    rows, columns = members.nonzero()
    width = members.shape[1]
    return np.bincount(labels[rows] * width + columns, minlength=classes * width)
