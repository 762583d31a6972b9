"""Images or texts whose folders say what they are: CLASS/FILE, perhaps with a split or a domain."""

from collections import Counter
from pathlib import PurePosixPath

from mce.data.decoding import decode
from mce.data.options import DataOptions, mentioned_columns
from mce.data.records import from_records
from mce.data.sheet import IMAGES, Sheet, plain_name, some
from mce.data.splits import SPLIT_WORDS
from mce.errors import InputError
from mce.remote import DataPath, reader_pool

SUFFIXES = {"image": IMAGES, "text": (".txt",), "table": ()}
# Folders that say what their files are for, and not what they show.
NOT_CLASSES = {"images", "image", "imgs", "img", "masks", "data", "patches", *SPLIT_WORDS}


def is_of_kind(name: str, kind: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES[kind]


def has_classes(files: list[str]) -> bool:
    """Whether the folders of these files could be classes."""
    tops = {folders[0] for _, folders in map(_split_and_folders, files) if folders}
    return len({plain_name(top) for top in tops} - NOT_CLASSES) > 1


def read_unlabelled(root: DataPath, files: list[str], kind: str) -> Sheet:
    return _sheet(root, [{"file": file} for file in files], kind)


def read_classes(root: DataPath, files: list[str], kind: str, options: DataOptions) -> Sheet:
    places = {file: _split_and_folders(file) for file in files}
    placed = {file: place for file, place in places.items() if place[1]}
    if not placed:
        raise InputError(
            f"The files in {root} have no labels. Put each class in its own folder, or give "
            "--data a table of their names and labels."
        )
    levels = _levels(root, [folders for _, folders in placed.values()], options)
    has_splits, records = any(split for split, _ in placed.values()), []
    for file, (split, folders) in placed.items():
        record = {"file": file, "split": split} if has_splits else {"file": file}
        records.append(record | dict(zip(levels, [*folders, ""], strict=False)))
    sheet = _sheet(root, records, kind)
    loose = [file for file in files if file not in placed]
    if loose:
        sheet.notes.append(
            f"Warning: {len(loose):,} files are in no class's folder, and are left out: "
            f"{some(loose)}. `mce predict` can label them."
        )
    return sheet


def _split_and_folders(file: str) -> tuple[str, list[str]]:
    """Either of the first two folders may be a split."""
    folders = file.split("/")[:-1]
    for level, folder in enumerate(folders[:2]):
        if plain_name(folder) in SPLIT_WORDS:
            return folder, folders[:level] + folders[level + 1 :]
    return "", folders


def _levels(root: DataPath, paths: list[list[str]], options: DataOptions) -> list[str]:
    """The columns that the first folders of each path fill."""
    mentioned = set(map(plain_name, mentioned_columns(options)))
    if mentioned & {"folder", "subfolder"}:
        return ["folder", "subfolder"]
    nested = sorted({(path[0], path[1]) for path in paths if len(path) > 1})
    if "domain" in mentioned and nested:
        return ["domain", "label"]
    parents = Counter(inner for _, inner in nested)
    shared = [inner for inner, count in parents.items() if count > 1]
    if len(shared) > 1 and 2 * len(shared) > len(parents) and not options.get("label"):
        tops = list(dict.fromkeys(outer for outer, _ in nested))
        raise InputError(
            f"The folders of {root} ({some(tops)}) have the same subfolders ({some(shared)}), so "
            f"either may be the classes. For DOMAIN/CLASS/FILE, give --holdout domain={tops[-1]} "
            "or --group domain. If the outer ones are the classes, give --label folder."
        )
    return ["label"]


def _sheet(root: DataPath, records: list[dict[str, str]], kind: str) -> Sheet:
    if kind == "text":
        with reader_pool(root) as pool:
            contents = pool.map(lambda record: (root / record["file"]).read_bytes(), records)
            for record, content in zip(records, contents, strict=True):
                record["text"] = decode(record["file"], content)[0]
    sheet = from_records(root.name or root.absolute().name, enumerate(records, 1))
    sheet.parts[0].root = root
    return sheet
