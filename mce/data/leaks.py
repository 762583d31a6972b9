"""Warnings of what flatters a score: an example or a subject in two splits, or a counter."""

import re

import numpy as np

from mce.data.roles import Roles
from mce.data.sheet import Sheet, distinct, some, tidy
from mce.data.splits import Splits

SUBJECT = re.compile(r"(patient|subject|participant|speaker|lesion|person)(_?id)?")


def repeated_examples(sheet: Sheet, splits: Splits, identity: np.ndarray) -> list[str]:
    """Rows with the same `identity` are one example."""
    split_of, names = _split_of(sheet, splits), list(splits)
    earlier = _first_with(identity)
    again = np.flatnonzero(split_of != split_of[earlier])
    if not len(again):
        return []

    def detail(row: int) -> str:
        other = earlier[row]
        return f" ({names[split_of[row]]}) repeats {sheet.where(other)} ({names[split_of[other]]})"

    listed = sheet.listing(again, detail)
    return [f"Warning: the same example is in two splits, which flatters the scores: {listed}."]


def repeated_subjects(sheet: Sheet, splits: Splits, roles: Roles) -> list[str]:
    """For `--keep-together`, and for the columns that look as if they need it."""
    split_of, notes = _split_of(sheet, splits), []
    named = [name for name in sheet.columns if SUBJECT.fullmatch(name)]
    identifiers = [name for name in (*roles.identifiers, *roles.groups) if name.endswith("id")]
    for column in dict.fromkeys([*roles.together, *named, *identifiers]):
        values, codes = subjects(sheet, column)
        # A row's number starts again in each file, and never repeats within one.
        in_files = np.unique(codes * len(sheet.parts) + sheet.part_of)
        if len(in_files) == len(sheet) and column not in (*roles.together, *named):
            continue
        shared = np.unique(codes[split_of != split_of[_first_with(codes)]])
        if len(shared):
            given = column in roles.together
            fix = "The given splits part them." if given else f"Give --keep-together {column}."
            notes.append(
                f"Warning: {len(shared):,} values of {column!r} are in two splits, which flatters "
                f"the scores if they are subjects: {some([values[c] for c in shared])}. {fix}"
            )
    return notes


def subjects(sheet: Sheet, column: str) -> tuple[list[str], np.ndarray]:
    """As `distinct`, but each row with an empty cell is a subject of its own."""
    values, codes = distinct(sheet.columns[column], lambda cell: tidy(cell).casefold())
    if "" in values:
        empty = codes == values.index("")
        codes[empty] = len(values) + np.arange(empty.sum())
    return values, codes


def counters(sheet: Sheet, roles: Roles) -> list[str]:
    """Inputs that number the rows. In a sorted file, such a column gives the label away."""
    found = []
    for name in roles.inputs if "input" in roles.guessed else ():
        start = sheet.start(name)
        if len(start) > 10 and start[0] in ("0", "1"):
            first = int(start[0])
            if start == [str(number) for number in range(first, first + len(start))]:
                found.append(
                    f"Warning: the input {name!r} counts the rows. If it is an identifier, "
                    f"give --drop {name}."
                )
    return found


def _split_of(sheet: Sheet, splits: Splits) -> np.ndarray:
    split_of = np.zeros(len(sheet), np.int64)
    for number, rows in enumerate(splits.values()):
        split_of[rows] = number
    return split_of


def _first_with(keys: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])
