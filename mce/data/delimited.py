"""CSV and TSV as people save them: which delimiter, and whether quotes are CSV's."""

import contextlib
import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Iterator

from mce.data.grid import SAMPLE_ROWS, Hints, Row, from_rows, usual_width
from mce.data.sheet import NUMBER, Sheet
from mce.errors import InputError

# The earlier wins a tie, since decimal commas make the comma look regular too.
DELIMITERS = "\t;|,"
ONE_COLUMN = "\x1f"


def read_delimited(file: str, text: str, hints: Hints) -> Sheet:
    declared = re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE)  # Excel's hint
    if declared:
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _delimiter(text[: 1 << 22], hints)
    text = text.rstrip("\n")
    if delimiter == " ":
        text = re.sub(r" +$", "", text, flags=re.MULTILINE)
    return from_rows(file, _rows(file, text, delimiter), hints, delimiter)


def _parse(text: str, delimiter: str, blank: bool = False, **options: int) -> Iterator[Row]:
    """Yields each row with the line on which it starts. Empty ones come only with `blank`."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, **options)  # type: ignore[arg-type]
    start = 1
    try:
        for cells in reader:
            if blank or "".join(cells).strip():
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(start, str(error)) from None


def _rows(file: str, text: str, delimiter: str) -> Iterator[Row]:
    """Quotes are CSV's where that reading is sound, and otherwise part of the text."""
    try:
        quoting = csv.QUOTE_MINIMAL if '"' not in text else _quoting(text, delimiter)
        yield from _parse(text, delimiter, blank=True, quoting=quoting)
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
        return [number for number, _ in _parse(text, delimiter, False, **options)]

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


def _delimiter(start: str, hints: Hints) -> str:
    scores = {ONE_COLUMN: (False, 0.5)}
    for delimiter in DELIMITERS:
        quoting = csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL
        rows: list[list[str]] = []
        with contextlib.suppress(csv.Error):
            for _, cells in itertools.islice(
                _parse(start, delimiter, quoting=quoting), SAMPLE_ROWS
            ):
                rows.append(cells)
        width, share = usual_width(rows)
        named = any(len(row) > 1 and hints.names_any(row) for row in rows[:5])
        if named or width > 1:
            scores[delimiter] = (named, share)
    best = max(scores, key=scores.__getitem__)
    first = start.lstrip().partition("\n")[0]
    if not scores[best][0] and hints.names_any([first]):
        return ONE_COLUMN
    if best == ONE_COLUMN and hints.kind != "text" and _is_set_in_spaces(start):
        return " "
    return best


def _is_set_in_spaces(start: str) -> bool:
    """Below any title and header, lines of equally many words, with numbers in one place."""
    rows = [line.split() for line in start.split("\n", SAMPLE_ROWS)[2:-1] if line.strip()]
    width, share = usual_width(rows)
    columns = zip(*rows, strict=False)
    return width > 1 and share == 1 and any(all(map(NUMBER.fullmatch, c)) for c in columns)
