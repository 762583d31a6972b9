"""Rows of cells, from a CSV or a spreadsheet: which is a title, which the header and which data."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import pyarrow as pa

from mce.data.sheet import IMAGES, NUMBER, Sheet, check_size, plain_name, unnamed
from mce.errors import InputError

SAMPLE_ROWS = 200
CELLS_AT_ONCE = 10_000  # larger chunks are slower to turn into columns
# A row's number in its file, and its cells.
Row = tuple[int, list[str]]


class Hints(NamedTuple):
    """`known` holds names that only a header would have. `header` is `--header`.

    With `keep_rows`, which is for prediction, every row below the header is data, even if empty.
    """

    kind: str
    known: Collection[str]
    header: bool | int | None = None
    keep_rows: bool = False

    def names_any(self, cells: list[str]) -> bool:
        return any(plain_name(cell).strip('"') in self.known for cell in cells)

    def knowing(self, sheet: Sheet) -> "Hints":
        """For the next file of the same data."""
        names = {name for name, title in sheet.titles.items() if title and not title.isdecimal()}
        return self._replace(known={*self.known, *names})


def from_rows(file: str, rows: Iterator[Row], hints: Hints, delimiter: str = "") -> Sheet:
    rows, ahead = itertools.tee(rows)
    sample = list(itertools.islice(filter(_is_filled, ahead), SAMPLE_ROWS))
    del ahead  # or it would hold on to every row
    titles, header, width = _layout(sample, hints, delimiter)
    notes = [f"{file} row {number} is read as a title, not as data." for number in titles]
    names, last_above = None, max(titles, default=0)
    if header is not None:
        last_above, names = header
        width = max(width, max(index for index, name in enumerate(names, 1) if name.strip()))
    body: Iterator[Row] = itertools.dropwhile(lambda row: row[0] <= last_above, rows)
    if hints.keep_rows:  # a blank line is a row only where that is how an empty cell is written
        body = (
            (n, cells or [""])
            for n, cells in body
            if width == 1 or len(cells) > 1 or "".join(cells).strip()
        )
    else:
        body = filter(_is_filled, body)
    repeated = None if hints.keep_rows and width == 1 else names

    numbers, parts = list[int](), [list[pa.Array]() for _ in range(width)]
    while chunk := list(itertools.islice(body, SAMPLE_ROWS + CELLS_AT_ONCE // width)):
        kept = [cells[:width] for _, cells in chunk if cells != repeated]
        for number, cells in chunk:
            if cells == repeated:
                notes.append(f"{file} row {number} repeats the header, and is not read as data.")
            elif len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                numbers.append(number)
            else:
                raise InputError(
                    f"{file} row {number} has {len(cells)} cells, and the others have {width}. "
                    f"Mend or remove it; a cell that holds {delimiter!r} needs double quotes."
                )
        check_size(file, len(numbers), width)
        for part, column in zip(parts, zip(*kept, strict=True), strict=False):
            part.append(pa.array(column, pa.large_string()))
    columns = (pa.concat_arrays(part) for part in parts)
    sheet = Sheet.build(file, [*(names or []), *[""] * width][:width], columns, numbers)
    if names is None and hints.header is None:
        notes.append(
            f"{file} has no header, so its columns are {unnamed(0)} and so on. "
            "If it has one, give --header yes."
        )
    sheet.delimiter, sheet.notes = delimiter, notes
    return sheet


def _is_filled(row: Row) -> bool:
    return bool("".join(row[1]).strip())


def _layout(sample: list[Row], hints: Hints, delimiter: str) -> tuple[list[int], Row | None, int]:
    """Returns the numbers of the rows that are titles, the header if any, and the usual width."""
    rows = [cells for _, cells in sample]
    width = usual_width(rows)[0]
    if type(hints.header) is int:
        start = sum(number < hints.header for number, _ in sample)
    else:
        lower = [n for n in range(1, min(5, len(rows))) if _is_lower_header(rows[n:], hints)]
        start = max(lower, default=0)
        while start < len(rows):
            if _lacks_a_name_for_the_rows(rows[start], rows[start + 1 :], width, hints, delimiter):
                rows[start].insert(0, "")
            elif _is_title(rows[start], width, hints):
                start += 1
                continue
            break
    has_header = start < len(rows) and _is_header(rows[start:], hints)
    titles = [number for number, _ in sample[:start]] if has_header or not hints.keep_rows else []
    return titles, sample[start] if has_header else None, width


def _is_lower_header(rows: list[list[str]], hints: Hints) -> bool:
    """Says whether a row below another names the columns, as under codes or merged headings."""
    first, *below = rows
    if hints.header is False or len(below) < 10 or not hints.names_any(first):
        return False
    columns = list(zip(*below, strict=False))
    return (
        not any(map(NUMBER.fullmatch, first))
        and not any(cell in column for cell, column in zip(first, columns, strict=False))
        and any(all(map(NUMBER.fullmatch, column)) for column in columns)
    )


def usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda n: (counts[n], n), default=1)
    return width, counts[width] / max(1, len(rows))


def _lacks_a_name_for_the_rows(
    top: list[str], below: list[list[str]], width: int, hints: Hints, delimiter: str
) -> bool:
    """R's `write.table` and CelebA start each row with a name, and leave it out of the header."""
    if len(top) != width - 1 or any(map(NUMBER.fullmatch, top)) or hints.header is False:
        return False
    if not (delimiter == " " or hints.names_any(top)) or not below or hints.names_any(below[0]):
        return False
    return len({row[0] for row in below}) == len(below) and any(row[-1].strip() for row in below)


def _is_title(cells: list[str], width: int, hints: Hints) -> bool:
    filled = sum(bool(cell.strip()) for cell in cells)
    if width == 1 or (len(cells) > 1 and hints.names_any(cells)):
        return False
    return filled == 1 or len(cells) < width or cells[0].startswith("# ")


def _is_header(rows: list[list[str]], hints: Hints) -> bool:
    """A first row is data if it is like the rest: a cell of it occurs again, or is a number."""
    if hints.header is not None:
        return bool(hints.header)
    first = [cell.strip() for cell in rows[0]]
    below = [row for row in rows[1:] if row != rows[0] and len(row) >= len(first)]
    columns = [{row[index].strip() for row in below} for index in range(len(first))]
    repeated = any(cell and cell in column for cell, column in zip(first, columns, strict=True))
    if hints.names_any(first):
        return not repeated or sum(plain_name(cell) in hints.known for cell in first) > 1
    if repeated or any(cell.lower().endswith(IMAGES) for cell in first):
        return False
    if len(first) == 1:
        return bool(below) and not _is_value(first[0]) and all(map(_is_value, columns[0]))
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    # Years may be names. Then a column of a few values, such as the label, starts with another.
    has_few_values = any(0 < len(column) <= len(below) / 10 for column in columns)
    return not numbers or (has_few_values and all(map(str.isdecimal, numbers)))


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.lower().endswith(IMAGES)
