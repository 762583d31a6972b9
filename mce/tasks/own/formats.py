"""One manifest file, recognised by its content; or the rows that a user's function returns."""

import codecs
import contextlib
import gc
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mce.errors import InputError
from mce.remote import DataPath
from mce.tasks.files import DataFile
from mce.tasks.own.delimited import read_delimited
from mce.tasks.own.sheet import MOST_ROWS, Sheet, check_size, plain_name

MOST_BYTES = 2 << 30
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Rows hold no cycles, and looking for some would take most of a large file's time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_no_collection()
def read_file(path: DataPath, known: Collection[str]) -> Sheet:
    try:
        with DataFile(path).binary() as file:
            content = file.read(MOST_BYTES + 1) if path.stat().st_size <= MOST_BYTES else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check --data.") from error
    if content is None or len(content) > MOST_BYTES:
        raise InputError(f"{path.name} is over the limit of 2 GiB. Give a part of it.")
    if content.startswith(b"PAR1"):
        sheet = _parquet(path.name, content)
    else:
        text, notes = decode(path.name, content)
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            sheet = from_records(path.name, _json(path.name, text))
        else:
            if '"' not in text and text.count("\n") > MOST_ROWS + 100:  # refuse without parsing
                check_size(path.name, MOST_ROWS + 1)
            sheet = read_delimited(path.name, text, known)
        sheet.notes += notes
    sheet.root = path.parent
    return sheet


def decode(name: str, content: bytes) -> tuple[str, list[str]]:
    """The text with plain newlines, and a note if its encoding was a guess."""
    start, notes = content[:400], []
    encoding = next((codec for mark, codec in MARKS.items() if start.startswith(mark)), "utf-8")
    if encoding == "utf-8" and start.count(0) > len(start) // 3:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        text = content.decode(encoding)
    except UnicodeError:
        text = content.decode("cp1252", "replace")
        if "\0" not in text and re.search(r"[^\0-\x7f]", content.decode("utf-8", "ignore")):
            raise InputError(
                f"{name} mixes encodings, or has a rare one. Save it as UTF-8."
            ) from None
        notes.append(f"{name} is not UTF-8, so it is read as Windows-1252.")
    if "\0" in text or content.startswith((b"PK\3\4", b"\xd0\xcf", b"\x80")):
        raise InputError(
            f"{name} is not text. Unpack it, or save it as CSV, TSV, JSON Lines or Parquet."
        )
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "\n").rstrip("\x1a"), notes


def from_object(name: str, rows: object) -> Sheet:
    """From an Arrow table, a data frame, a dict of columns or an iterable of dicts."""
    try:
        if isinstance(rows, Mapping) or hasattr(rows, "columns"):
            return from_arrow(name, pa.table(rows))
        if not isinstance(rows, Iterable):
            raise TypeError(f"it returned {rows!r:.40}")
        return from_records(name, enumerate(rows, 1))
    except (TypeError, pa.ArrowException) as error:
        raise InputError(
            f"{name} must return a table, a dict of columns or a list of dicts ({error})."
        ) from error


def from_records(name: str, records: Iterable[tuple[int, object]]) -> Sheet:
    columns, spelt, numbers = dict[str, list[str]](), dict[object, list[str]](), list[int]()
    types: dict[str, Literal["text", "float"]] = {}
    for number, record in records:
        if not isinstance(record, Mapping):
            raise InputError(f"{name} row {number} is not an object of named fields. Mend it.")
        for key, value in record.items():
            if (cells := spelt.get(key)) is None:
                cells = spelt[key] = columns.setdefault(plain_name(str(key)), [])
                check_size(name, 0, len(columns))
                if isinstance(value, str | float):
                    types[plain_name(str(key))] = "text" if isinstance(value, str) else "float"
            if len(cells) > len(numbers):
                raise InputError(f"{name} row {number} has two fields called {key!r}. Rename one.")
            cells += [""] * (len(numbers) - len(cells))
            cells.append(value if type(value) is str else _text(value))
        numbers.append(number)
        if len(numbers) > MOST_ROWS:
            check_size(name, len(numbers))
    padded = (cells + [""] * (len(numbers) - len(cells)) for cells in columns.values())
    try:
        sheet = Sheet.build(name, list(columns), map(pa.array, padded), numbers)
    except UnicodeError as error:
        raise InputError(f"{name} holds half a character ({error}). Mend that text.") from error
    sheet.types = types
    return sheet


def _text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _json(name: str, text: str) -> Iterator[tuple[int, object]]:
    number = 0
    try:
        if text.lstrip().startswith("["):
            yield from enumerate(json.loads(text), 1)
            return
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield number, json.loads(line)
    except (ValueError, RecursionError) as error:
        where = f"{name} row {number}" if number else name
        raise InputError(
            f"{where} is not whole JSON ({error}). Write one object a line, or one list of them."
        ) from None


def _parquet(name: str, content: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        check_size(name, file.metadata.num_rows, len(file.schema_arrow))
        return from_arrow(name, file.read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({error}). Save it again.") from error


def from_arrow(name: str, table: pa.Table) -> Sheet:
    names, columns, notes = [], [], []
    for title, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(column.cast(pa.large_string()).combine_chunks())
            names.append(title)
        except pa.ArrowException:
            notes.append(f"The column {title!r} is not read: it holds neither text nor numbers.")
    sheet = Sheet.build(name, names, columns, np.arange(1, len(table) + 1))
    sheet.notes = notes
    for field in table.schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_floating(kind):
            sheet.types[plain_name(field.name)] = "float"
        elif kind in (pa.string(), pa.large_string(), pa.string_view()):
            sheet.types[plain_name(field.name)] = "text"
    return sheet
