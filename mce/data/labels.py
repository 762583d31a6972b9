"""Labels, from text to numbers and back."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from mce.data.sheet import Sheet, distinct, plain_name, some, tidy
from mce.data.splits import SPLIT_WORDS
from mce.errors import InputError

MOST_CLASSES, MOST_GRADES = 1_000, 20
EMPTY = ("", "nan", "null", "n/a", "#n/a")
WHOLE, DECIMAL = r"0|-?[1-9][0-9]{0,17}", r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]"
Label = str | int | float | bool
LabelType = Literal["text", "integer", "float", "boolean"]


def read_labels(sheet: Sheet, column: str, mapped: bool = False) -> tuple[list[str], np.ndarray]:
    """Labels that the user has `mapped` are classes, however they look."""
    if not mapped:
        _require_classes(sheet, column)
    fix = f"Fill it in or remove the row; or if {column!r} is not the label, give --label."
    sheet.refuse(is_empty(sheet, column), column, "The label is empty", fix)
    names, labels = categories(sheet, column, "label", MOST_CLASSES)
    if len(names) < 2:
        raise InputError(f"Every label in {column!r} is {names[0]!r}. Check --label.")
    if not sheet.has_header and len(sheet) > 10 * len(names) and (labels == labels[0]).sum() == 1:
        raise InputError(
            f"Only the first row of {sheet.name} has the label {names[labels[0]]!r}. If that row "
            "names the columns, give --header yes. If not, move it down."
        )
    return names, labels


def is_empty(sheet: Sheet, column: str) -> np.ndarray:
    values, codes = distinct(sheet.columns[column], str.lower)
    return np.asarray(np.isin(values, EMPTY)[codes])


def are_scores(values: Sequence[str]) -> bool:
    """Whether these are measurements or shares, and not a few grades such as 0.5 to 5 stars."""
    filled = [value.replace(",", ".") for value in values if value.lower() not in EMPTY]
    if not all(map(_is_float, filled)) or all(float(value).is_integer() for value in filled):
        return False
    are_shares = all(0 <= float(value) <= 1 for value in filled)
    return len(filled) > (3 if are_shares else MOST_GRADES)


def _require_classes(sheet: Sheet, column: str) -> None:
    values, codes = distinct(sheet.columns[column], tidy)
    start = f"The labels in {column!r} ({some(values, 4)})"
    if are_scores(values):
        raise InputError(
            f"{start} are {len(values):,} different scores, not classes. Give --threshold X to "
            "make two classes of them, or another --label."
        )
    if len(values) > 1 and set(map(plain_name, values)) <= SPLIT_WORDS.keys():
        raise InputError(f"{start} are splits, not classes. Give another --label.")
    if MOST_GRADES < len(values) <= MOST_CLASSES and np.median(np.bincount(codes)) == 1:
        raise InputError(f"{start} are not classes: most occur once. Give another --label.")
    whole = [int(value) for value in values if re.fullmatch(WHOLE, value)]
    if len(whole) == len(values) > MOST_GRADES and min(whole) > 1:
        sheet.notes.append(
            f"Warning: each number from {min(whole)} to {max(whole)} in {column!r} is a class of "
            "its own. If they are amounts, give --threshold X."
        )


def label_type(names: Sequence[str], declared: LabelType | None) -> LabelType | None:
    """The type that the data declared, if the labels' text would suggest another."""
    if declared == "float" and not all(map(_is_float, names)):  # some rows are of another type
        return None
    return None if declared == _apparent_type(names) else declared


def typed_labels(names: Sequence[str], kind: LabelType | None) -> list[Label]:
    """Labels as the values that they were.

    >>> typed_labels(["0", "1"], None), typed_labels(["0", "1"], "text")
    ([0, 1], ['0', '1'])
    """
    match kind or _apparent_type(names):
        case "integer":
            return [int(name) for name in names]
        case "float":
            return [float(name) for name in names]
        case "boolean":
            return [name.lower() == "true" for name in names]
        case _:
            return list(names)


def _apparent_type(names: Sequence[str]) -> LabelType:
    """Labels such as 007 and 1.10 stay text, since as numbers they would be spelt otherwise."""
    if all(name.lower() in ("true", "false") for name in names):
        return "boolean"
    if all(re.fullmatch(WHOLE, name) for name in names):
        return "integer"
    if all(re.fullmatch(WHOLE, name) or re.fullmatch(DECIMAL, name) for name in names):
        return "float"
    return "text"


def _is_float(text: str) -> bool:
    return re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", text) is not None


def categories(sheet: Sheet, column: str, role: str, most: int) -> tuple[list[str], np.ndarray]:
    """The column's values in their natural order, and which each row has."""
    count = len(sheet.columns[column].unique())
    if count > most:
        raise InputError(
            f"The column {column!r} has {count:,} different values, and the limit for a {role} is "
            f"{most:,}. Check --{role}, or merge values."
        )
    names, codes = distinct(sheet.columns[column], tidy)
    first = dict[str, int]()
    for number, name in enumerate(names):
        plain = unicodedata.normalize("NFKC", name).casefold()
        key = re.sub(r"^0+(?=\d+$)", "", " ".join(plain.split()).removesuffix("."))
        other = first.setdefault(key, number)
        if other != number:
            rows = [int(np.argmax(codes == code)) for code in (other, number)]
            merge = f", or give --label-map '{name}={names[other]}'" if role == "label" else ""
            raise InputError(
                f"The {role}s {names[other]!r} ({sheet.where(rows[0])}) and {name!r} "
                f"({sheet.where(rows[1])}) differ only in case, width, spaces, zeros or a stop. "
                f"Spell them alike or rename one{merge}."
            )
    ordered = in_natural_order(names)
    places = {name: place for place, name in enumerate(ordered)}
    return ordered, np.array([places[name] for name in names])[codes]


def in_natural_order(names: Collection[str]) -> list[str]:
    whole = all(re.fullmatch(r"[-+]?[0-9]{1,18}", name) for name in names)
    return sorted(names, key=int) if whole else sorted(names, key=str.casefold)
