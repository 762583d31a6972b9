"""A manifest as columns of text, whatever its format, and where each row came from."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.errors import InputError
from mce.remote import DataPath

MOST_ROWS, MOST_COLUMNS, ROWS_NAMED = 5_000_000, 10_000, 10
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
UNCOMPUTED = "#UNCOMPUTED!"  # stands for a formula that was saved without its value
CELL_ERRORS = ["#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
ColumnType = Literal["text", "float", "list"]


def plain_name(name: str) -> str:
    """`Image Path` and `image-path` are `image_path`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def tidy(text: str) -> str:
    """A spreadsheet may have written the whole number 1 as 1.0 or 1,00."""
    return re.sub(r"^([-+]?\d+)[.,]0{1,2}$", r"\1", unicodedata.normalize("NFC", text))


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few, for a message."""
    shown = ", ".join(name if len(name) <= 100 else f"{name[:100]}…" for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def check_size(name: str, rows: int, columns: int = 0) -> None:
    for count, most, noun in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if count > most:
            raise InputError(f"{name} has over {most:,} {noun}, which is the limit. Give a part.")


def distinct(column: pa.Array, tidy: Callable[[str], str]) -> tuple[list[str], np.ndarray]:
    """The different values once tidied, in order of appearance, and which each row has."""
    encoded, numbers = column.dictionary_encode(), dict[str, int]()
    renumbered = [numbers.setdefault(tidy(v), len(numbers)) for v in encoded.dictionary.to_pylist()]
    return list(numbers), np.array(renumbered, np.int64)[encoded.indices.to_numpy()]


def texts(values: Sequence[str], codes: np.ndarray) -> pa.Array:
    """The column that `distinct` would take apart into these."""
    return pa.array(values, pa.large_string()).take(codes)


@dataclass
class Part:
    """One file of a sheet. Its image paths start at `root`. `split` is as the user stated."""

    name: str
    columns: set[str]
    root: DataPath = field(default_factory=Path)
    split: str = ""


@dataclass
class Sheet:
    """Row i is line or record `rows[i]` of `parts[part_of[i]]`."""

    columns: dict[str, pa.Array]
    rows: np.ndarray
    parts: list[Part]
    part_of: np.ndarray
    main_part: int = 0
    has_header: bool = True
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    # Files that lay beside those that were read.
    unread: list[str] = field(default_factory=list)
    # The rest is by column. First, its name as it was spelt.
    titles: dict[str, str] = field(default_factory=dict)
    # For a column whose name had already occurred, the first of that name.
    repeats: dict[str, str] = field(default_factory=dict)
    # What a format with types, such as Parquet, held as text, as floats or as lists.
    types: dict[str, ColumnType] = field(default_factory=dict)
    # The columns that hold categories, whatever their values look like.
    categorical: set[str] = field(default_factory=set)
    # Image files inside the manifest. The column itself has their names.
    embedded: dict[str, pa.Array] = field(default_factory=dict)
    # What the numbers in a column stand for, where its file says so.
    class_names: dict[str, list[str]] = field(default_factory=dict)
    # The names of the splits, where the files or data sets were named after them.
    split_names: list[str] = field(default_factory=list)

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
        sheet = cls({}, np.asarray(rows), [Part(file, set())], np.zeros(len(rows), np.int32))
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            cells = column.cast(pa.large_string()).fill_null("")
            for invisible, plain in (("\u00a0", " "), ("\u200b", ""), ("\0", "")):
                cells = pc.replace_substring(cells, invisible, plain)
            cells = pc.utf8_trim_whitespace(cells)
            key = plain_name(name) or unnamed(index)
            if key in sheet.columns:
                sheet.repeats[f"{key}_({index + 1})"] = key
                key = f"{key}_({index + 1})"
            if name.strip() or pc.max(pc.binary_length(cells)).as_py():
                sheet.add(key, cells)
                sheet.titles[key] = name.strip()
        sheet.has_header = any(sheet.titles.values())
        return sheet

    def add(self, name: str, cells: pa.Array) -> None:
        self.columns[name] = cells
        for part in self.parts:
            part.columns.add(name)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def files(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def name(self) -> str:
        return some(self.files)

    @property
    def main(self) -> Part:
        """The file whose columns the others should have: the one for training."""
        return self.parts[self.main_part]

    def main_cells(self, column: str) -> pa.Array:
        bounds = np.array([self.main_part, self.main_part + 1], self.part_of.dtype)
        first, end = np.searchsorted(self.part_of, bounds).tolist()
        return self.columns[column][first:end]

    def start(self, column: str) -> list[str]:
        """Returns the first cells of the main file, to guess from."""
        return list(self.main_cells(column)[:200].to_pylist())

    def header_hint(self) -> str:
        """Returns advice to add to an error if the first row, unlike the others, has no number."""
        starts = [self.start(name) for name in self.columns]
        first, last = ([NUMBER.fullmatch(cells[row]) for cells in starts] for row in (0, -1))
        hint = f" If row {self.rows[0]} names the columns, give --header {self.rows[0]}."
        return hint if any(last) and not any(first) else ""

    def rename(self, old: Sequence[str], new: Sequence[str]) -> None:
        by_column: dict[str, Any]
        for by_column in (self.columns, self.embedded, self.class_names):
            pairs = zip(old, new, strict=True)
            by_column.update({to: by_column[name] for name, to in pairs if name in by_column})

    def renumbered(self, column: str, class_names: Sequence[str]) -> pa.Array:
        """Returns a column with each class numbered as in `class_names`, or else by its name."""
        ours = {str(number): name for number, name in enumerate(self.class_names.get(column, ()))}
        theirs = {name: str(number) for number, name in enumerate(class_names)}

        def renumber(cell: str) -> str:
            name = ours.get(cell, cell)
            return theirs.get(name, name)

        return texts(*distinct(self.columns[column], renumber))

    def with_column(self, name: str, cells: pa.Array) -> "Sheet":
        return dataclasses.replace(self, columns=self.columns | {name: cells})

    def take(self, rows: np.ndarray) -> "Sheet":
        """These rows, and the parts that have any of them."""
        kept, part_of = np.unique(self.part_of[rows], return_inverse=True)
        return dataclasses.replace(
            self,
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            embedded={name: files.take(rows) for name, files in self.embedded.items()},
            rows=self.rows[rows],
            parts=[self.parts[number] for number in kept],
            part_of=part_of,
            main_part=int((kept < self.main_part).sum()) % len(kept),
        )

    def require(self, columns: Iterable[str]) -> None:
        """Refuses a column that some file lacks."""
        for name in columns:
            for part in self.parts:
                if name not in part.columns:
                    raise InputError(
                        f"{part.name} lacks the column {name!r}. Add it, or leave that file out."
                    )

    def refuse_errors(self, columns: Iterable[str]) -> None:
        """Refuses the cells in which a spreadsheet's formula failed, or was never computed."""
        errors = pa.array([*CELL_ERRORS, UNCOMPUTED], pa.large_string())
        for name in columns:
            fix = (
                "Mend the formula, or open and save the file in a spreadsheet program, which "
                f"computes it. If the column is not needed, give --drop {name}."
            )
            failed = np.asarray(pc.is_in(self.columns[name], errors))
            self.refuse(failed, name, f"A formula in {name!r} has no value", fix)

    def where(self, index: int) -> str:
        return f"{self.parts[self.part_of[index]].name} row {self.rows[index]}"

    def listing(self, indices: Sequence[int] | np.ndarray, detail: Callable[[int], str]) -> str:
        """The first few of these rows, each with its detail."""
        named = "; ".join(f"{self.where(i)}{detail(i)}" for i in indices[:ROWS_NAMED])
        left = len(indices) - ROWS_NAMED
        return f"{named}; and {left:,} more" if left > 0 else named

    def refuse(self, bad: np.ndarray, column: str, problem: str, fix: str) -> None:
        """Raise if any row is `bad`, with its cell in `column`."""
        indices, cells = np.flatnonzero(bad), self.columns[column]
        if len(indices):
            listed = self.listing(indices, lambda i: f" ({cells[i].as_py()[:80]!r})")
            raise InputError(f"{problem}: {listed}. {fix}")


def stacked(sheets: Sequence[Sheet], main: int = 0) -> Sheet:
    """One sheet below another. A column that one of them lacks is empty there."""
    first = sheets[main]
    check_size(first.name, sum(map(len, sheets)))

    def column(pieces: list[pa.Array | None], kind: pa.DataType) -> pa.Array:
        empty = (pa.nulls(len(sheet), kind) for sheet in sheets)
        return pa.concat_arrays([b if a is None else a for a, b in zip(pieces, empty, strict=True)])

    whole = Sheet({}, np.concatenate([sheet.rows for sheet in sheets]), [], np.zeros(0))
    whole.has_header, whole.delimiter, part_of = first.has_header, first.delimiter, []
    for sheet in sheets:
        part_of.append(sheet.part_of.astype(np.int64) + len(whole.parts))
        if sheet is first:
            whole.main_part = len(whole.parts) + sheet.main_part
        whole.parts += sheet.parts
        whole.notes += sheet.notes
        whole.unread += sheet.unread
        whole.titles, whole.repeats = sheet.titles | whole.titles, sheet.repeats | whole.repeats
        whole.split_names += sheet.split_names
    whole.part_of = np.concatenate(part_of)
    for name in dict.fromkeys(name for sheet in (first, *sheets) for name in sheet.columns):
        # The first file to have a column, which is the main one if it can be, says what it holds.
        leader = next(sheet for sheet in (first, *sheets) if name in sheet.columns)
        cells = [sheet.columns.get(name) for sheet in sheets]
        class_names = leader.class_names.get(name, [])
        for place, sheet in enumerate(sheets):
            if name in sheet.columns and sheet.class_names.get(name, []) != class_names:
                if not class_names and all(map(NUMBER.fullmatch, leader.start(name))):
                    continue  # bare numbers have no names to match
                cells[place] = sheet.renumbered(name, class_names)
        whole.class_names |= {name: class_names} if class_names else {}
        whole.types |= {name: leader.types[name]} if name in leader.types else {}
        whole.categorical |= leader.categorical & {name}
        whole.columns[name] = column(cells, pa.large_string()).fill_null("")
    for name in {name for sheet in sheets for name in sheet.embedded}:
        whole.embedded[name] = column([s.embedded.get(name) for s in sheets], pa.large_binary())
    return whole
