"""One manifest file, recognised by its content."""

import contextlib
import gc
import itertools
import re
from collections.abc import Iterator

from mce.data.arff_files import is_arff, read_arff
from mce.data.arrow import read_parquet
from mce.data.decoding import decode
from mce.data.delimited import read_delimited
from mce.data.files import CHUNK, DataFile
from mce.data.frames import read_arrays
from mce.data.grid import Hints
from mce.data.records import is_json, read_fasttext, read_json
from mce.data.sheet import MOST_ROWS, Sheet, check_size
from mce.data.workbooks import read_workbook
from mce.errors import InputError
from mce.remote import DataPath

MOST_BYTES = 2 << 30
SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx", ".xls", ".ods", ".arff")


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
def read_file(path: DataPath, hints: Hints, name: str = "", tab: str | None = None) -> Sheet:
    """Messages call the file `name`. `tab` is one of a workbook's sheets."""
    name = name or path.name
    try:
        with DataFile(path).binary() as file:
            # One read of the limit would reserve that much memory, however small the file.
            parts = itertools.islice(iter(lambda: file.read(CHUNK), b""), MOST_BYTES // CHUNK + 1)
            content = b"".join(parts) if path.stat().st_size <= MOST_BYTES else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check --data.") from error
    if content is None or len(content) > MOST_BYTES:
        raise InputError(f"{name} is over the limit of 2 GiB. Give a part of it.")
    if content.startswith(b"PAR1"):
        sheet = read_parquet(name, content)
    elif re.match(rb"(?s)\x93NUMPY|PK\x03\x04.{26}[^/]{1,200}?\.npy", content):
        sheet = read_arrays(name, content)
    elif content.startswith((b"PK\3\4", b"\xd0\xcf")):
        sheet = read_workbook(name, content, hints, tab)
    elif re.match(rb"\x80[\2-\5]", content):
        raise InputError(f"{name} is a pickle, which is never opened. Save it as Parquet or CSV.")
    else:
        text, notes = decode(name, content)
        sheet = _read_text(name, text, hints)
        sheet.notes += notes
    sheet.parts[0].root = path.parent
    return sheet


def _read_text(name: str, text: str, hints: Hints) -> Sheet:
    if is_json(text):
        return read_json(name, text)
    if re.match(r"\s*__label__\S+[ \t]", text):
        return read_fasttext(name, text)
    if is_arff(text):
        return read_arff(name, text)
    if '"' not in text and text.count("\n") > MOST_ROWS + 100:  # refuse without parsing
        check_size(name, MOST_ROWS + 1)
    return read_delimited(name, text, hints)
