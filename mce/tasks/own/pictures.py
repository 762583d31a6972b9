"""The image files that a manifest names: found, checked and stored as squares."""

import contextlib
import hashlib
import io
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
        roots = [sheet.root / inside for inside in SUBFOLDERS]
        self.root = max(roots, key=lambda r: sum(_size(_file(r, n)) >= 0 for n in names[:SAMPLE]))
        self.names, self.spellings = names, list(names)
        self.sizes = np.array([self._size(row) for row in range(len(names))])
        fix = f"Paths start at {self.root.absolute()}. Restore the file, or remove the row."
        sheet.refuse(self.sizes < 0, column, "An image is missing", fix)

    def _size(self, row: int) -> int:
        """A Mac may have spelt the name's accents in the other Unicode form."""
        for form in ("", "NFC", "NFD"):
            name = unicodedata.normalize(form, self.names[row]) if form else self.names[row]  # type: ignore[arg-type]
            if (size := _size(_file(self.root, name))) >= 0:
                self.spellings[row] = name
                return size
        return -1

    def _read(self, row: int) -> bytes:
        return _file(self.root, self.spellings[row]).read_bytes()

    def sample(self) -> tuple[int, str]:
        """From some of the files: the side at which to store all, and a hash of their content."""
        rows, sides, digest = (
            range(0, len(self.names), -(-len(self.names) // SAMPLE)),
            [],
            hashlib.sha256(),
        )
        for row in rows:
            with (
                contextlib.suppress(OSError, Image.DecompressionBombError),
                warnings.catch_warnings(action="ignore"),
            ):
                digest.update(content := self._read(row))
                sides.append(min(Image.open(io.BytesIO(content)).size))
        digest.update(self.sizes.tobytes())
        return min(MOST_SIDE, max([8, *sides])), digest.hexdigest()[:20]

    def check(self) -> np.ndarray:
        """Refuse every image that cannot be read. Returns a number that only equal files share."""

        def look(row: int) -> tuple[bytes, str]:
            try:
                square(content := self._read(row), 8)
            except InputError:  # the bucket's fault, not the image's
                raise
            except (OSError, ValueError) as error:
                return b"", str(error)
            return hashlib.sha256(content).digest()[:16], ""

        with reader_pool(self.root) as pool:
            hashes, problems = zip(*pool.map(look, range(len(self.names))), strict=True)
        if bad := [row for row, problem in enumerate(problems) if problem]:
            listed = self.sheet.listing(bad, lambda row: f" ({self.names[row]}: {problems[row]})")
            raise InputError(f"An image cannot be read: {listed}. Replace it, or remove the row.")
        return np.unique(np.array(hashes), return_inverse=True)[1]

    def stored(self, rows: np.ndarray, side: int) -> list[bytes]:
        def pack(row: int) -> bytes:
            return packed(square(self._read(row), side), side <= LOSSLESS_SIDE)

        with reader_pool(self.root) as pool:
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
