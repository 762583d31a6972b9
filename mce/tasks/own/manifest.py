"""What `--data` names: a file, a folder of files or of classes, a function, or frames."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from mce.errors import InputError, MissingDataError
from mce.plugins import is_import_path, load_function, users_code
from mce.remote import DataPath, data_path, reader_pool
from mce.tasks.files import visible
from mce.tasks.own.formats import decode, from_object, from_records, read_file
from mce.tasks.own.frames import from_frame, is_frame
from mce.tasks.own.partition import SPLIT_WORDS
from mce.tasks.own.sheet import Sheet, plain_name

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"
Manifest: TypeAlias = "Table | Mapping[str, Table]"
MANIFESTS = (".csv", ".tsv", ".jsonl", ".json", ".parquet")
IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
LOOSE_FILES = {"image": IMAGES, "text": (".txt",), "table": ()}


def open_manifest(
    data: "Manifest | None", kind: str, known: Collection[str], labelled: bool
) -> Sheet:
    """From a path or a frame, or a dict from split to either."""
    if data is None:
        raise InputError(f"--task {kind} needs --data: a manifest file, a folder, or a frame.")
    if isinstance(data, Mapping):
        return _open_splits(data, kind, known, labelled)
    if is_frame(data):
        return from_frame("frame", data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a path, a pandas DataFrame, or a dict "
            "from split to either."
        )
    return _open_path(os.fspath(data), kind, known, labelled)


def _open_splits(
    parts: Mapping[str, "Table"], kind: str, known: Collection[str], labelled: bool
) -> Sheet:
    if not parts:
        raise InputError('The dict of data is empty. Give at least {"train": ...}.')
    sheets = []
    for split, part in parts.items():
        if plain_name(str(split)) not in SPLIT_WORDS:
            raise InputError(
                f"{split!r} is not a split. Write train, val or test; or id_dev, ood_dev, id_test "
                "or ood_test. If the dict holds columns, give pandas.DataFrame(data) instead."
            )
        sheet = open_manifest(part, kind, known, labelled)
        sheet.files = [f"{file} ({split})" for file in sheet.files]
        sheet.columns.pop("split", None)
        sheets.append(sheet)
    return _joined(sheets, list(parts))


def _open_path(data: str, kind: str, known: Collection[str], labelled: bool) -> Sheet:
    path = data_path(data)
    if not path.exists() and is_import_path(data):
        with users_code(data):
            rows = load_function(data)()
            return from_frame(data, rows) if is_frame(rows) else from_object(data, rows)
    if not path.exists():
        raise MissingDataError(f"There is no {path}. Check --data.")
    if not path.is_dir():
        if kind == "image" and not labelled and path.suffix.lower() in IMAGES:
            return _loose(path.parent, [path.name], kind, labelled)
        return read_file(path, known)

    files = [e for e in visible(path) if e.name.lower().removesuffix(".gz").endswith(MANIFESTS)]
    stems = {file: plain_name(file.name.partition(".")[0]) for file in files}
    named = [file for file in files if stems[file] in ("metadata", "manifest")]
    if by_split := [file for file in files if stems[file] in SPLIT_WORDS and not named]:
        return _joined([read_file(file, known) for file in by_split], [stems[f] for f in by_split])
    loose = [] if named else list(_walk(path))
    if any(_is_of_kind(name, kind) for name in loose):
        return _loose(path, loose, kind, labelled)
    if len(named or files) != 1:
        raise MissingDataError(
            f"{path} holds no metadata.csv, no train.csv and no folder of {kind} files for each "
            "class. Name the manifest itself as --data."
        )
    return read_file((named or files)[0], known)


def _walk(folder: DataPath) -> Iterator[str]:
    """The paths from here of a folder's files, and then of its subfolders'."""
    subfolders = []
    for entry in visible(folder):
        if entry.is_dir():
            subfolders.append(entry)
        elif entry.name.lower() not in ("thumbs.db", "desktop.ini"):
            yield entry.name
    for subfolder in subfolders:
        if not subfolder.name.startswith("__MAC"):
            yield from (f"{subfolder.name}/{name}" for name in _walk(subfolder))


def _is_of_kind(name: str, kind: str) -> bool:
    return PurePosixPath(name).suffix.lower() in LOOSE_FILES[kind]


def _loose(root: DataPath, files: list[str], kind: str, labelled: bool) -> Sheet:
    """CLASS/FILE or SPLIT/CLASS/FILE, with any folders below the class's."""
    records, others = [], []
    for file in files:
        parts, record = file.split("/"), {"file": file}
        if labelled and len(parts) > 2 and plain_name(parts[0]) in SPLIT_WORDS:
            record["split"], parts = parts[0], parts[1:]
        if not _is_of_kind(file, kind) or (labelled and len(parts) < 2):
            others.append(file)
            continue
        if kind == "text":
            record["text"] = ""  # holds the column's place
        records.append(record | ({"label": parts[0]} if labelled else {}))
    if kind == "text":
        with reader_pool(root) as pool:
            contents = pool.map(lambda record: (root / record["file"]).read_bytes(), records)
            for record, content in zip(records, contents, strict=True):
                record["text"] = decode(record["file"], content)[0]
    if not records:
        raise InputError(f"The files in {root} have no labels. Put each class in its own folder.")
    sheet = from_records(root.name, enumerate(records, 1))
    sheet.root = root
    if others:
        sheet.notes.append(
            f"Warning: {len(others):,} files are of another kind or in no class's folder, and are "
            f"not read: {', '.join(others[:5])}{', ...' * (len(others) > 5)}."
        )
    return sheet


def _joined(sheets: list[Sheet], splits: list[str]) -> Sheet:
    """One sheet from those of several splits."""
    first = sheets[0]
    for sheet in sheets:
        if different := sorted(sheet.columns.keys() ^ first.columns.keys()):
            raise InputError(
                f"Only one of {first.name} and {sheet.name} has the column {different[0]!r}. "
                "Give them the same columns, or name one file as --data."
            )
    columns = {name: pa.concat_arrays([s.columns[name] for s in sheets]) for name in first.columns}
    sheet_of = np.repeat(np.arange(len(sheets)), [len(sheet) for sheet in sheets])
    files, file_of, roots = list[str](), [], list[DataPath]()
    for sheet in sheets:
        file_of.append(sheet.file_of.astype(np.int64) + len(files))
        files += sheet.files
        roots += sheet.roots or [sheet.root for _ in sheet.files]
    return Sheet(
        columns | {"split": pa.array(splits, pa.large_string()).take(sheet_of)},
        np.concatenate([sheet.rows for sheet in sheets]),
        files,
        np.concatenate(file_of),
        first.root,
        first.delimiter,
        [note for sheet in sheets for note in sheet.notes],
        roots if len(set(map(str, roots))) > 1 else [],
        first.types,
    )
