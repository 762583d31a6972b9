"""Adds to a table's cues the pairs of columns that go with a label only together."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mce.cues.columns import ColumnFinder, Values
from mce.cues.cues import Cue, CueFinder, Holders, Row, Span

MOST_HALVES, HALVES_A_COLUMN, MOST_CLASSES, PAIRS_KEPT, ROWS_SEARCHED = 1000, 3, 10, 20, 10_000
# For each way to combine two cues, its words and whether it holds with neither, one or both.
WAYS = {
    "both {} and {}": (0, 0, 1),
    "neither {} nor {}": (1, 0, 0),
    "just one of {} and {}": (0, 1, 0),
    "both or neither of {} and {}": (1, 0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Pair(Cue):
    halves: tuple[Values, Values]
    holds: tuple[int, int, int]


class PairFinder(CueFinder[Values | Pair]):
    rows_tried, removal = ColumnFinder.rows_tried, ColumnFinder.removal

    def __init__(self, single: ColumnFinder, train: pa.Table) -> None:
        self.single, self.inputs, rows = single, single.inputs, train[:ROWS_SEARCHED]
        halves, has = _evenest(single, rows)
        self.cues, self._tried = (
            [*single.cues],
            len(single.cues) + len(WAYS) * len(halves) * (len(halves) - 1) // 2,
        )
        has = (has - has.mean(0)) / has.std(0).clip(1e-6)
        labels, strengths = rows["label"].to_numpy(), np.zeros((len(halves), len(halves)))
        for label in np.argsort(-np.bincount(labels))[:MOST_CLASSES]:
            excess = ((labels == label) - np.mean(labels == label)).astype(np.float32)
            strengths = np.maximum(strengths, np.abs((has.T * excess) @ has))
        places = np.array([half.place for half in halves])
        strengths *= places[:, None] < places
        for flat in np.argsort(-strengths, None)[: min(PAIRS_KEPT, np.count_nonzero(strengths))]:
            self.cues += _pairs(halves[flat // len(halves)], halves[flat % len(halves)])

    @property
    def tried(self) -> int:
        return self._tried

    def find(self, cues: Sequence[Values | Pair], rows: pa.Table) -> Iterator[Holders]:
        halves = [half for cue in cues for half in (cue.halves if isinstance(cue, Pair) else [cue])]
        holders = self.single.find(halves, rows)
        for cue in cues:
            if not isinstance(cue, Pair):
                yield next(holders)
                continue
            having, unknown = map(np.concatenate, zip(next(holders), next(holders), strict=True))
            has = np.take(cue.holds, np.bincount(having, minlength=len(rows)))
            has[unknown] = 0
            yield Holders(np.flatnonzero(has), np.unique(unknown))

    def without(self, cue: Values | Pair, rows: pa.Table, others: pa.Table) -> pa.Table:
        for half in cue.halves if isinstance(cue, Pair) else [cue]:
            rows = self.single.without(half, rows, others)
        return rows

    def show(self, row: Row, cue: Values | Pair | None) -> list[Span]:
        return self.single.show(row, cue.halves[0] if isinstance(cue, Pair) else cue)


def _evenest(single: ColumnFinder, rows: pa.Table) -> tuple[list[Values], np.ndarray]:
    """Pick each column's cues that part the rows most evenly, and mark the rows that have them."""
    chosen: list[tuple[Values, Holders]] = []
    columns = itertools.groupby(
        zip(single.cues, single.find(single.cues, rows), strict=True), lambda pair: pair[0].place
    )
    each = max(1, min(HALVES_A_COLUMN, MOST_HALVES // max(1, len(single.columns))))
    for _, cues in itertools.islice(columns, MOST_HALVES):
        one_sided = (pair for pair in cues if " and up to " not in pair[0].name)
        chosen += sorted(one_sided, key=lambda pair: abs(2 * len(pair[1].having) - len(rows)))[
            :each
        ]
    has = np.zeros((len(rows), len(chosen)), np.float32)
    for into, (_, holders) in zip(has.T, chosen, strict=True):
        into[holders.having] = 1
    return [cue for cue, _ in chosen], has


def _pairs(first: Values, second: Values) -> Iterator[Pair]:
    subject = f"{first.subject} together with {second.subject}"
    for words, holds in WAYS.items():
        yield Pair(
            name=words.format(first.name, second.name),
            subject=subject,
            family=f"{first.place} with {second.place}",
            flags=tuple(dict.fromkeys(first.flags + second.flags)),
            parts=(first.family, second.family),
            halves=(first, second),
            holds=holds,
        )
