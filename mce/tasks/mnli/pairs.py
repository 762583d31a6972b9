"""Sentence pairs from JSONL, from tab-separated text and from Hugging Face's Parquet."""

import json
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from mce.data.files import DataFile
from mce.errors import InputError

LABELS = ("entailment", "neutral", "contradiction")
HEURISTICS = ("lexical_overlap", "subsequence", "constituent")
HANS_LABELS = ("entailment", "non-entailment")
NO_LABEL = ("-", "-1", "", "none")
# Each field's name in the original and GLUE files, and at Hugging Face.
FIELDS = {
    "premise": ("sentence1", "premise"),
    "hypothesis": ("sentence2", "hypothesis"),
    "label": ("gold_label", "label"),
}
Rows = Iterator[tuple[str, Mapping[str, object]]]


def read_pairs(files: Sequence[DataFile], hans: bool = False) -> tuple[pa.Table, int]:
    """The labelled pairs, and the number that had no gold label."""
    fields = FIELDS | ({"heuristic": ("heuristic",)} if hans else {})
    choices = {"label": HANS_LABELS if hans else LABELS, "heuristic": HEURISTICS}
    columns, dropped = {name: list[str | int]() for name in fields}, 0
    for file in files:
        reader = {"parquet": _parquet, "jsonl": _jsonl}.get(file.name.rpartition(".")[2], _tabs)
        for where, row in reader(file):
            cells = {name: _field(row, names, where) for name, names in fields.items()}
            if str(cells["label"]).strip().lower() in NO_LABEL:
                dropped += 1
                continue
            for name, cell in cells.items():
                columns[name].append(_checked(name, cell, choices.get(name), where))
    if not columns["label"]:
        raise InputError(f"{files[0]} has no labelled pairs. Get the file again.")
    return pa.table(columns), dropped


def _field(row: Mapping[str, object], names: Sequence[str], where: str) -> object:
    for name in names:
        if name in row:
            return row[name]
    raise InputError(f"{where} has no {' or '.join(names)}. Give the file as it is published.")


def _checked(name: str, cell: object, choices: Sequence[str] | None, where: str) -> str | int:
    if choices is None:
        if not isinstance(cell, str):
            raise InputError(f"{where}: the {name} is {cell!r}, not text. Mend or remove the row.")
        return cell.encode(errors="replace").decode().strip()  # JSON can hold half a character
    text = str(cell).strip().lower()
    if text not in choices:
        raise InputError(
            f"{where}: the {name} is {cell!r}. Write it as one of: {', '.join(choices)}."
        )
    return choices.index(text)


def _lines(file: DataFile) -> Iterator[tuple[str, str]]:
    with file.text() as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield f"{file}, line {number}", line.rstrip("\n")


def _jsonl(file: DataFile) -> Rows:
    for where, line in _lines(file):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise InputError(f"{where} is not a JSON object. If it is cut short, get it again.")
        yield where, row


def _tabs(file: DataFile) -> Rows:
    """There is no quoting: a quotation mark is part of the sentence."""
    lines = _lines(file)
    header = [name.strip() for name in next(lines, ("", ""))[1].split("\t")]
    for where, line in lines:
        cells = line.split("\t")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header. Remove the stray tab.")
        yield where, dict(zip(header, cells, strict=False))


def _parquet(file: DataFile) -> Rows:
    """Labels are numbers there. The file names them, or else they are in Hugging Face's order."""
    try:
        with file.binary() as content:
            source = pq.ParquetFile(pa.BufferReader(content.read()))
        known = {name for names in FIELDS.values() for name in names}
        table = source.read([name for name in source.schema_arrow.names if name in known])
        about = json.loads((source.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{file} is not a whole Parquet file ({error}). Get it again.") from error
    label = about.get("info", {}).get("features", {}).get("label", {})
    names = dict(enumerate(label.get("names") or LABELS))
    for number, row in enumerate(table.to_pylist(), 1):
        if "label" in row:
            row["label"] = names.get(row["label"], row["label"])
        yield f"{file}, row {number}", row
