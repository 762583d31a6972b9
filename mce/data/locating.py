"""From the names of images in a manifest to their files."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mce.data.listing import walk
from mce.data.sheet import IMAGES, Sheet, distinct, plain_name, some
from mce.errors import InputError
from mce.remote import BucketPath, DataPath, data_path

SUBFOLDERS = ("", "images", "train")
SAMPLE = 32


def locate(
    sheet: Sheet, column: str, names: Sequence[str], split: str | None, folder: str | None
) -> list[tuple[DataPath, str] | None]:
    """For each row, a folder and the path from it; or None if the image is in the manifest.

    `folder` is `--images`. `split` is the column of splits.
    """
    given = None if folder is None else data_path(folder)
    if given is not None and not given.is_dir():
        raise InputError(f"--images {given} is not a folder. Name the one with the images.")
    words, codes = distinct(sheet.columns[split], plain_name) if split else ([""], 0)
    pieces = sheet.part_of.astype(np.int64) * len(words) + codes
    if column in sheet.embedded:
        pieces[np.asarray(sheet.embedded[column].is_valid())] = -1
    places: list[tuple[DataPath, str] | None] = [None] * len(sheet)
    missing, finders = np.zeros(len(sheet), bool), dict[str, _Finder]()
    for piece in np.unique(pieces[pieces >= 0]):
        part, rows = sheet.parts[piece // len(words)], np.flatnonzero(pieces == piece)
        root = given or part.root
        finder = finders.setdefault(str(root), _Finder(root))
        # The images of test.csv may be in test/, and have the names of others in train/.
        own = (words[piece % len(words)], part.split, PurePosixPath(part.name).name.split(".")[0])
        paths = finder.find([names[row] for row in rows.tolist()], [name for name in own if name])
        for row, path in zip(rows.tolist(), paths, strict=True):
            places[row], missing[row] = (root, path or ""), path is None
    if missing.any():
        start = (given or sheet.parts[sheet.part_of[missing.argmax()]].root).absolute()
        fix = "Restore the file, or remove the row."
        if missing.all():
            fix = f"Give --images their folder; or if {column!r} does not name them, --input."
        sheet.refuse(missing, column, "An image is missing", f"Paths start at {start}. {fix}")
    return places


def file_at(root: DataPath, name: str) -> DataPath:
    """A manifest in a bucket may also name a file of that bucket by its URI."""
    if isinstance(root, BucketPath):
        if name.startswith("/"):
            return Path(name)
        if "://" in name and name.startswith(f"{root.bucket}/"):
            return root.bucket / name.removeprefix(f"{root.bucket}/")
    return root / name


class _Finder:
    def __init__(self, root: DataPath) -> None:
        self.root = root

    def find(self, names: list[str], own_folders: list[str]) -> list[str | None]:
        """All in one usual folder; or else each wherever it is the only one of its name."""

        def hits(folder: str) -> int:
            return sum(self._at(folder, name) is not None for name in names[:SAMPLE])

        folder = max(("", *own_folders, *SUBFOLDERS), key=hits)
        direct = [self._at(folder, name) for name in names]
        if None not in direct:
            return direct
        matches = [self._matches(name, own_folders) for name in names]
        several = [(n, paths) for n, paths in zip(names, matches, strict=True) if len(paths) > 1]
        if several and any(direct):
            return direct
        for name, paths in several[:1]:
            raise InputError(
                f"The image {name!r} may be any of {some(paths)}. Give --images the right folder, "
                "or --input a pattern such as 'photos/{id}.png'."
            )
        return [
            path or next(iter(paths), None) for path, paths in zip(direct, matches, strict=True)
        ]

    def _at(self, folder: str, name: str) -> str | None:
        """A Mac may have spelt the name's accents in the other Unicode form."""
        forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        for form in dict.fromkeys(forms):
            path = f"{folder}/{form}" if folder else form
            try:
                if file_at(self.root, path).is_file():
                    return path
            except OSError:
                pass
        return None

    def _matches(self, name: str, own_folders: list[str]) -> list[str]:
        """The images whose paths end in this name, with or without a suffix."""
        name = unicodedata.normalize("NFC", name).removeprefix("./")
        paths = [
            path
            for whole, path in self._by_last_name.get(name.rpartition("/")[2], ())
            if f"/{whole}".endswith(f"/{name}")
        ]
        own = [path for path in paths if set(own_folders) & set(path.lower().split("/")[:-1])]
        return own or paths

    @functools.cached_property
    def _by_last_name(self) -> dict[str, list[tuple[str, str]]]:
        index = defaultdict(list)
        for path in walk(self.root):
            if path.lower().endswith(IMAGES):
                plain = unicodedata.normalize("NFC", path)
                for whole in (plain, plain.rpartition(".")[0]):
                    index[whole.rpartition("/")[2]].append((whole, path))
        return index
