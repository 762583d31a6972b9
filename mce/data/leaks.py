"""Finds leaks: splits that share an example or a subject, and columns that give the label."""

from collections.abc import Sequence

import numpy as np

from mce.data.identifiers import first_with, subject_codes
from mce.data.sheet import Sheet, some
from mce.data.splits import Splits

GIVES_THE_LABEL = "all but gives the label"
LEAKING_SCORE, ROWS_TRIED, LEAST_ROWS = 0.97, 10_000, 40


def gives_the_label(values: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether the rows with the nearest values share a row's label, in every class."""
    order = np.random.default_rng(0).permutation(len(labels))[:ROWS_TRIED]
    ranked = labels[order[values[order].argsort(kind="stable")]]
    if len(ranked) < LEAST_ROWS:
        return False
    # Where the label changes once along the column, each row still has a neighbour like itself.
    middle, agrees = (
        ranked[2:-2],
        [ranked[2:-2] == ranked[at : len(ranked) - 4 + at] for at in (0, 1, 3, 4)],
    )
    sizes = np.bincount(middle)
    recalls = np.bincount(middle, np.sum(agrees, 0) >= 2) / sizes.clip(1)
    return bool(recalls[sizes > 0].mean() >= LEAKING_SCORE and (sizes >= 5).sum() > 1)


def repeated_examples(sheet: Sheet, splits: Splits, identity: np.ndarray) -> list[str]:
    """Rows with the same `identity` are one example."""
    split_of, names = _split_of(sheet, splits), list(splits)
    earlier = first_with(identity)
    again = np.flatnonzero(split_of != split_of[earlier])
    if not len(again):
        return []

    def detail(row: int) -> str:
        other = earlier[row]
        return f" ({names[split_of[row]]}) repeats {sheet.where(other)} ({names[split_of[other]]})"

    listed = sheet.listing(again, detail)
    return [f"Warning: the same example is in two splits, which flatters the scores: {listed}."]


def repeated_subjects(sheet: Sheet, splits: Splits, columns: Sequence[str]) -> list[str]:
    split_of, notes = _split_of(sheet, splits), []
    for column in columns:
        values, codes = subject_codes(sheet, column)
        shared = [
            values[code] for code in np.unique(codes[split_of != split_of[first_with(codes)]])
        ]
        if shared:
            notes.append(
                f"Warning: the given splits part {len(shared):,} subjects of {column!r}, which "
                f"flatters the scores: {some(shared)}. --split none draws splits that do not."
            )
    return notes


def _split_of(sheet: Sheet, splits: Splits) -> np.ndarray:
    split_of = np.zeros(len(sheet), np.int64)
    for number, rows in enumerate(splits.values()):
        split_of[rows] = number
    return split_of
