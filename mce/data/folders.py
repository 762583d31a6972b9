"""Which of a folder's files are the data."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mce.data import class_folders
from mce.data.files import visible
from mce.data.formats import SUFFIXES, read_file
from mce.data.grid import Hints
from mce.data.listing import walk
from mce.data.options import DataOptions
from mce.data.roles import LABEL_NAMES
from mce.data.sheet import Sheet, plain_name, some, stacked, texts
from mce.data.splits import SPLIT_WORDS
from mce.errors import InputError, MissingDataError
from mce.ownership import written_by_mce
from mce.remote import DataPath

HUB_SPLITS = dict.fromkeys(("train", "training"), "train")
HUB_SPLITS |= dict.fromkeys(("validation", "valid", "dev", "val"), "validation")
HUB_SPLITS |= dict.fromkeys(("test", "testing", "eval", "evaluation"), "test")


def read_folder(folder: DataPath, hints: Hints, options: DataOptions, labelled: bool) -> Sheet:
    beside = [entry.name for entry in visible(folder) if entry.is_file()]
    beside = _without_our_tables(folder, beside)
    tables = [name for name in beside if _is_table(name)]
    named = [name for name in tables if _stem(name) in ("metadata", "manifest")]
    if len(named) > 1:
        raise _which_file(folder, named)
    if named:
        return _noting(read_file(folder / named[0], hints), beside)
    by_split: dict[str, list[str]] = {}
    for name in tables:
        if _stem(name) in SPLIT_WORDS:
            by_split.setdefault(_stem(name), []).append(name)
    if by_split:
        return _noting(_read_splits(folder, by_split, hints), beside)
    return _read_whole_tree(folder, hints, options, labelled)


def _read_whole_tree(folder: DataPath, hints: Hints, options: DataOptions, labelled: bool) -> Sheet:
    files, kind = _without_our_tables(folder, walk(folder)), hints.kind
    loose = [name for name in files if class_folders.is_of_kind(name, kind)]
    others = [name for name in files if not class_folders.is_of_kind(name, kind)]
    tables = [name for name in others if _is_table(name)]
    if loose and not labelled and not (kind == "text" and tables):
        return _noting(class_folders.read_unlabelled(folder, loose, kind), others)
    label = [plain_name(name) for name in options.get("label", ())]
    folders_could_say = set(label) <= {"label", "folder", "subfolder"} or "join" in options
    if folders_could_say and class_folders.has_classes(loose):
        return _noting(class_folders.read_classes(folder, loose, kind, options), others)

    by_split = _files_by_split(tables)
    if len(by_split) > 1 or any(len(shards) > 1 for shards in by_split.values()):
        for shards in by_split.values():
            if len({re.sub(r"\d+", "", name) for name in shards}) > 1:
                raise _which_file(folder, shards)
        return _noting(_read_splits(folder, by_split, hints), files)
    if kind == "image":
        tables += [name for name in others if "/" not in name and name.lower().endswith(".txt")]
    if len(tables) > 1:
        tables = _with_a_label(folder, tables, hints, label or LABEL_NAMES) or tables
    if len(tables) > 1:
        raise _which_file(folder, tables)
    if tables:
        return _noting(read_file(folder / tables[0], hints, tables[0]), files)
    if loose:
        return _noting(class_folders.read_classes(folder, loose, kind, options), others)
    raise MissingDataError(
        f"{folder} holds no metadata.csv, no train.csv and no folder of {kind} files for each "
        "class. Name the manifest itself as --data."
    )


def _files_by_split(names: Sequence[str]) -> dict[str, list[str]]:
    """Groups paths by the split that they name, in the layouts of the Hugging Face Hub.

    A shard such as `extra-00000-of-00002.parquet` may name any split. Otherwise a usual split is
    a word in the name of a folder, or else of the file.
    """
    words = "|".join(sorted(HUB_SPLITS, key=len, reverse=True))
    word = rf"(?:^|[-._ 0-9/])({words})"
    shard = r"^(?:data/)?(\w+)-\d{5}-of-\d{5}"
    for pattern in (shard, rf"{word}(?:[-._ 0-9][^/]*)?/", rf"{word}[-._ 0-9][^/]*$"):
        by_split: dict[str, list[str]] = {}
        for name in names:
            if match := re.search(pattern, name):
                by_split.setdefault(HUB_SPLITS.get(match[1], match[1]), []).append(name)
        if by_split:
            order = [split for split in ("train", "validation", "test") if split in by_split]
            return {split: by_split[split] for split in (*order, *sorted(by_split))}
    return {}


def _read_splits(folder: DataPath, by_split: Mapping[str, Sequence[str]], hints: Hints) -> Sheet:
    """The training files are read first, since their header says what the others' may hold."""
    splits = {name: split for split, names in by_split.items() for name in names}
    sheets: dict[str, Sheet] = {}
    for name in sorted(splits, key=lambda name: SPLIT_WORDS.get(splits[name]) != "train"):
        sheet = sheets[name] = read_file(folder / name, hints, name)
        sheet.add("split", texts([splits[name]], np.zeros(len(sheet), np.int64)))
        sheet.split_names = [splits[name]]
        hints = hints.knowing(sheet)
    return stacked([sheets[name] for name in splits], main=list(splits).index(next(iter(sheets))))


def _with_a_label(
    folder: DataPath, tables: Sequence[str], hints: Hints, names: Sequence[str]
) -> list[str]:
    labelled = []
    for table in tables:
        with contextlib.suppress(InputError):  # such as a README.txt
            if read_file(folder / table, hints).columns.keys() & set(names):
                labelled.append(table)
    return labelled


def _is_table(name: str) -> bool:
    """A competition's sample of answers is none."""
    lower = name.lower().removesuffix(".gz")
    return lower.endswith(SUFFIXES) and "submission" not in lower and not name.startswith("~$")


def _without_our_tables(folder: DataPath, names: Iterable[str]) -> list[str]:
    def is_ours(name: str) -> bool:
        return written_by_mce(name, lambda: (folder / name).open("rb")) is not None

    return [name for name in names if not (_is_table(name) and is_ours(name))]


def _stem(name: str) -> str:
    return plain_name(name.partition(".")[0])


def _noting(sheet: Sheet, files: Sequence[str]) -> Sheet:
    read = set(sheet.files)
    sheet.unread += [name for name in files if name not in read]
    return sheet


def _which_file(folder: DataPath, names: Sequence[str]) -> InputError:
    return InputError(
        f"Which of the files in {folder} are the data: {some(names, 8)}? Give --data one file or "
        "subfolder, or --data train=FILE test=FILE."
    )
