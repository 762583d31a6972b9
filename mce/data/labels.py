"""Labels, from text to numbers and back."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from mce.data.sheet import ColumnType, Sheet, distinct, plain_name, some, tidy
from mce.data.splits import SPLIT_WORDS
from mce.errors import InputError

MOST_CLASSES, MOST_GRADES = 1_000, 20
EMPTY = ("", "nan", "null", "n/a", "#n/a")
WHOLE, DECIMAL = r"0|-?[1-9][0-9]{0,17}", r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]"
Label = str | int | float | bool
LabelType = Literal["text", "integer", "float", "boolean"]


def read_labels(sheet: Sheet, column: str, mapped: bool = False) -> tuple[list[str], np.ndarray]:
    """Returns the classes and each row's. Mapped or categorical labels are never doubted."""
    empty = is_empty(sheet, column)
    marker = sheet.columns[column][int(empty.argmax())].as_py()
    fix = (
        f"Fill it in, or give --label-map {marker}= to leave such rows out. If {column!r} is not "
        "the label, give --label."
    )
    sheet.refuse(empty, column, "The label is empty", fix)
    if not mapped and column not in sheet.categorical:
        _require_classes(sheet, column)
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
            f"make two classes of them, --categorical {column} if each is a class, or "
            "another --label."
        )
    if sheet.types.get(column) == "list" or _are_tag_lists(values):
        raise InputError(
            f"{start} are lists of tags, but an example has one class. Give --label a column that "
            f"says yes or no for one tag, or --categorical {column} if each list is a class."
        )
    if len(values) > 1 and set(map(plain_name, values)) <= SPLIT_WORDS.keys():
        raise InputError(f"{start} are splits, not classes. Give another --label.")
    if MOST_GRADES < len(values) <= MOST_CLASSES and np.median(np.bincount(codes)) == 1:
        raise InputError(
            f"{start} are not classes: most occur once. Give another --label, or "
            f"--categorical {column} if they are."
        )
    are_whole = all(re.fullmatch(WHOLE, value) for value in values)
    if are_whole and len(values) > MOST_GRADES and sheet.types.get(column) != "text":
        # Numbered classes start at 0 or 1, skip no number, and have no thin tail.
        numbers, counts = sorted(map(int, values)), np.bincount(codes)
        are_consecutive = numbers[0] in (0, 1) and numbers[-1] - numbers[0] < len(numbers)
        if not are_consecutive or counts.max() > 10 * counts.min():
            raise InputError(
                f"{start} look like a quantity, from {numbers[0]} to {numbers[-1]}. Give "
                f"--threshold X to make two classes, or --categorical {column} if each number is "
                "a class."
            )


def _are_tag_lists(values: Sequence[str]) -> bool:
    """Says whether the labels are combinations, of different lengths, of fewer tags."""
    for separator, combinations_a_tag in (("[|;,]", 1), (" ", 2)):
        lists = [{tag.strip("[]'\" ") for tag in re.split(separator, value)} for value in values]
        tags = set().union(*lists)
        if len(set(map(len, lists))) > 1 and combinations_a_tag * len(tags) < len(values):
            return True
    return False


def label_type(names: Sequence[str], declared: ColumnType | None) -> LabelType | None:
    """The type that the data declared, if the labels' text would suggest another."""
    if declared == "float" and not all(map(_is_float, names)):  # some rows are of another type
        return None
    return None if declared == "list" or declared == _apparent_type(names) else declared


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
