"""A table's input columns: the type and meaning that training gives each, and new values by it."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel

from mce.data.numbers import MISSING, possible_readings, refuse_as_ambiguous, usual_reading
from mce.data.sheet import NUMBER, Sheet, distinct, some, tidy
from mce.errors import InputError

MOST_LEVELS, MOST_DEVIATIONS = 100, 10
THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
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
    """A model of format 1 has no `spelling`."""

    mean: float
    deviation: float
    spelling: Spelling | None = None

    def read_new(self, sheet: Sheet, name: str) -> Read:
        was = self.spelling
        if was is not None and was.whole and (was.low, was.high) == (0, 1):
            found, codes = distinct(
                sheet.columns[name], lambda cell: _meaning(_category(cell), True)
            )
            if set(found) <= {"", "0", "1"}:
                values = np.array([float(value or "nan") for value in found])[codes]
                return Read(values, int(np.isnan(values).sum()))
        readings = possible_readings(sheet, name)
        assert readings is not None
        values, grouped = readings.values, readings.grouped
        if grouped is not None:
            whole = was is not None and was.whole
            if self._distance(grouped) < self._distance(values):
                values, settled = grouped, whole or readings.usual is grouped
            else:
                settled = not whole
            if not settled:
                refuse_as_ambiguous(sheet, name, readings)
        has_points = pc.any(pc.match_substring_regex(sheet.columns[name], THOUSANDS)).as_py()
        respelt = was is not None and (
            was.doubtful or was.percent != _has_percent(sheet, name) or (was.whole and has_points)
        )
        if respelt and self._distance(values) > 1:
            raise InputError(
                f"{name!r} is not spelt as in training, where it was about {self.mean:.3g}: here "
                f"it starts with {sheet.start(name)[0]!r}. Write its % or its thousands as there."
            )
        if was is None:
            far = np.abs(values - self.mean) > MOST_DEVIATIONS * self.deviation
        else:
            far = np.abs(values - (was.low + was.high) / 2) > was.high - was.low
        return Read(values, int(np.isnan(values).sum()), far=int(far.sum()))

    def _distance(self, values: np.ndarray) -> float:
        """By how many powers of ten their size differs from the training values'."""
        known = values[np.abs(values) > 0]
        if not len(known):
            return 0.0
        size = math.sqrt(np.square(known).mean())
        return abs(math.log10(size / math.hypot(self.mean, self.deviation)))


class Categories(BaseModel, frozen=True):
    """A category is stored as its place among the `levels`, from 1, and any other as 0."""

    levels: list[str]

    def read(self, sheet: Sheet, name: str) -> np.ndarray:
        found, codes = distinct(sheet.columns[name], _category)
        places = {level: place for place, level in enumerate(self.levels, 1)}
        return np.asarray(np.array([places.get(value, 0) for value in found])[codes])

    def read_new(self, sheet: Sheet, name: str) -> Read:
        """A value that is no level is taken for the one level of which it is another spelling."""
        found, codes = distinct(sheet.columns[name], _category)
        yes_or_no = set(self.levels) - {""} <= YES_OR_NO.keys()
        keys = [_meaning(level, yes_or_no) for level in self.levels]
        by_meaning = {key: place for place, key in enumerate(keys, 1) if keys.count(key) == 1}
        exact = {level: place for place, level in enumerate(self.levels, 1)}
        places = np.array(
            [exact.get(v) or by_meaning.get(_meaning(v, yes_or_no), 0) for v in found]
        )
        is_missing = np.array([not value for value in found])
        is_unseen = (places == 0) & ~is_missing
        if not places[~is_missing].any():
            self._refuse_another_form(name, [value for value in found if value], yes_or_no)
        return Read(places[codes], int(is_missing[codes].sum()), unseen=int(is_unseen[codes].sum()))

    def _refuse_another_form(self, name: str, unseen: list[str], yes_or_no: bool) -> None:
        """Dates in another order, or codes where training had words, are no new categories."""
        levels = [level for level in self.levels if level not in MISSING]
        if not (levels and unseen):
            return
        forms = set(map(_form, levels))
        have_digits = all(re.search(r"\d", level) for level in levels)
        are_codes = all(map(NUMBER.fullmatch, unseen))
        if yes_or_no or ((have_digits or are_codes) and forms.isdisjoint(map(_form, unseen))):
            raise InputError(
                f"{name!r} is not spelt as in training: it has {some(unseen, 3)}, where that had "
                f"{some(levels, 3)}. Write it as it was there."
            )


def learn_column(
    sheet: Sheet, name: str, train: np.ndarray
) -> tuple[Numbers | Categories, np.ndarray]:
    """The column's type, from its `train` rows, and all its values."""
    readings = None if name in sheet.categorical else possible_readings(sheet, name, False)
    if readings is not None:
        values = usual_reading(sheet, name, readings)
        known = values[train][~np.isnan(values[train])]
        if len(known):
            spelling = Spelling(
                low=known.min(),
                high=known.max(),
                whole=bool((known == known.round()).all()),
                percent=_has_percent(sheet, name),
                doubtful=readings.grouped is not None,
            )
            mean, deviation = float(known.mean()), float(known.std()) or 1.0
            return Numbers(mean=mean, deviation=deviation, spelling=spelling), values
    found, codes = distinct(sheet.columns[name], _category)
    counts = np.bincount(codes[train], minlength=len(found))
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    kept = commonest[counts[commonest] > 1]
    if counts[kept].sum() < len(train) / 2:
        sheet.notes.append(
            f"Warning: {name!r} is read as categories, and most are too rare to use."
        )
    column = Categories(levels=sorted(found[index] for index in kept))
    return column, column.read(sheet, name)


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


def _has_percent(sheet: Sheet, name: str) -> bool:
    return bool(pc.any(pc.match_substring(sheet.columns[name], "%")).as_py())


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
