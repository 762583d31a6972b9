"""Reads what `--shortcut` names: a code for each row, or a text of a pair."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from mce.data.labels import is_empty
from mce.data.numbers import possible_readings
from mce.data.options import DataOptions, shortcut_items
from mce.data.roles import Roles, named_columns
from mce.data.sheet import Sheet, distinct, some, tidy
from mce.errors import InputError

BINS, MOST_VALUES, MOST_WORDS, LEAST_MARKED = 10, 10_000, 200, 10
UNKNOWN = -1
# A letter or digit of a script that sets its words apart.
LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff]"


class Shortcut(BaseModel, frozen=True):
    """Names a column, a word, or the column that is one text of a pair.

    The stored column `cueN` has the codes of the N-th, unless it is a text.
    """

    kind: Literal["column", "word", "text"]
    name: str

    def __str__(self) -> str:
        column = f"the column {self.name}".replace("the column column_", "column ")
        return f"the word “{self.name}”" if self.kind == "word" else column


def word_pattern(*words: str) -> re.Pattern[str]:
    """Match any of these whole words or phrases, in any case.

    >>> [bool(word_pattern("can't").search(text)) for text in ("I Can’t.", "scan't")]
    [True, False]
    """
    patterns = []
    for word in words:
        parts = r"\s*".join(map(re.escape, word.replace("’", "'").split())).replace("'", "['’]")
        before = f"(?<!{LETTER})" if re.match(LETTER, word) and word[:3] != "n't" else ""
        after = f"(?!(?!n['’]t){LETTER})" if re.match(LETTER, word[-1]) else ""
        patterns.append(before + parts + after)
    return re.compile("|".join(patterns), re.IGNORECASE)


def read_shortcuts(
    sheet: Sheet, kind: str, roles: Roles, options: DataOptions, train: np.ndarray
) -> dict[Shortcut, np.ndarray | None]:
    shortcuts: dict[Shortcut, np.ndarray | None] = {}
    names = named_columns(sheet, shortcut_items(options, "column"))
    if roles.label in names:
        raise InputError(f"{roles.label!r} is the label, so it cannot be the shortcut.")
    if set(roles.inputs) <= set(names):
        raise InputError("--shortcut names every input, which leaves nothing to learn from.")
    for name in names:
        if kind == "text" and name in roles.inputs:
            shortcuts[Shortcut(kind="text", name=name)] = None
        else:
            codes = _column_codes(sheet, name, train, name in roles.inputs)
            shortcuts[Shortcut(kind="column", name=name)] = codes
    words = shortcut_items(options, "words")
    if words and kind == "image":
        raise InputError("Images have no words. Name a column, with --shortcut column:NAME.")
    if len(words) > MOST_WORDS:
        raise InputError(f"--shortcut takes at most {MOST_WORDS} words, not {len(words):,}.")
    for word, codes in zip(words, _word_codes(sheet, roles.inputs, words), strict=True):
        if not codes[train].any():
            raise InputError(f"No training example has the word {word!r}. Leave it out.")
        shortcuts[Shortcut(kind="word", name=word)] = codes
    return shortcuts


def _word_codes(sheet: Sheet, inputs: Sequence[str], words: Sequence[str]) -> np.ndarray:
    has = np.zeros((len(words), len(sheet)), np.int32)
    for name in inputs if words else ():
        cells, rows = distinct(sheet.columns[name], str)
        for into, pattern in zip(has, map(word_pattern, words), strict=True):
            into |= np.array([bool(pattern.search(cell)) for cell in cells])[rows]
    return has


def _column_codes(sheet: Sheet, name: str, train: np.ndarray, is_input: bool) -> np.ndarray:
    """Number a column's categories or deciles. A blank is a value of an input, and else unknown."""
    blank, (values, codes) = is_empty(sheet, name), distinct(sheet.columns[name], tidy)
    is_measured = name not in sheet.categorical and len(values) > BINS + 1
    readings = possible_readings(sheet, name, required=False) if is_measured else None
    if readings is not None:
        numbers = readings.values
        edges = np.unique(np.nanquantile(numbers[train], np.arange(1, BINS) / BINS))
        # A value that many rows share, such as zero, lies on an edge and gets its own code.
        codes = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, "right")
    codes = np.where(blank, 0 if is_input else UNKNOWN, codes + 1).astype(np.int32)
    marked = codes[train][codes[train] != UNKNOWN]
    count = len(np.unique(marked))
    if len(marked) < LEAST_MARKED or not 2 <= count <= min(MOST_VALUES, len(marked) / 2):
        raise InputError(
            f"The shortcut {name!r} has {count:,} values ({some(values, 3)}) in {len(marked):,} "
            f"training examples. Mark at least {LEAST_MARKED}, with 2 to {MOST_VALUES:,} values "
            "that repeat."
        )
    return codes
