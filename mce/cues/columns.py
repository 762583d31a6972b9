"""Cues in a table: a column's value or range, or that it was not measured."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.cues.cues import Cue, CueFinder, Holders, Row, Span
from mce.data.columns import Categories, Numbers

# With no more values than this, a column of numbers may hold codes, so each value is tried.
FEW_VALUES = 10
TAILS, MIDDLES = (0.05, *np.arange(1, 10) / 10, 0.95), (0.2, 0.4, 0.6, 0.8)
LEAST_PLACEHOLDERS, COLUMNS_SHOWN, CHARACTERS_SHOWN = 5, 5, 40


@dataclass(frozen=True, kw_only=True)
class Values(Cue):
    """The stored values over `low` and up to `high` of the column at `place`; without them, NaN."""

    place: int
    low: float | None = None
    high: float | None = None


class ColumnFinder(CueFinder[Values]):
    rows_tried = 200
    removal = "the cell is swapped for that of a row without the cue"

    def __init__(
        self,
        names: Sequence[str],
        columns: Sequence[Numbers | Categories],
        train: pa.Table,
        parts: Sequence[str] = (),
    ) -> None:
        """`parts` says which part of its input each column is, if that was expanded."""
        self.sources, self.parts = names, parts or [""] * len(names)
        self.names = [
            f"{name}[{part}]" if part else name
            for name, part in zip(names, self.parts, strict=True)
        ]
        self.columns, self.inputs = columns, ["values"]
        self.placeholders: dict[int, list[float]] = {}
        self.cues = []
        for place, (column, values) in enumerate(zip(columns, _by_column(train), strict=True)):
            if isinstance(column, Categories):
                self.cues += self._categories(place, column)
            else:
                self.placeholders[place] = placeholders(values)
                self.cues += self._numbers(place, values)

    def find(self, cues: Sequence[Values], rows: pa.Table) -> Iterator[Holders]:
        """A range is compared only with measured values, or it would echo the lack of them."""
        table = _by_column(rows)
        for place, of_column in itertools.groupby(cues, lambda cue: cue.place):
            values = table[place]
            measured = self._measured(place, values)
            unknown = np.flatnonzero(~measured)
            for cue in of_column:
                if cue.low is None or cue.high is None:
                    has = np.isnan(values)
                else:
                    has = (values > cue.low) & (values <= cue.high)
                if cue.unmeasured:
                    yield Holders(np.flatnonzero(has))
                else:
                    yield Holders(np.flatnonzero(has & measured), unknown)

    def without(self, cue: Values, rows: pa.Table, others: pa.Table) -> pa.Table:
        table = _by_column(rows)
        table[cue.place] = _by_column(others)[cue.place]
        return pa.table({"values": pa.FixedSizeListArray.from_arrays(table.T.ravel(), len(table))})

    def show(self, row: Row, cue: Values | None) -> list[Span]:
        """The cue's cell, and its neighbours."""
        values, marked = np.asarray(row["values"]), None if cue is None else cue.place
        first = max(0, min((marked or 0) - COLUMNS_SHOWN // 2, len(values) - COLUMNS_SHOWN))
        spans = []
        for place in range(first, min(first + COLUMNS_SHOWN, len(values))):
            cell = f"{self.names[place]}: {self._cell(place, values[place])}"
            spans += [Span(cell, place == marked), Span("\n")]
        return spans[:-1]

    def _categories(self, place: int, column: Categories) -> Iterator[Values]:
        for code, level in enumerate(column.levels, 1):
            words = f"= {self._cell(place, code)}" if level else "missing"
            yield self._cue(place, words, *_only(code), unmeasured=not level)

    def _numbers(self, place: int, values: np.ndarray) -> Iterator[Values]:
        if np.isnan(values).any():
            yield self._cue(place, "missing", None, None, unmeasured=True)
        for value in self.placeholders[place]:
            words = f"= {_number(value)} (unmeasured?)"
            yield self._cue(place, words, *_only(value), unmeasured=True)

        known = values[self._measured(place, values)]
        distinct, counts = np.unique(known, return_counts=True)
        if len(distinct) < 2:
            return
        few = len(distinct) <= FEW_VALUES
        for value in distinct if few else distinct[counts > len(known) / FEW_VALUES]:
            yield self._cue(place, f"= {_number(value)}", *_only(value))
        # A range of one value is that value over again.
        for edge in distinct[:-1] if few else _edges(known, TAILS):
            if (distinct <= edge).sum() > 1:
                yield self._cue(place, f"up to {_number(edge)}", -math.inf, edge)
            if (distinct > edge).sum() > 1:
                yield self._cue(place, f"over {_number(edge)}", edge, math.inf)
        for low, high in itertools.combinations([] if few else _edges(known, MIDDLES), 2):
            yield self._cue(place, f"over {_number(low)} and up to {_number(high)}", low, high)

    def _cue(
        self,
        place: int,
        words: str,
        low: float | None,
        high: float | None,
        unmeasured: bool = False,
    ) -> Values:
        name, part = self.names[place], self.parts[place]
        is_word = part and isinstance(self.columns[place], Categories)
        subject = re.sub(r"^the column column_", "column ", f"the column {name}")
        return Values(
            name=f"{subject} {words}",
            subject=f"an unmeasured value in {subject}" if unmeasured else subject,
            family=f"{place} {words}" if unmeasured else str(place),
            column=self.sources[place],
            flags=(f"words:{part}" if is_word else f"column:{self.sources[place]}",),
            unmeasured=unmeasured,
            place=place,
            low=low,
            high=high,
        )

    def _measured(self, place: int, values: np.ndarray) -> np.ndarray:
        column = self.columns[place]
        if isinstance(column, Categories):
            codes = [code for code, level in enumerate(column.levels, 1) if not level]
            return ~np.isin(values, codes)
        return ~(np.isnan(values) | np.isin(values, self.placeholders[place]))

    def _cell(self, place: int, value: float) -> str:
        column = self.columns[place]
        if isinstance(column, Numbers):
            return "(missing)" if np.isnan(value) else _number(value)
        level = (column.levels[int(value) - 1] or "(missing)") if value else "(rare)"
        return level if len(level) <= CHARACTERS_SHOWN else f"{level[:CHARACTERS_SHOWN]}…"


def placeholders(values: np.ndarray) -> list[float]:
    """Numbers that seem to stand for "not measured", as a weight of 0 or an age of 999 does.

    Such a number is the least or the greatest, is repeated, and lies further from all the rest than
    their standard deviation.
    """
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) <= FEW_VALUES:
        return []
    found = []
    for end, neighbour in ((0, 1), (-1, -2)):
        gap = abs(float(distinct[end]) - float(distinct[neighbour]))
        spread = known[known != distinct[end]].std(dtype=float)
        if counts[end] >= LEAST_PLACEHOLDERS and gap > spread:
            found.append(float(distinct[end]))
    return found


def _by_column(rows: pa.Table) -> np.ndarray:
    """A copy of the cells, K×N."""
    flat = rows["values"].combine_chunks().flatten().to_numpy()
    return np.array(flat.reshape(len(rows), -1).T, order="C")


def _edges(known: np.ndarray, shares: Sequence[float]) -> list[float]:
    """Quantiles, rounded to be read: to about a hundredth of the range that they span."""
    edges = np.quantile(known, shares, method="lower").astype(float)
    if np.ptp(edges):
        edges = edges.round(2 - math.floor(math.log10(np.ptp(edges))))
    return list(map(float, np.unique(edges.astype(np.float32))))


def _only(value: float) -> tuple[float, float]:
    """The range that holds this number and no other, in the single precision of the store."""
    return float(np.nextafter(np.float32(value), np.float32(-np.inf))), float(value)


def _number(value: float) -> str:
    return np.format_float_positional(np.float32(value), trim="-")
