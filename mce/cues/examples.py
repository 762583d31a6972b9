"""The examples that an audit shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mce.cues.cues import C, CueFinder, Excerpt, Row

# The most examples of a cue with another label.
AGAINST = 2


class Example(NamedTuple):
    """`remark` says what else there is to know, such as the split."""

    where: str
    content: Excerpt
    label: str
    remark: str

    @property
    def is_picture(self) -> bool:
        return isinstance(self.content, bytes)


def example(finder: CueFinder[C], row: Row, cue: C | None, label: str, remark: str) -> Example:
    where = row.get("file") or f"{row['in']} row {row['row']}"
    return Example(str(where), finder.show(row, cue), label, remark)


def examples_of(
    finder: CueFinder[C],
    cue: C,
    label: int,
    holders: dict[str, tuple[pa.Table, np.ndarray]],
    labels: Sequence[str],
) -> list[Example]:
    """Training examples of the cue with its label, then some of any split with another label.

    `holders` has, for each split in the order of preference, its rows and which have the cue.
    """

    def some(split: str, agreeing: bool, count: int) -> list[Example]:
        rows, having = holders[split]
        chosen = having[(rows["label"].to_numpy()[having] == label) == agreeing]
        spread = chosen[:: max(1, len(chosen) // max(count, 1))][:count]
        found = rows.take(spread).to_pylist()
        return [example(finder, row, cue, labels[row["label"]], split) for row in found]

    against: list[Example] = []
    for split in holders:
        against += some(split, False, AGAINST - len(against))
    return some("train", True, finder.examples_shown - len(against)) + against
