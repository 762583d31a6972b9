"""CSV and TSV as people save them: any common delimiter, with a title or without a header."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator

import pyarrow as pa

from mce.errors import InputError
from mce.tasks.own.sheet import Sheet, check_size, plain_name, unnamed

# The earlier wins a tie, since decimal commas make the comma look regular too.
DELIMITERS = "\t;|,"
ONE_COLUMN = "\x1f"
SAMPLE_ROWS, CELLS_AT_ONCE = 200, 200_000
NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
Row = tuple[int, list[str]]


def read_delimited(file: str, text: str, known: Collection[str]) -> Sheet:
    """`known` holds names that only a header would have."""
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # Excel's hint
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _delimiter(text, known)
    rows, notes = _rows(file, text, delimiter), list[str]()
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    width = _usual_width([cells for _, cells in sample])[0]
    while sample and _is_title(sample[0][1], width, known):
        notes.append(f"{file} row {sample.pop(0)[0]} is read as a title, not as data.")
    names = None
    if sample and _is_header([cells for _, cells in sample], known):
        names = sample.pop(0)[1]
        width = max(width, max(index for index, name in enumerate(names, 1) if name.strip()))

    numbers, parts = list[int](), [list[pa.Array]() for _ in range(width)]
    body = itertools.chain(sample, rows)
    while chunk := list(itertools.islice(body, 1 + CELLS_AT_ONCE // width)):
        kept = [cells[:width] for _, cells in chunk if cells != names]
        for number, cells in chunk:
            if cells == names:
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
    if names is None:
        notes.append(f"{file} has no header, so its columns are {unnamed(0)} and so on.")
    sheet.delimiter, sheet.notes = delimiter, notes
    return sheet


def _parse(text: str, delimiter: str, **options: int) -> Iterator[Row]:
    """Rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **options)  # type: ignore[arg-type]
    start = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(start, str(error)) from None


def _rows(file: str, text: str, delimiter: str) -> Iterator[Row]:
    """Quotes are CSV's where that reading is sound, and otherwise part of the text."""
    try:
        quoting = csv.QUOTE_MINIMAL if '"' not in text else _quoting(text, delimiter)
        yield from _parse(text, delimiter, quoting=quoting)
    except csv.Error as error:
        raise InputError(
            f"{file} row {error.args[0]} has a quote that is not closed, or a cell of over "
            f"{csv.field_size_limit():,} characters. Mend it; a quote inside a cell is doubled."
        ) from None


def _quoting(text: str, delimiter: str) -> int:
    if delimiter != "\t":
        with contextlib.suppress(csv.Error):
            deque(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True), maxlen=0)
            return csv.QUOTE_MINIMAL

    def lines(**options: int) -> list[int]:
        return [number for number, _ in _parse(text, delimiter, **options)]

    try:
        strict: list[int] | csv.Error = lines(strict=True)
    except csv.Error as error:
        strict = error
    if delimiter == "\t":  # many TSV files have no quoting, and sentences that open with a quote
        raw = [(n, len(cells)) for n, cells in _parse(text, "\t", quoting=csv.QUOTE_NONE)]
        widths = [width for _, width in itertools.dropwhile(lambda row: row[1] == 1, raw)]
        if len(set(widths)) == 1 and strict != [number for number, _ in raw]:
            return csv.QUOTE_NONE
    # A space after a closing quote is harmless, as long as no quote has swallowed a line.
    if isinstance(strict, csv.Error) and lines() != lines(quoting=csv.QUOTE_NONE):
        raise strict
    return csv.QUOTE_MINIMAL


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the rows that have it."""
    counts = Counter(map(len, rows))
    width = max(counts, key=lambda n: (counts[n], n), default=1)
    return width, counts[width] / max(1, len(rows))


def _delimiter(text: str, known: Collection[str]) -> str:
    start, scores = text[: 1 << 20], {ONE_COLUMN: (False, 0.5)}
    for delimiter in DELIMITERS:
        quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):
            for _, cells in itertools.islice(
                _parse(start, delimiter, quoting=quoting), SAMPLE_ROWS
            ):
                rows.append(cells)
        width, share = _usual_width(rows)
        named = any(len(row) > 1 and _names_any(row, known) for row in rows[:5])
        if named or width > 1:
            scores[delimiter] = (named, share)
    best = max(scores, key=scores.__getitem__)
    first = start.lstrip().partition("\n")[0]
    return ONE_COLUMN if not scores[best][0] and _names_any([first], known) else best


def _names_any(cells: list[str], known: Collection[str]) -> bool:
    return any(plain_name(cell).strip('"') in known for cell in cells)


def _is_title(cells: list[str], width: int, known: Collection[str]) -> bool:
    filled = sum(bool(cell.strip()) for cell in cells)
    if width == 1 or (len(cells) > 1 and _names_any(cells, known)):
        return False
    return filled == 1 or len(cells) < width or cells[0].startswith("# ")


def _is_header(rows: list[list[str]], known: Collection[str]) -> bool:
    """A first row is data if one of its cells is a number, or occurs again in its column."""
    first = [cell.strip() for cell in rows[0]]
    below = [row for row in rows[1:] if row != rows[0]]
    repeated = any(
        cell and cell == other.strip()
        for row in below
        for cell, other in zip(first, row, strict=False)
    )
    if _names_any(first, known):
        return not repeated or sum(plain_name(cell) in known for cell in first) > 1
    return len(first) > 1 and not (repeated or any(map(NUMBER.fullmatch, first)))
