"""Columns from a second file, matched to the rows by a key."""

import contextlib
import re
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.data.files import visible
from mce.data.formats import SUFFIXES, read_file
from mce.data.grid import Hints
from mce.data.manifest import open_manifest
from mce.data.options import DataOptions, shortcut_items, single
from mce.data.roles import SPLIT_NAMES, known_names, named_columns
from mce.data.sheet import Sheet, distinct, plain_name, texts, tidy
from mce.data.splits import SPLIT_NUMBERS, SPLIT_WORDS
from mce.errors import InputError


def join_files(sheet: Sheet, options: DataOptions) -> None:
    """Add the columns of each `--join`."""
    on = single(options, "on")
    if on and not options.get("join"):
        raise InputError("--on names the key of --join. Give that too.")
    for path in options.get("join", ()):
        names = [*options.get("label", ()), *options.get("group", ()), *(on or "").split("=")]
        other = open_manifest(path, "table", {"input": [*names, *sheet.titles.values()]})
        theirs_on = plain_name((on or "").rpartition("=")[2])
        if other.columns.keys() >= {"manifest", "row"} and theirs_on not in other.columns:
            ours, theirs, places = "row", "row", _places_by_row(sheet, other)
        else:
            ours, theirs = _keys(sheet, other, on)
            places = _places(sheet, ours, other, theirs)
        lacking = int((places < 0).sum())
        if lacking == len(sheet):
            raise InputError(
                f"No {ours!r} of {sheet.name} is a {theirs!r} of {other.name}. "
                "Name the key with --on COLUMN, or --on COLUMN=THEIRS."
            )
        _add(sheet, other, theirs, places)
        sheet.notes.append(f"{other.name} is joined on {ours!r}.")
        if lacking and other.columns.keys().isdisjoint(shortcut_items(options, "column")):
            sheet.notes.append(f"Warning: {other.name} has nothing for {lacking:,} of the rows.")


def join_published_splits(sheet: Sheet, kind: str, options: DataOptions) -> None:
    """CelebA keeps its splits in a file of their own. One is taken if it lists exactly our rows."""
    (part, *more), has_splits = sheet.parts, sheet.columns.keys() & set(SPLIT_NAMES)
    if (
        more
        or part.split
        or has_splits
        or "split" in options
        or not (part.root / part.name).exists()
    ):
        return
    for file in visible(part.root):
        name = file.name.lower()
        if re.search("partition|split", name) and name.endswith((*SUFFIXES, ".txt")):
            with contextlib.suppress(InputError):
                other = read_file(file, Hints(kind, known_names({})))
                ours, theirs = _keys(sheet, other, None)
                places = _places(sheet, ours, other, theirs)
                if len(other) == len(sheet) and places.min() >= 0 and _holds_splits(other, theirs):
                    _add(sheet, other, theirs, places)
                    sheet.notes.append(f"The splits are those of {file.name}, joined on {ours!r}.")
                    return


def _holds_splits(other: Sheet, key: str) -> bool:
    rest = [name for name in other.columns if name != key]
    words = distinct(other.columns[rest[0]], plain_name)[0] if len(rest) == 1 else [""]
    return set(words) <= {*SPLIT_WORDS, *SPLIT_NUMBERS}


def _keys(sheet: Sheet, other: Sheet, on: str | None) -> tuple[str, str]:
    """Unless stated: the one name that both have, or else the first column of each."""
    if on:
        ours, _, theirs = on.partition("=")
        return named_columns(sheet, [ours])[0], named_columns(other, [theirs or ours])[0]
    shared = [name for name in other.columns if other.titles[name] and name in sheet.columns]
    if len(shared) > 1:
        raise InputError(
            f"{sheet.name} and {other.name} both have {shared[0]!r} and {shared[1]!r}. "
            "Name the key with --on."
        )
    return (
        (shared[0], shared[0]) if shared else (next(iter(sheet.columns)), next(iter(other.columns)))
    )


def _places(sheet: Sheet, ours: str, other: Sheet, theirs: str) -> np.ndarray:
    """Each row's place in `other`, or -1. A file's path also matches its bare name."""
    for spelling in (tidy, lambda cell: PurePosixPath(cell.replace("\\", "/")).stem):
        keys, codes = distinct(other.columns[theirs], spelling)
        wanted = texts(*distinct(sheet.columns[ours], spelling))
        places = pc.index_in(wanted, pa.array(keys, pa.large_string()))
        if places.null_count < len(places):
            again = np.ones(len(other), bool)
            again[np.unique(codes, return_index=True)[1]] = False
            other.refuse(again, theirs, "A key occurs twice", "Keep one row, or check --on.")
            break
    return np.asarray(places.fill_null(-1))


def _places_by_row(sheet: Sheet, other: Sheet) -> np.ndarray:
    """Match a file that names rows as mce's own outputs do, by `manifest` and `row`."""
    files, rows = other.columns.pop("manifest").to_pylist(), other.columns["row"].to_pylist()
    places = {key: place for place, key in enumerate(zip(files, rows, strict=True))}
    ours = zip(np.array(sheet.files)[sheet.part_of], map(str, sheet.rows), strict=True)
    return np.array([places.get(key, -1) for key in ours])


def _add(sheet: Sheet, other: Sheet, key: str, places: np.ndarray) -> None:
    rest, stem = [name for name in other.columns if name != key], other.files[0].partition(".")[0]
    for name in rest:
        ours = name
        if len(rest) == 1 and not other.has_header:
            ours = "split" if re.search("partition|split", stem.lower()) else plain_name(stem)
        if ours in sheet.columns or (len(rest) > 1 and not other.has_header):
            ours = plain_name(f"{stem}_{name}")
        sheet.add(ours, other.columns[name].take(pa.array(places, mask=places < 0)).fill_null(""))
        sheet.titles[ours] = other.titles[name]
        if name in other.types:
            sheet.types[ours] = other.types[name]
        if name in other.categorical:
            sheet.categorical.add(ours)
    sheet.unread = [name for name in sheet.unread if name not in other.files]
