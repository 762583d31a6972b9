"""A manifest as columns of text, whatever its format, and where each row came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.errors import InputError
from mce.remote import DataPath

if TYPE_CHECKING:
    from mce.tasks.own.pictures import Pictures

MOST_ROWS, MOST_COLUMNS, ROWS_NAMED = 5_000_000, 10_000, 10


def plain_name(name: str) -> str:
    """`Image Path` and `image-path` are `image_path`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def check_size(name: str, rows: int, columns: int = 0) -> None:
    for count, most, noun in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if count > most:
            raise InputError(f"{name} has over {most:,} {noun}, which is the limit. Give a part.")


def distinct(column: pa.Array, tidy: Callable[[str], str]) -> tuple[list[str], np.ndarray]:
    """The different values once tidied, in order of appearance, and which each row has."""
    encoded, numbers = column.dictionary_encode(), dict[str, int]()
    renumbered = [numbers.setdefault(tidy(v), len(numbers)) for v in encoded.dictionary.to_pylist()]
    return list(numbers), np.array(renumbered, np.int64)[encoded.indices.to_numpy()]


class Memory(TypedDict, total=False):
    """What a task has worked out from the rows, and needs again."""

    numbers: dict[str, np.ndarray]
    pictures: "Pictures"


@dataclass
class Sheet:
    """Row i is line or record `rows[i]` of `files[file_of[i]]`.

    Image paths start at `root`, or if the files lie in different folders, at each one's `roots`.
    `types` has the columns that a format with types, such as Parquet, held as text or as floats.
    """

    columns: dict[str, pa.Array]
    rows: np.ndarray
    files: list[str]
    file_of: np.ndarray
    root: DataPath = field(default_factory=Path)
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    roots: list[DataPath] = field(default_factory=list)
    types: dict[str, Literal["text", "float"]] = field(default_factory=dict)
    memory: Memory = field(default_factory=lambda: Memory())

    @classmethod
    def build(
        cls,
        file: str,
        names: Sequence[str],
        columns: Iterable[pa.Array],
        rows: Sequence[int] | np.ndarray,
    ) -> "Sheet":
        """Cells are trimmed. A column with neither a name nor a value is left out."""
        check_size(file, len(rows), len(names))
        if not len(rows):
            raise InputError(f"{file} has no rows of data. Give a file with examples.")
        found = {}
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            cells = column.cast(pa.large_string()).fill_null("")
            for invisible, plain in (("\u00a0", " "), ("\u200b", ""), ("\0", "")):
                cells = pc.replace_substring(cells, invisible, plain)
            cells = pc.utf8_trim_whitespace(cells)
            if (key := plain_name(name) or unnamed(index)) in found:
                raise InputError(f"{file} has two columns called {name.strip()!r}. Rename one.")
            if name.strip() or pc.max(pc.binary_length(cells)).as_py():
                found[key] = cells
        return cls(found, np.asarray(rows), [file], np.zeros(len(rows), np.int32))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def name(self) -> str:
        return ", ".join(self.files)

    @property
    def has_header(self) -> bool:
        return not all(re.fullmatch(r"column_\d+", name) for name in self.columns)

    def where(self, index: int) -> str:
        return f"{self.files[self.file_of[index]]} row {self.rows[index]}"

    def listing(self, indices: Sequence[int] | np.ndarray, detail: Callable[[int], str]) -> str:
        """The first few of these rows, each with its detail."""
        named = "; ".join(f"{self.where(i)}{detail(i)}" for i in indices[:ROWS_NAMED])
        return named + f"; and {len(indices) - ROWS_NAMED:,} more" * (len(indices) > ROWS_NAMED)

    def refuse(self, bad: np.ndarray, column: str, problem: str, fix: str) -> None:
        """Raise if any row is `bad`, with its cell in `column`."""
        if len(indices := np.flatnonzero(bad)):
            cells = self.columns[column]
            listed = self.listing(indices, lambda i: f" ({cells[i].as_py()[:80]!r})")
            raise InputError(f"{problem}: {listed}. {fix}")
