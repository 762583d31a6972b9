"""Expands a table's column of dates, or of free text, into several inputs."""

import re
from collections import Counter

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mce.data.columns import Categories, Numbers
from mce.data.labels import is_empty
from mce.data.sheet import Sheet, distinct

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
# With no more values than this, a column of dates or phrases is one of categories.
FEW_VALUES = 31
MOST_WORDS, LEAST_USES, MOST_CELLS = 1000, 5, 200_000_000
DATE_PARTS = ("day", "month", "weekday", "hour")


class Dates(BaseModel, frozen=True):
    """Gives the days since 1970, the month, the weekday and the hour, in the time as written."""

    parts: tuple[str, ...] = DATE_PARTS

    def values(self, sheet: Sheet, name: str) -> np.ndarray:
        cells = sheet.columns[name].to_pandas().str.slice(0, 16)
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce")
        problem, fix = f"{name!r} holds no date", "Write it as 2024-01-31, or leave it empty."
        sheet.refuse(times.isna().to_numpy() & ~is_empty(sheet, name), name, problem, fix)
        days = (times - pd.Timestamp(0)).dt.days
        return np.stack([days, times.dt.month, times.dt.weekday, times.dt.hour], 1, dtype=float)

    def columns(self, trained: np.ndarray) -> list[Numbers | Categories]:
        spreads = zip(np.nanmean(trained, 0), np.nanstd(trained, 0), strict=True)
        return [Numbers(mean=mean, deviation=deviation or 1) for mean, deviation in spreads]


class Words(BaseModel, frozen=True):
    """Gives, for each of the commonest words, whether the text has it."""

    words: tuple[str, ...]

    @property
    def parts(self) -> tuple[str, ...]:
        return self.words

    def values(self, sheet: Sheet, name: str) -> np.ndarray:
        cells, rows = distinct(sheet.columns[name], str)
        places = {word: place for place, word in enumerate(self.words)}
        has = np.zeros((len(cells), len(places)), np.float32)
        for into, cell in zip(has, cells, strict=True):
            into[[places[word] for word in _words(cell) if word in places]] = 1
        return np.asarray(has[rows])

    def columns(self, trained: np.ndarray) -> list[Numbers | Categories]:
        return [Categories(levels=["present"])] * len(self.words)


def expansion(sheet: Sheet, name: str, train: np.ndarray) -> Dates | Words | None:
    if holds_dates(sheet, name) and not is_empty(sheet, name)[train].all():
        return Dates()
    if not holds_prose(sheet, name):
        return None
    texts = sheet.columns[name].take(train).to_pylist()
    uses = Counter(word for text in texts for word in _words(text))
    common = uses.most_common(min(MOST_WORDS, MOST_CELLS // len(sheet)))
    words = tuple(word for word, count in common if count >= LEAST_USES)
    return Words(words=words) if words else None


def holds_dates(sheet: Sheet, name: str) -> bool:
    cells = _varied_cells(sheet, name)
    return bool(cells) and sum(bool(ISO_DATE.fullmatch(cell)) for cell in cells) > 0.9 * len(cells)


def holds_prose(sheet: Sheet, name: str) -> bool:
    """Say whether most cells have four words or more, and at least a fifth of them differ."""
    cells = _varied_cells(sheet, name)
    is_long = 2 * sum(len(re.findall(r"[^\W\d]{2,}", cell)) > 3 for cell in cells) > len(cells)
    return is_long and 5 * len(set(cells)) > len(cells)


def _varied_cells(sheet: Sheet, name: str) -> list[str]:
    """Sample the filled cells, unless the column is declared as categories or has few values."""
    cells = sheet.main_cells(name)
    sample = [cell for cell in cells[:: max(1, len(cells) // 500)].to_pylist() if len(cell) > 9]
    is_varied = name not in sheet.categorical and 20 * len(sample) > min(len(cells), 500)
    return sample if is_varied and len(cells.unique()) > FEW_VALUES else []


def _words(text: str) -> dict[str, None]:
    return dict.fromkeys(re.findall(r"\w+", text.lower()))
