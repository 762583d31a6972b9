"""Labels and groups, from text to numbers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mce.errors import InputError
from mce.tasks.own.sheet import Sheet, distinct
from mce.tasks.source import Label

MOST_CLASSES, MOST_GROUPS = 1_000, 2_000
EMPTY = ("", "nan", "null", "n/a", "#n/a")
WHOLE, DECIMAL = r"0|-?[1-9][0-9]{0,17}", r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]"
LabelType = Literal["text", "integer", "float", "boolean"]


def read_labels(sheet: Sheet, column: str) -> tuple[list[str], np.ndarray]:
    names, labels = _categories(sheet, column, "label", MOST_CLASSES)
    if len(names) < 2:
        raise InputError(f"Every label in {column!r} is {names[0]!r}. Check --label.")
    return names, labels


def read_groups(
    sheet: Sheet, columns: Sequence[str], classes: Sequence[str], labels: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """A group is a label together with a value of each of these columns."""
    names, groups = list(classes), labels
    for column in columns:
        values, codes = _categories(sheet, column, "group", MOST_GROUPS)
        pairs, groups = np.unique(groups * len(values) + codes, return_inverse=True)
        if len(pairs) > MOST_GROUPS:
            raise InputError(
                f"Labels and {column!r} make {len(pairs):,} groups, and the limit is "
                f"{MOST_GROUPS:,}. Merge values, or use --group none."
            )
        names = [f"{names[p // len(values)]}, {column}={values[p % len(values)]}" for p in pairs]
    return names, groups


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
    return re.fullmatch(r"-?[0-9.]+(e[-+]?[0-9]+)?", text) is not None


def tidy(text: str) -> str:
    """A spreadsheet may have written the whole number 1 as 1.0 or 1,00."""
    return re.sub(r"^([-+]?\d+)[.,]0{1,2}$", r"\1", unicodedata.normalize("NFC", text))


def _categories(sheet: Sheet, column: str, role: str, most: int) -> tuple[list[str], np.ndarray]:
    count = len(sheet.columns[column].unique())
    if count > most:
        raise InputError(
            f"The column {column!r} has {count:,} different values, and the limit for a {role} is "
            f"{most:,}. Check --{role}, or merge values."
        )
    names, codes = distinct(sheet.columns[column], tidy)
    empty = np.array([name.lower() in EMPTY for name in names])
    sheet.refuse(empty[codes], column, f"The {role} is empty", "Fill it in, or remove the row.")
    first = dict[str, int]()
    for number, name in enumerate(names):
        plain = unicodedata.normalize("NFKC", name).casefold()
        key = re.sub(r"^0+(?=\d+$)", "", " ".join(plain.split()).removesuffix("."))
        other = first.setdefault(key, number)
        if other != number:
            rows = [int(np.argmax(codes == code)) for code in (other, number)]
            raise InputError(
                f"The {role}s {names[other]!r} ({sheet.where(rows[0])}) and {name!r} "
                f"({sheet.where(rows[1])}) differ only in case, width, spaces, zeros or a stop. "
                "Spell them alike, or rename one."
            )
    whole = all(re.fullmatch(r"[-+]?[0-9]{1,18}", name) for name in names)
    order = sorted(range(len(names)), key=lambda i: int(names[i]) if whole else names[i].casefold())
    return [names[index] for index in order], np.argsort(order)[codes]
