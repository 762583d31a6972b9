"""Cues in pictures: a colour in a region, and groups of pictures that look alike."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from mce.cues.colours import COLOURS, REGIONS, WHOLE, Region, colour_names, colour_shares
from mce.cues.cues import Cue, CueFinder, Holders, Row
from mce.cues.similar import SimilarGroups
from mce.data.pixels import opened, square

SHARES = (0.5, 0.25, 0.05)
SIDE_READ, SIDE_SHOWN = 32, 128
# Differences in brightness between neighbouring pixels, which part weak edges from strong.
EDGES = (2, 5, 10, 20, 40)


@dataclass(frozen=True, kw_only=True)
class Colour(Cue):
    """At least this `share` of the region has the colour."""

    colour: str
    region: Region
    share: float


@dataclass(frozen=True, kw_only=True)
class LookAlikes(Cue):
    group: int


class Looks(NamedTuple):
    """`shares` is N × regions × colours. `features`, N×D, are near for pictures that look alike."""

    shares: np.ndarray
    features: np.ndarray


class PictureFinder(CueFinder[Colour | LookAlikes]):
    rows_tried = 24
    examples_shown = 6
    removal = "the region, or a look-alike, gets the mean colour of a picture without the cue"

    def __init__(self, train: pa.Table) -> None:
        self.inputs = ["image"]
        self.train, self.train_looks = train, _looks(train)
        self.cues = [
            Colour(
                name=f"{colour} in {share:.0%} or more of {region.name}",
                subject=f"the colour {colour}" if region == WHOLE else f"{colour} in {region.name}",
                family=colour,
                colour=colour,
                region=region,
                share=share,
            )
            for colour, region, share in itertools.product(COLOURS, REGIONS, SHARES)
        ]
        self.groups = SimilarGroups.fit(self.train_looks.features)
        members = self.groups.assign(self.train_looks.features)
        shares = self.train_looks.shares[:, REGIONS.index(WHOLE)]
        for group in map(int, np.unique(members)):
            first, second = np.argsort(-shares[members == group].mean(0))[:2]
            name = f"look-alike group {group + 1} ({COLOURS[first]} and {COLOURS[second]})"
            self.cues.append(LookAlikes(name=name, subject=name, family=name, group=group))

    def find(self, cues: Sequence[Colour | LookAlikes], rows: pa.Table) -> Iterator[Holders]:
        shares, features = self.train_looks if rows is self.train else _looks(rows)
        members = self.groups.assign(features)
        for cue in cues:
            if isinstance(cue, LookAlikes):
                has = members == cue.group
            else:
                has = shares[:, REGIONS.index(cue.region), COLOURS.index(cue.colour)] >= cue.share
            yield Holders(np.flatnonzero(has))

    def without(self, cue: Colour | LookAlikes, rows: pa.Table, others: pa.Table) -> pa.Table:
        """Shapes and textures stay, so that what the picture shows can still be seen."""
        region, files = cue.region if isinstance(cue, Colour) else WHOLE, []
        for file, other in zip(rows["image"].to_pylist(), _small(others), strict=True):
            with opened(file) as image:
                pixels = square(file, image.width).astype(float)
            part = pixels[region.box(len(pixels))]
            part += other[region.box(SIDE_READ)].mean((0, 1)) - part.mean((0, 1))
            tinted = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
            files.append(_as_file(tinted, "BMP"))  # lossless, and quick to write
        return pa.table({"image": files})

    def show(self, row: Row, cue: Colour | LookAlikes | None) -> bytes:
        """A frame marks the region."""
        assert isinstance(row["image"], bytes)
        image = Image.fromarray(square(row["image"], SIDE_SHOWN))
        if isinstance(cue, Colour) and cue.region != WHOLE:
            down, across = cue.region.box(SIDE_SHOWN)
            corners = (across.start, down.start, across.stop - 1, down.stop - 1)
            ImageDraw.Draw(image).rectangle(corners, outline="black", width=3)
            ImageDraw.Draw(image).rectangle(corners, outline="yellow", width=2)
        return _as_file(image, "JPEG")


def _as_file(image: Image.Image, form: str) -> bytes:
    file = io.BytesIO()
    image.save(file, form)
    return file.getvalue()


def _small(rows: pa.Table) -> Iterator[np.ndarray]:
    for file in rows["image"]:
        yield square(file.as_py(), SIDE_READ)


def _looks(rows: pa.Table) -> Looks:
    """The features are the shares of each colour and kind of edge, in the top and bottom halves."""
    shares, features = [], []
    for pixels in _small(rows):
        names, grey = colour_names(pixels), pixels.mean(2)
        edges = np.searchsorted(EDGES, np.hypot(*np.gradient(grey)))
        counts = [
            np.bincount(half.ravel(), minlength=len(COLOURS))
            for codes in (names, edges)
            for half in np.split(codes, 2)
        ]
        shares.append(colour_shares(names))
        features.append(np.sqrt(np.concatenate(counts) / grey.size))
    return Looks(np.stack(shares), np.stack(features))
