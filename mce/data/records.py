"""JSON, JSON Lines, and any other rows that come as named fields."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from mce.data.sheet import MOST_ROWS, Sheet, check_size, plain_name
from mce.errors import InputError

COMMENTS = re.compile(r"(\s*(//|#).*\n)*")
FASTTEXT_LABEL = re.compile(r"__label__(\S+)")


def is_json(text: str) -> bool:
    return re.compile(r'\s*(\[\s*)?\{\s*"').match(text, _after_comments(text)) is not None


def read_json(name: str, text: str) -> Sheet:
    start = _after_comments(text)
    lines = text.count("\n", 0, start)
    sheet = from_records(name, _records(name, "\n" * lines + text[start:]))
    if lines:
        sheet.notes.append(f"{name} starts with a comment, which is not read as data.")
    return sheet


def read_fasttext(name: str, text: str) -> Sheet:
    """Reads lines of the form `__label__NAME text`."""
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        labels = FASTTEXT_LABEL.findall(line)
        if len(labels) > 1:
            raise InputError(f"{name} row {number} has several labels. Keep one for each text.")
        if line.strip():
            records.append(
                (number, {"label": "".join(labels), "text": FASTTEXT_LABEL.sub("", line)})
            )
    sheet = from_records(name, records)
    sheet.types.pop("label", None)
    return sheet


def from_records(name: str, records: Iterable[tuple[int, object]]) -> Sheet:
    columns, spelt, numbers = dict[str, list[str]](), dict[object, list[str]](), list[int]()
    titles: dict[str, str] = {}
    kinds = defaultdict[object, set[type]](set)
    for number, record in records:
        if not isinstance(record, Mapping):
            raise InputError(f"{name} row {number} is not an object of named fields. Mend it.")
        for key, value in record.items():
            cells = spelt.get(key)
            if cells is None:
                plain = plain_name(str(key))
                cells = spelt[key] = columns.setdefault(plain, [])
                titles.setdefault(plain, str(key))
                check_size(name, 0, len(columns))
            if len(cells) > len(numbers):
                raise InputError(f"{name} row {number} has two fields called {key!r}. Rename one.")
            cells += [""] * (len(numbers) - len(cells))
            cells.append(value if type(value) is str else cell_text(value))
            if cells[-1]:
                kinds[key].add(type(value))
        numbers.append(number)
        if len(numbers) > MOST_ROWS:
            check_size(name, len(numbers))
    padded = (cells + [""] * (len(numbers) - len(cells)) for cells in columns.values())
    try:
        sheet = Sheet.build(name, list(titles.values()), map(pa.array, padded), numbers)
    except UnicodeError as error:
        raise InputError(f"{name} holds half a character ({error}). Mend that text.") from error
    for key, held in kinds.items():
        if list in held:
            sheet.types[plain_name(str(key))] = "list"
        elif held == {str} or (float in held and str not in held):
            sheet.types[plain_name(str(key))] = "text" if str in held else "float"
    return sheet


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _after_comments(text: str) -> int:
    comments = COMMENTS.match(text)
    return comments.end() if comments else 0


def _records(name: str, text: str) -> Iterator[tuple[int, object]]:
    try:
        whole = _parsed(name, text)
    except InputError:
        if text.lstrip().startswith("["):
            raise
    else:
        try:
            return enumerate(_rows_of(whole) if isinstance(whole, dict) else whole, 1)  # type: ignore[arg-type]
        except (ValueError, TypeError):
            raise InputError(f"{name} has columns of different lengths. Mend it.") from None
    lines = enumerate(text.split("\n"), 1)
    return ((n, _parsed(f"{name} row {n}", line)) for n, line in lines if line.strip())


def _parsed(where: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{where} is not whole JSON ({error}). Write one object a line, or one list of them."
        ) from None


def _rows_of(whole: dict[str, object]) -> list[object]:
    """The layouts of pandas' `to_json`, a dict of columns, and a list of rows under one key."""
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    dicts = {key: value for key, value in whole.items() if isinstance(value, dict)}
    if {"columns", "data"} <= lists.keys():
        return [dict(zip(lists["columns"], row, strict=True)) for row in lists["data"]]
    tables = [rows for rows in lists.values() if rows and isinstance(rows[0], dict)]
    if len(tables) == 1:
        return tables[0]
    if len(lists) == len(whole):
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if len(dicts) < len(whole):
        return [whole]
    inner = dict.fromkeys(key for value in dicts.values() for key in value)
    if all(map(str.isdecimal, inner)):
        return [{name: column.get(key) for name, column in dicts.items()} for key in inner]
    if all(map(str.isdecimal, dicts)):
        return list(dicts.values())
    return [{"id": key, **row} for key, row in dicts.items()]
