"""Finds cues in pictures: a colour in a region, look-alikes, brightness, blur, size and shape."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy
from PIL import Image, ImageDraw

from mce.cues.colours import COLOURS, REGIONS, WHOLE, Region, colour_names, colour_shares
from mce.cues.cues import Cue, CueFinder, Holders, Row
from mce.cues.measures import Measure, measure_cues
from mce.cues.similar import MOST_GROUPS, SimilarGroups
from mce.data.pixels import opened, square
from mce.tasks.own.heads import as_vectors
from mce.tasks.own.layers import EDGE

SHARES = (0.5, 0.25, 0.05)
COARSE = (2, 3, 4, 6)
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
    """Is one of the `groups` of a clustering."""

    groups: int
    group: int


class Looks(NamedTuple):
    """`shares` is N × regions × colours. `features`, N×D, are near for pictures that look alike."""

    shares: np.ndarray
    features: np.ndarray
    measures: dict[str, np.ndarray]


class PictureFinder(CueFinder[Colour | LookAlikes | Measure]):
    rows_tried = 24
    examples_shown = 12
    removal = "the region, or a look-alike, gets the mean colour of a picture without the cue"

    def __init__(self, train: pa.Table) -> None:
        self.inputs = ["image"]
        self.train, self.train_looks = train, _looks(train)
        self._others: list[tuple[pa.Table, Looks]] = []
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
        self.cues += measure_cues(self.train_looks.measures)
        # The encoder's view of the edge is the background, which may be of only a few kinds.
        kind, counts = ("background", COARSE) if EDGE in train.column_names else ("look-alike", ())
        features, shares = (
            self.train_looks.features,
            self.train_looks.shares[:, REGIONS.index(WHOLE)],
        )
        self.groups = {
            count: SimilarGroups.fit(features, count) for count in (*counts, MOST_GROUPS)
        }
        for count, groups in self.groups.items():
            members = groups.assign(features)
            for group in map(int, np.unique(members)):
                first, second = np.argsort(-shares[members == group].mean(0))[:2]
                colours = f"{COLOURS[first]} and {COLOURS[second]}"
                name = f"{kind} group {group + 1} of {len(groups.centres)} ({colours})"
                family, subject = (
                    kind if count in COARSE else name,
                    "the background" if counts else name,
                )
                self.cues.append(
                    LookAlikes(name=name, subject=subject, family=family, groups=count, group=group)
                )

    def find(
        self, cues: Sequence[Colour | LookAlikes | Measure], rows: pa.Table
    ) -> Iterator[Holders]:
        shares, features, measures = self._looks(rows)
        members = {count: groups.assign(features) for count, groups in self.groups.items()}
        for cue in cues:
            if isinstance(cue, Measure):
                yield cue.holders(measures)
            elif isinstance(cue, LookAlikes):
                yield Holders(np.flatnonzero(members[cue.groups] == cue.group))
            else:
                share = shares[:, REGIONS.index(cue.region), COLOURS.index(cue.colour)]
                yield Holders(np.flatnonzero(share >= cue.share))

    def _looks(self, rows: pa.Table) -> Looks:
        """Decode a table's pictures only once."""
        for table, looks in ((self.train, self.train_looks), *self._others):
            if table is rows:
                return looks
        self._others.append((rows, _looks(rows)))
        return self._others[-1][1]

    def without(
        self, cue: Colour | LookAlikes | Measure, rows: pa.Table, others: pa.Table
    ) -> pa.Table | None:
        """Shapes and textures stay, so that what the picture shows can still be seen."""
        if isinstance(cue, Measure):
            return None
        region, files = cue.region if isinstance(cue, Colour) else WHOLE, []
        for file, other in zip(rows["image"].to_pylist(), _small(others), strict=True):
            with opened(file) as image:
                pixels = square(file, image.width).astype(float)
            part = pixels[region.box(len(pixels))]
            part += other[region.box(SIDE_READ)].mean((0, 1)) - part.mean((0, 1))
            tinted = Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
            files.append(_as_file(tinted, "BMP"))  # lossless, and quick to write
        return pa.table({"image": files})

    def show(self, row: Row, cue: Colour | LookAlikes | Measure | None) -> bytes:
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
    """Without an encoder, the features are the shares of colours and edges in each half."""
    shares, features, lights, details = [], [], [], []
    for file in rows["image"]:
        whole = Image.fromarray(square(file.as_py(), SIDE_SHOWN))
        pixels = square(file.as_py(), SIDE_READ)
        names, grey = colour_names(pixels), pixels.mean(2)
        edges = np.searchsorted(EDGES, np.hypot(*np.gradient(grey)))
        counts = [
            np.bincount(half.ravel(), minlength=len(COLOURS))
            for codes in (names, edges)
            for half in np.split(codes, 2)
        ]
        shares.append(colour_shares(names))
        features.append(np.sqrt(np.concatenate(counts) / grey.size))
        lights.append(grey.mean())
        details.append(scipy.ndimage.laplace(np.asarray(whole.convert("L"), np.float32)).std())
    measures = {"brightness": np.array(lights), "sharpness": np.array(details)}
    stored = {"side": "the shorter side in pixels", "aspect": "the ratio of width to height"}
    measures |= {
        stored[name]: rows[name].to_numpy() for name in stored if name in rows.column_names
    }
    vectors = as_vectors(rows[EDGE]).numpy() if EDGE in rows.column_names else np.stack(features)
    return Looks(np.stack(shares), vectors, measures)
