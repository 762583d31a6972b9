"""The image files that a manifest names: found, checked and stored as squares."""

import contextlib
import hashlib
import io
import os
import stat
import unicodedata
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from mce.errors import InputError
from mce.tasks.images import packed, square
from mce.tasks.own.sheet import Sheet

MOST_SIDE, LOSSLESS_SIDE, SAMPLE = 256, 64, 32
SUBFOLDERS = ("", "images", "train")


class Pictures:
    def __init__(self, sheet: Sheet, column: str) -> None:
        self.sheet, self.column = sheet, column
        names = [name.replace("\\", "/") for name in sheet.columns[column].to_pylist()]
        roots = [os.path.join(sheet.root, inside) for inside in SUBFOLDERS]
        root = max(roots, key=lambda r: sum(os.path.isfile(r + "/" + n) for n in names[:SAMPLE]))
        self.names, self.paths = names, [os.path.join(root, name) for name in names]
        self.sizes = np.array([self._size(row) for row in range(len(names))])
        fix = f"Paths start at {Path(root).absolute()}. Restore the file, or remove the row."
        sheet.refuse(self.sizes < 0, column, "An image is missing", fix)

    def _size(self, row: int) -> int:
        """A Mac may have spelt the name's accents in the other Unicode form."""
        for form in ("", "NFC", "NFD"):
            path = unicodedata.normalize(form, self.paths[row]) if form else self.paths[row]  # type: ignore[arg-type]
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                continue
            self.paths[row] = path
            return status.st_size if stat.S_ISREG(status.st_mode) else -1
        return -1

    def sample(self) -> tuple[int, str]:
        """From some of the files: the side at which to store all, and a hash of their content."""
        rows, sides, digest = (
            range(0, len(self.paths), -(-len(self.paths) // SAMPLE)),
            [],
            hashlib.sha256(),
        )
        for row in rows:
            with (
                contextlib.suppress(OSError, Image.DecompressionBombError),
                warnings.catch_warnings(action="ignore"),
            ):
                digest.update(content := Path(self.paths[row]).read_bytes())
                sides.append(min(Image.open(io.BytesIO(content)).size))
        digest.update(self.sizes.tobytes())
        return min(MOST_SIDE, max([8, *sides])), digest.hexdigest()[:20]

    def check(self) -> np.ndarray:
        """Refuse every image that cannot be read. Returns a number that only equal files share."""

        def look(path: str) -> tuple[bytes, str]:
            try:
                square(content := Path(path).read_bytes(), 8)
            except (OSError, ValueError) as error:
                return b"", str(error)
            return hashlib.sha256(content).digest()[:16], ""

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            hashes, problems = zip(*pool.map(look, self.paths), strict=True)
        if bad := [row for row, problem in enumerate(problems) if problem]:
            listed = self.sheet.listing(bad, lambda row: f" ({self.names[row]}: {problems[row]})")
            raise InputError(f"An image cannot be read: {listed}. Replace it, or remove the row.")
        return np.unique(np.array(hashes), return_inverse=True)[1]

    def stored(self, rows: np.ndarray, side: int) -> list[bytes]:
        def pack(row: int) -> bytes:
            return packed(square(Path(self.paths[row]).read_bytes(), side), side <= LOSSLESS_SIDE)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(pack, rows))
