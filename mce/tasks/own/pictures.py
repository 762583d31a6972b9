"""The image files that a manifest names: found, checked and stored as squares."""

import contextlib
import hashlib
import io
import math
import unicodedata
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from mce.errors import InputError
from mce.remote import BucketPath, DataPath, reader_pool
from mce.tasks.images import packed, square
from mce.tasks.own.sheet import Sheet

MOST_SIDE, LOSSLESS_SIDE, SAMPLE = 256, 64, 32
SUBFOLDERS = ("", "images", "train")


class Pictures:
    def __init__(self, sheet: Sheet, column: str) -> None:
        self.sheet, self.column = sheet, column
        names = [name.replace("\\", "/") for name in sheet.columns[column].to_pylist()]
        self.names, self.spellings = names, list(names)
        if sheet.roots:
            self.roots = [
                self._likeliest(root, np.flatnonzero(sheet.file_of == number))
                for number, root in enumerate(sheet.roots)
            ]
        else:
            self.roots = [self._likeliest(sheet.root, np.arange(len(names)))] * len(sheet.files)
        self.sizes = np.array([self._size(row) for row in range(len(names))])
        start = self._root_of(int(self.sizes.argmin())).absolute()
        fix = f"Paths start at {start}. Restore the file, or remove the row."
        sheet.refuse(self.sizes < 0, column, "An image is missing", fix)

    def _likeliest(self, root: DataPath, rows: np.ndarray) -> DataPath:
        """Of a manifest's folder and its usual subfolders, where most of its first images are."""

        def found_in(folder: DataPath) -> int:
            return sum(_size(_file(folder, self.names[row])) >= 0 for row in rows[:SAMPLE])

        return max((root / inside for inside in SUBFOLDERS), key=found_in)

    def _root_of(self, row: int) -> DataPath:
        return self.roots[self.sheet.file_of[row]]

    def _size(self, row: int) -> int:
        """A Mac may have spelt the name's accents in the other Unicode form."""
        given = self.names[row]
        for name in (
            given,
            unicodedata.normalize("NFC", given),
            unicodedata.normalize("NFD", given),
        ):
            size = _size(_file(self._root_of(row), name))
            if size >= 0:
                self.spellings[row] = name
                return size
        return -1

    def _read(self, row: int) -> bytes:
        return _file(self._root_of(row), self.spellings[row]).read_bytes()

    def sample(self) -> tuple[int, str]:
        """From some of the files: the side at which to store all, and a hash of their content."""
        sides, digest = [], hashlib.sha256()
        for row in range(0, len(self.names), math.ceil(len(self.names) / SAMPLE)):
            with (
                contextlib.suppress(OSError, Image.DecompressionBombError),
                warnings.catch_warnings(action="ignore"),
            ):
                content = self._read(row)
                digest.update(content)
                sides.append(min(Image.open(io.BytesIO(content)).size))
        digest.update(self.sizes.tobytes())
        return min(MOST_SIDE, max([8, *sides])), digest.hexdigest()[:20]

    def check(self) -> np.ndarray:
        """Refuse every image that cannot be read. Returns a number that only equal files share."""

        def look(row: int) -> tuple[bytes, str]:
            try:
                content = self._read(row)
                square(content, 8)
            except InputError:  # the bucket's fault, not the image's
                raise
            except (OSError, ValueError) as error:
                return b"", str(error)
            return hashlib.sha256(content).digest()[:16], ""

        with reader_pool(self.roots[0]) as pool:
            hashes, problems = zip(*pool.map(look, range(len(self.names))), strict=True)
        bad = [row for row, problem in enumerate(problems) if problem]
        if bad:
            listed = self.sheet.listing(bad, lambda row: f" ({self.names[row]}: {problems[row]})")
            raise InputError(f"An image cannot be read: {listed}. Replace it, or remove the row.")
        return np.unique(np.array(hashes), return_inverse=True)[1]

    def stored(self, rows: np.ndarray, side: int) -> list[bytes]:
        def pack(row: int) -> bytes:
            return packed(square(self._read(row), side), side <= LOSSLESS_SIDE)

        with reader_pool(self.roots[0]) as pool:
            return list(pool.map(pack, rows))


def _file(root: DataPath, name: str) -> DataPath:
    """A manifest in a bucket may also name a file of that bucket by its URI."""
    if isinstance(root, BucketPath):
        if name.startswith("/"):
            return Path(name)
        if "://" in name and name.startswith(f"{root.bucket}/"):
            return root.bucket / name.removeprefix(f"{root.bucket}/")
    return root / name


def _size(file: DataPath) -> int:
    try:
        return file.stat().st_size if file.is_file() else -1
    except OSError:
        return -1
