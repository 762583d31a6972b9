"""A cue is something that an example has or lacks. Each kind of data has a finder of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

Row: TypeAlias = Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class Cue:
    """`name` is such as "the column age over 60", and `subject` is then "the column age".

    The cues of a `family` are variants of one idea, so only the best for a label is listed.
    `column` is the input that `--drop` would leave out. `unmeasured` marks the lack of a value.
    `flags` name it to `--shortcut`, if any can. One that is made of other families' cues, its
    `parts`, counts only if it says more than those do together. A model's `guess` counts only for
    the label that it guesses.
    """

    name: str
    subject: str
    family: str
    column: str | None = None
    unmeasured: bool = False
    flags: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    members: frozenset[str] = frozenset()
    guess: int | None = None

    def repeats(self, listed: Iterable["Cue"]) -> bool:
        """Say whether it is a set that shares a member with one that is listed already."""
        return bool(self.members) and any(self.members & cue.members for cue in listed)


class Holders(NamedTuple):
    """The numbers of the rows that have a cue, and of those of which that cannot be said."""

    having: np.ndarray
    unknown: np.ndarray = np.zeros(0, int)

    def lacking(self, rows: int) -> np.ndarray:
        return np.setdiff1d(np.arange(rows), np.concatenate(self))


class Span(NamedTuple):
    text: str
    marked: bool = False


# Some text, or a picture's file.
Excerpt: TypeAlias = list[Span] | bytes
C = TypeVar("C", bound=Cue)


class CueFinder(ABC, Generic[C]):
    """It is made from training rows. If their labels pick its `cues`, `tried` counts them all."""

    # How many rows the models are run on for each cue.
    rows_tried: ClassVar[int]
    examples_shown: ClassVar[int] = 4
    # For a reader: what `without` does.
    removal: ClassVar[str]

    cues: list[C]
    # The stored columns that the models read.
    inputs: list[str]

    @property
    def tried(self) -> int:
        return len(self.cues)

    @abstractmethod
    def find(self, cues: Sequence[C], rows: pa.Table) -> Iterator[Holders]:
        """For each of the cues in turn."""

    @abstractmethod
    def without(self, cue: C, rows: pa.Table, others: pa.Table) -> pa.Table | None:
        """Give the `inputs` of rows once their cue is gone, or None if it cannot be taken away.

        `others` are as many rows that lack it.
        """

    @abstractmethod
    def show(self, row: Row, cue: C | None) -> Excerpt:
        """A little of an example, with its cue marked."""
