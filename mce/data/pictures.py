"""The images of a sheet: found, checked, and stored as squares."""

import hashlib
import math
from collections import Counter

import numpy as np

from mce.data import pixels
from mce.data.locating import SAMPLE, file_at, locate
from mce.data.sheet import Sheet
from mce.data.survey import stamp, survey
from mce.errors import InputError
from mce.remote import reader_pool

MOST_SIDE, LOSSLESS_SIDE = 256, 64


class Pictures:
    """Refuses every image that is missing or cannot be read. `folder` is `--images`."""

    def __init__(
        self, sheet: Sheet, column: str, split: str | None = None, folder: str | None = None
    ) -> None:
        self.sheet, self.column = sheet, column
        self.names = [name.replace("\\", "/") for name in sheet.columns[column].to_pylist()]
        self.places = locate(sheet, column, self.names, split, folder)
        self.root = next((place[0] for place in self.places if place), sheet.main.root)
        stamps = [stamp(file_at(*place)) if place else "" for place in self.places]
        self.facts = survey(self.root, stamps, self._read)
        bad = [row for row, facts in enumerate(self.facts) if facts.problem]
        if bad:
            listed = sheet.listing(bad, lambda i: f" ({self.names[i]}: {self.facts[i].problem})")
            fix = "Replace it, or remove the row."
            if len(bad) == len(sheet):
                fix = f"If {column!r} holds no images, give --input."
            raise InputError(f"An image cannot be read: {listed}. {fix}")

    def identity(self) -> list[str]:
        """A text that only rows with the same file share."""
        names = [name.removeprefix("./") for name in self.names]
        files = [
            f"{place[0]}/{place[1].removeprefix('./')}" if place else facts.digest.hex()
            for place, facts in zip(self.places, self.facts, strict=True)
        ]
        if len(set(names)) == len(set(files)):
            return names
        numbers = {file: str(number) for number, file in enumerate(dict.fromkeys(files))}
        return [numbers[file] for file in files]

    def contents(self) -> np.ndarray:
        """A number that only equal files share."""
        digests = np.frombuffer(b"".join(facts.digest for facts in self.facts), "V16")
        return np.asarray(np.unique(digests, return_inverse=True)[1])

    def digest(self) -> str:
        """Of every byte of every file."""
        return hashlib.sha256(b"".join(facts.digest for facts in self.facts)).hexdigest()[:20]

    def side(self) -> int:
        """At which to store all of them."""
        return min(MOST_SIDE, max(8, *(self.facts[row].side for row in self._sample())))

    def levels(self, rows: np.ndarray) -> dict[str, tuple[float, float]]:
        """For each kind of deep pixels: from those of `rows` that have it, or else from all."""
        levels = {}
        for kind in sorted({facts.depth for facts in self.facts} - {""}):
            deep = [self.facts[row] for row in rows if self.facts[row].depth == kind]
            deep = deep or [facts for facts in self.facts if facts.depth == kind]
            least, most = min(f.least for f in deep), max(f.most for f in deep)
            levels[kind] = pixels.full_scale(kind, least, most)
        return levels

    def check_pixels(self, levels: pixels.Levels, for_training: bool) -> list[str]:
        """Returns warnings. Training images that nearly all come out blank are refused."""
        shades, clipped = dict[int, int](), []
        for row, facts in enumerate(self.facts):
            own = (
                pixels.full_scale(facts.depth, facts.least, facts.most) if facts.depth else (0, 256)
            )
            low, high = levels.get(facts.depth, own)
            least, most = (
                256 * (value - low) / (high - low) for value in (facts.least, facts.most)
            )
            if most - least < 1:
                shades[row] = int(min(255, max(0, least)))
            if least < -32 or most > 288:
                clipped.append(row)
        commonest = max(Counter(shades.values()).values(), default=0)
        if for_training and commonest > 0.9 * len(self.facts):
            raise InputError(
                f"Nearly every image comes out blank: {self._listing(list(shades))}. Check that "
                "--input and --images name the pictures, and save them with 8 bits a colour."
            )
        blank = [row for row, shade in shades.items() if shade in (0, 255)]
        odd = {"come out blank": blank, "have pixels beyond the training range": clipped}
        return [
            f"Warning: {len(rows):,} images {words}: {self._listing(rows)}."
            for words, rows in odd.items()
            if rows
        ]

    def stored(self, rows: np.ndarray, side: int, levels: pixels.Levels | None) -> list[bytes]:
        def pack(row: int) -> bytes:
            return pixels.packed(
                pixels.square(self._read(row), side, levels), side <= LOSSLESS_SIDE
            )

        with reader_pool(self.root) as pool:
            return list(pool.map(pack, rows))

    def _sample(self) -> range:
        return range(0, len(self.names), math.ceil(len(self.names) / SAMPLE))

    def _listing(self, rows: list[int]) -> str:
        return self.sheet.listing(rows, lambda row: f" ({self.names[row]})")

    def _read(self, row: int) -> bytes:
        place = self.places[row]
        if place is None:
            return bytes(self.sheet.embedded[self.column][int(row)].as_py())
        return file_at(*place).read_bytes()
