"""A table's input columns: the type and meaning that training gives each, and new values by it."""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy
from pydantic import BaseModel

from mce.data.identifiers import is_fraction
from mce.data.labels import WHOLE
from mce.data.numbers import (
    MISSING,
    Readings,
    possible_readings,
    refuse_as_ambiguous,
    usual_reading,
)
from mce.data.sheet import NUMBER, Sheet, distinct, some, texts, tidy

MOST_LEVELS, MOST_DEVIATIONS = 10_000, 10
THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
DATE = re.compile(r"y\W+[9a]\W+9|[9a]\W+[9a]\W+y|9/9/9")  # of what `_form` returns
# The commonest levels, and any with enough rows, are kept whatever their labels are.
COMMONEST_LEVELS, ENOUGH_ROWS = 100, 30
YES_OR_NO = dict.fromkeys(("true", "t", "yes", "y", "1"), "1")
YES_OR_NO |= dict.fromkeys(("false", "f", "no", "n", "0"), "0")


class Read(NamedTuple):
    """A new column as the model takes it, and how many of its cells are odd in each way."""

    values: np.ndarray
    missing: int
    far: int = 0
    unseen: int = 0


class Spelling(BaseModel, frozen=True):
    """Of the training values. They are `doubtful` if they could be read 1,000 times as large."""

    low: float
    high: float
    whole: bool
    percent: bool
    doubtful: bool


class Numbers(BaseModel, frozen=True):
    """A column of numbers. Without a `spelling`, only its mean and deviation are known."""

    mean: float
    deviation: float
    spelling: Spelling | None = None

    def read_new(self, sheet: Sheet, name: str) -> Read:
        """Reads new values. Whatever is settled by the training values is settled row by row."""
        was, cells = self.spelling, sheet.columns[name]
        whole = was is not None and was.whole
        if was is not None and whole and (was.low, was.high) == (0, 1):
            cells = texts(*distinct(cells, lambda cell: _meaning(_category(cell), True)))
        readings = possible_readings(sheet.with_column(name, cells), name)
        assert readings is not None
        values, grouped = readings.values, readings.grouped
        if grouped is not None:
            differ = np.abs(values - grouped) > 0
            as_decimal = ~self._is_far(values) & ((values == values.round()) | (not whole))
            as_grouped = ~self._is_far(grouped) | (whole & (values != values.round()))
            unsettled = differ & (as_decimal == as_grouped)
            # Where both readings fit, or neither, the file's delimiter says which mark is usual.
            has_points_only = sheet.delimiter in ("", ",")
            if not has_points_only and not (was is not None and was.doubtful):
                unusual = _matches(cells, ",") != (sheet.delimiter == ";")
                refuse_as_ambiguous(sheet, name, unsettled & unusual)
            values = np.where(np.where(unsettled, has_points_only, as_grouped), grouped, values)
        far = self._is_far(values)
        if was is not None:
            percent, is_off = _matches(cells, "%"), self._distance(values) > 1
            if was.percent:  # 0.45 for 45%
                respelt = ~percent & is_off & (np.abs(values) <= 1)
            else:  # 45% for 0.45
                respelt = percent & (is_off | (was.high <= 1))
            respelt |= was.doubtful & far & is_off
            respelt |= whole & is_off & _matches(cells, THOUSANDS) & (values != values.round())
            problem = f"{name!r} is not spelt as in training, where it was about {self.mean:.3g}"
            sheet.refuse(respelt, name, problem, "Write its % or its thousands as there.")
        return Read(values, int(np.isnan(values).sum()), far=int(far.sum()))

    def _is_far(self, values: np.ndarray) -> np.ndarray:
        if self.spelling is None:
            return np.asarray(np.abs(values - self.mean) > MOST_DEVIATIONS * self.deviation)
        low, high = self.spelling.low, self.spelling.high
        return np.asarray(np.abs(values - (low + high) / 2) > high - low)

    def _distance(self, values: np.ndarray) -> np.ndarray:
        """Returns by how many powers of ten each value's size differs from the training values'."""
        size = math.hypot(self.mean, self.deviation)
        return np.asarray(np.abs(np.log10(np.where(values == 0, size, np.abs(values)) / size)))


class Categories(BaseModel, frozen=True):
    """A category is stored as its place among the `levels`, from 1, and any other as 0.

    If the levels are numbers that the training file had names for, those are the `class_names`.
    """

    levels: list[str]
    class_names: list[str] | None = None

    def read_new(self, sheet: Sheet, name: str) -> Read:
        """Reads new values. One that is another spelling of a level is taken for that level."""
        cells, their_names = sheet.columns[name], map(_category, sheet.class_names.get(name, ()))
        if self.class_names or not set(self.levels).isdisjoint(their_names):
            cells = sheet.renumbered(name, self.class_names or ())
        values, codes = distinct(cells, _category)
        yes_or_no = set(self.levels) - {""} <= YES_OR_NO.keys()
        keys = [_meaning(level, yes_or_no) for level in self.levels]
        counts = Counter(keys)
        by_meaning = {key: place for place, key in enumerate(keys, 1) if counts[key] == 1}
        exact = {level: place for place, level in enumerate(self.levels, 1)}
        places = np.array(
            [exact.get(v) or by_meaning.get(_meaning(v, yes_or_no), 0) for v in values]
        )
        is_missing = np.array([not value for value in values])
        is_unseen = (places == 0) & ~is_missing
        sheet.refuse(
            (is_unseen & self._have_another_form(values))[codes],
            name,
            f"{name!r} is not spelt as in training, which had {some(self.levels, 3)}",
            "Write it as it was there.",
        )
        return Read(places[codes], int(is_missing[codes].sum()), unseen=int(is_unseen[codes].sum()))

    def _have_another_form(self, values: list[str]) -> np.ndarray:
        """Finds what is no new category, such as a date in another order or a code for a word."""
        levels = {level for level in self.levels if level not in MISSING}
        forms = set(map(_form, levels))
        if levels == {"true", "false"}:
            return np.array([value not in MISSING for value in values])
        if levels and all(DATE.match(form) for form in forms):
            return np.array(
                [bool(re.search("[9y]", f)) and f not in forms for f in map(_form, values)]
            )
        are_words = bool(levels) and not any(re.search("[9y]", form) for form in forms)
        return np.array([are_words and _form(value) == "9" for value in values])


def learn_column(
    sheet: Sheet, name: str, train: np.ndarray, labels: np.ndarray
) -> tuple[Numbers | Categories, np.ndarray]:
    """Returns the column's type, from what is declared and its `train` rows, and all its values."""
    is_declared = name in sheet.categorical
    if not is_declared and sheet.types.get(name) != "text":
        readings = possible_readings(sheet, name, required=False)
        if readings is not None and not np.isnan(readings.values[train]).all():
            return _learn_numbers(sheet, name, train, readings)
    values, codes = distinct(sheet.columns[name], _category)
    counts = np.bincount(codes[train], minlength=len(values))
    kept = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    kept = kept[counts[kept] > 1]
    if counts[kept].sum() < len(train) / 2:
        if not is_declared and _are_measurements(sheet.start(name)):
            readings = possible_readings(sheet, name)
            assert readings is not None
            return _learn_numbers(sheet, name, train, readings)
        sheet.notes.append(
            f"Warning: {name!r} is read as categories, and most occur too rarely to learn from."
        )
    if len(kept) > COMMONEST_LEVELS:
        rarer = np.isin(codes[train], kept[COMMONEST_LEVELS:])
        least = _rows_worth_a_level(codes[train][rarer], labels[train][rarer])
        kept = kept[: max(COMMONEST_LEVELS, (counts[kept] >= least).sum())]
    column = Categories(
        levels=sorted(values[index] for index in kept), class_names=sheet.class_names.get(name)
    )
    places = {level: place for place, level in enumerate(column.levels, 1)}
    return column, np.array([places.get(value, 0) for value in values])[codes]


def _rows_worth_a_level(codes: np.ndarray, labels: np.ndarray) -> float:
    """Returns from how many rows a level's labels hold more signal than noise.

    That is the variance within levels over that between them, estimated from chi-squared. Rarer
    levels are merged, since a network would only memorise their rows.
    """
    counts = scipy.stats.contingency.crosstab(codes, labels).count
    if min(counts.shape) < 2:
        return 0
    test = scipy.stats.chi2_contingency(counts, correction=False)
    between = (test.statistic - test.dof) / (counts.shape[1] - 1) / len(codes)
    return float(1 / max(between, 1 / ENOUGH_ROWS))


def _are_measurements(cells: list[str]) -> bool:
    """Says whether rare texts are numbers. Codes are whole, and are padded or equally long."""
    cells = [cell for cell in cells if cell.lower() not in MISSING]
    are_whole = all(re.fullmatch(WHOLE, cell) for cell in cells)
    return 2 * sum(map(is_fraction, cells)) > len(cells) or (
        are_whole and len(set(map(len, cells))) > 1
    )


def _learn_numbers(
    sheet: Sheet, name: str, train: np.ndarray, readings: Readings
) -> tuple[Numbers, np.ndarray]:
    values = usual_reading(sheet, name, readings)
    known = values[train][~np.isnan(values[train])]
    spelling = Spelling(
        low=known.min(),
        high=known.max(),
        whole=bool((known == known.round()).all()),
        percent=bool(_matches(sheet.columns[name], "%").any()),
        doubtful=readings.grouped is not None,
    )
    mean, deviation = float(known.mean()), float(known.std()) or 1.0
    return Numbers(mean=mean, deviation=deviation, spelling=spelling), values


def oddities(read: dict[str, Read]) -> list[str]:
    """Warnings about a new table's columns."""
    kinds = {
        "unseen": "categories that training had rarely or never",
        "far": "numbers far outside the training range",
        "missing": "missing values",
    }
    notes = []
    for kind, words in kinds.items():
        counts = {name: getattr(column, kind) for name, column in read.items()}
        listed = [f"{count:,} in {name!r}" for name, count in counts.items() if count]
        if listed:
            notes.append(f"Warning: there are {words}: {some(listed, 10)}.")
    return notes


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))


def _category(text: str) -> str:
    plain = tidy(text).casefold()
    return "" if plain in MISSING and plain not in ("none", "na", "-") else plain


def _meaning(value: str, yes_or_no: bool) -> str:
    """Without what programs add or drop: spaces, leading zeros, and midnight after a date."""
    plain = " ".join(unicodedata.normalize("NFKC", value).split())
    plain = re.sub(r"[ t]00:00(:00(\.0+)?)?z?$|^0+(?=\d+$)", "", plain)
    if plain in MISSING:
        return ""
    return YES_OR_NO.get(plain, plain) if yes_or_no else plain


def _form(value: str) -> str:
    """`2024-01-31` is `y-9-9`, and `Jan 31` is `a 9`."""
    if NUMBER.fullmatch(value) and value.count(".") < 2:
        return "9"
    words = re.sub(r"[^\W\d_]+", "a", value)
    return re.sub(r"\d+", "9", re.sub(r"\b\d{4}\b", "y", words))
