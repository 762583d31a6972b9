"""Colours, regions and groups of look-alikes as cues."""

import numpy as np
import pyarrow as pa
from PIL import ImageColor

from mce.cues.colours import COLOURS, colour_names
from mce.cues.pictures import SIDE_SHOWN, LookAlikes, PictureFinder
from mce.cues.search import search
from mce.data.pixels import packed, square

LABELS = np.arange(80) % 2


def searched(pictures):
    rows = pa.table({"image": [packed(pixels, lossless=True) for pixels in pictures]})
    finder = PictureFinder(rows)
    return finder, rows, search(finder.cues, finder.find(finder.cues, rows), LABELS, 2)


def test_colours_get_their_everyday_names():
    css = {"crimson": "red", "saddlebrown": "brown", "navy": "blue", "silver": "light grey"}
    css |= {name: name for name in ("orange", "yellow", "green", "cyan", "black", "white")}
    pixels = np.array([[ImageColor.getrgb(name) for name in css]], np.uint8)
    assert [COLOURS[place] for place in colour_names(pixels)[0]] == list(css.values())


def test_a_patch_is_found_framed_and_taken_away_where_it_is():
    pictures = np.full((80, 32, 32, 3), 100, np.uint8)
    pictures[LABELS == 1, 24:, :8] = (200, 0, 0)
    finder, rows, matches = searched(pictures)
    (cue,) = (match.cue for match in matches if match.cue.family == "red")
    assert cue.subject == "red in the bottom left region"
    (holders,) = finder.find([cue], rows[1:4])
    assert holders.having.tolist() == [0, 2]

    (without,) = finder.without(cue, rows[1:2], rows[:1])["image"].to_pylist()
    assert (square(without, 32) == pictures[0]).all()
    row = rows.to_pylist()[1]
    framed, plain = (square(finder.show(row, each), SIDE_SHOWN).astype(int) for each in (cue, None))
    down, across = (np.abs(framed - plain).max(2) > 100).nonzero()
    assert (down.min(), down.max(), across.min(), across.max()) == (96, 127, 0, 31)


def test_pictures_of_one_colour_are_grouped_by_texture():
    pictures = np.full((80, 32, 32, 3), 90, np.uint8)
    pictures[LABELS == 1] = np.random.default_rng(0).integers(55, 125, (40, 32, 32, 1))
    _, _, matches = searched(pictures)
    groups = [match.tally for match in matches if isinstance(match.cue, LookAlikes)]
    assert groups == [(40, 40, 0, 40)] * 2
    assert (matches[0].cue.subject, matches[0].tally) == ("sharpness", (40, 40, 0, 40))
