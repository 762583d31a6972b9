"""What `--data` names: a file, a folder, a function, a frame or a data set; or one a split."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from mce.data import class_folders, hugging_face
from mce.data.arrow import from_arrow
from mce.data.folders import read_folder
from mce.data.formats import SUFFIXES, read_file
from mce.data.frames import VECTOR, from_arrays, from_frame, is_frame
from mce.data.grid import Hints
from mce.data.options import DataOptions, header_row
from mce.data.records import from_records
from mce.data.roles import known_names
from mce.data.sheet import Sheet, plain_name, stacked, texts
from mce.data.splits import split_name
from mce.errors import InputError, MissingDataError
from mce.plugins import is_import_path, load_function, users_code
from mce.remote import data_path

if TYPE_CHECKING:
    from pandas import DataFrame

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"
# In a dict, the split "" is for data that says its own splits.
Manifest: TypeAlias = "Table | Mapping[str, Table | Sequence[Table]]"


def open_manifest(
    data: "Manifest | None", kind: str, options: DataOptions, labelled: bool = True
) -> Sheet:
    if data is None:
        raise InputError(f"--task {kind} needs --data: a manifest file, a folder, or a frame.")
    hints = Hints(kind, known_names(options), header_row(options), keep_rows=not labelled)
    if not isinstance(data, Mapping):
        return _open(data, hints, options, labelled)
    if not data:
        raise InputError('The dict of data is empty. Give at least {"train": ...}.')
    sheets = []
    for split in sorted(data, key=lambda split: plain_name(str(split)) not in ("", "train")):
        given, name = data[split], split_name(str(split)) if split != "" else ""
        is_several = isinstance(given, list | tuple) and not _is_labelled_array(given)
        for table in given if is_several else [given]:
            sheet = _open(table, hints, options, labelled)
            for part in sheet.parts:
                part.name, part.split = f"{part.name} ({split})" if name else part.name, name
            sheets.append(sheet)
            hints = hints.knowing(sheet)
    return stacked(sheets)


def _open(data: object, hints: Hints, options: DataOptions, labelled: bool) -> Sheet:
    if isinstance(data, str | os.PathLike):
        return _open_path(os.fspath(data), hints, options, labelled)
    if is_frame(data):
        return from_frame("frame", data)
    if _is_labelled_array(data):
        return from_arrays("arrays", dict(zip((VECTOR, "label"), data, strict=True)))
    if isinstance(data, np.ndarray) and not labelled:
        return from_arrays("array", {VECTOR: data})
    if hugging_face.is_dataset(data):
        return hugging_face.from_dataset("dataset", data)
    raise InputError(
        f"The data is a {type(data).__name__}. Give a path, a pandas DataFrame, a `datasets` data "
        "set, a pair (array, labels), or a dict from split to one of those. "
        "For a dict of columns, give DataFrame(data)."
    )


def _is_labelled_array(data: object) -> TypeGuard[tuple[object, object]]:
    return isinstance(data, tuple) and len(data) == 2 and hasattr(data[0], "dtype")


def _open_path(data: str, hints: Hints, options: DataOptions, labelled: bool) -> Sheet:
    if data.startswith(hugging_face.HUB):
        if data.lower().removesuffix(".gz").endswith((*SUFFIXES, ".txt")):
            return read_file(hugging_face.download_from_hub(data), hints)
        return _from_object(data, hugging_face.load_from_hub(data))
    path = data_path(data)
    if path.is_dir():
        if any((path / name).is_file() for name in hugging_face.SAVED):
            return _from_object(path.name, hugging_face.load_saved(str(path)))
        return read_folder(path, hints, options, labelled)
    if path.exists():
        if hints.kind == "image" and not labelled and class_folders.is_of_kind(data, "image"):
            return class_folders.read_unlabelled(path.parent, [path.name], "image")
        return read_file(path, hints)
    if is_import_path(data):
        with users_code(data):
            return _from_object(data, load_function(data)())
    workbook, _, tab = data.rpartition("#")
    if workbook and data_path(workbook).is_file():
        return read_file(data_path(workbook), hints, tab=tab)
    on_the_hub = re.fullmatch(r"[\w-]+/[\w-]+", data) and not path.parent.exists()
    hint = f" For a data set on the Hugging Face Hub, write hf://{data}." if on_the_hub else ""
    raise MissingDataError(f"There is no {path}. Check --data.{hint}")


def _from_object(name: str, rows: object) -> Sheet:
    """From a frame, an Arrow table, data sets, a dict of columns or an iterable of dicts."""
    if is_frame(rows):
        return from_frame(name, rows)
    if hugging_face.is_dataset(rows):
        return hugging_face.from_dataset(name, rows)
    if isinstance(rows, Mapping) and rows and all(map(hugging_face.is_dataset, rows.values())):
        sheets = [hugging_face.from_dataset(f"{name} ({key})", part) for key, part in rows.items()]
        for split, sheet in zip(rows, sheets, strict=True):
            sheet.add("split", texts([str(split)], np.zeros(len(sheet), np.int64)))
            sheet.split_names = [str(split)]
        return stacked(sheets)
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
