"""A cue is something that an example has or lacks. Each kind of data has a finder of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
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
    """

    name: str
    subject: str
    family: str
    column: str | None = None
    unmeasured: bool = False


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
    """It is made from training rows, and never reads a label: the tests of `cues` rely on that."""

    # How many rows the models are run on for each cue.
    rows_tried: ClassVar[int]
    examples_shown: ClassVar[int] = 4
    # For a reader: what `without` does.
    removal: ClassVar[str]

    cues: list[C]
    # The stored columns that the models read.
    inputs: list[str]

    @abstractmethod
    def find(self, cues: Sequence[C], rows: pa.Table) -> Iterator[Holders]:
        """For each of the cues in turn."""

    @abstractmethod
    def without(self, cue: C, rows: pa.Table, others: pa.Table) -> pa.Table:
        """The `inputs` of rows with the cue, once it is gone. `others` are as many that lack it."""

    @abstractmethod
    def show(self, row: Row, cue: C | None) -> Excerpt:
        """A little of an example, with its cue marked."""
