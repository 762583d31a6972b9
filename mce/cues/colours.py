"""Everyday names for the colours of pixels and the regions of a square picture."""

import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image

# Where each hue ends, in degrees. Red lies on both sides of zero.
HUES = {
    "red": 15,
    "orange": 42,
    "yellow": 70,
    "green": 165,
    "cyan": 195,
    "blue": 255,
    "purple": 290,
    "pink": 345,
}
GREYS = ("black", "dark grey", "light grey", "white")
COLOURS = (*HUES, "brown", *GREYS)


class Region(NamedTuple):
    """A box, in quarters of the picture's side."""

    name: str
    top: int
    left: int
    bottom: int
    right: int

    def box(self, side: int) -> tuple[slice, slice]:
        top, left, bottom, right = (quarters * side // 4 for quarters in self[1:])
        return slice(top, bottom), slice(left, right)


WHOLE = Region("the whole picture", 0, 0, 4, 4)
_ROWS = ("top", "upper", "lower", "bottom")
_COLUMNS = ("left", "centre-left", "centre-right", "right")
# The smallest come first, so that they win a tie.
REGIONS = (
    *(
        Region(f"the {_ROWS[row]} {_COLUMNS[column]} region", row, column, row + 1, column + 1)
        for row, column in itertools.product(range(4), repeat=2)
    ),
    Region("the centre", 1, 1, 3, 3),
    Region("the top half", 0, 0, 2, 4),
    Region("the bottom half", 2, 0, 4, 4),
    Region("the left half", 0, 0, 4, 2),
    Region("the right half", 0, 2, 4, 4),
    WHOLE,
)


def colour_names(pixels: np.ndarray) -> np.ndarray:
    """From H×W×3 bytes to each pixel's place in `COLOURS`, H×W."""
    hsv = np.asarray(Image.fromarray(pixels).convert("HSV")) / 255
    hue, saturation, value = hsv.transpose(2, 0, 1)
    names = np.searchsorted(list(HUES.values()), 360 * hue, side="right") % len(HUES)
    names[(names == COLOURS.index("orange")) & (value < 0.7)] = COLOURS.index("brown")
    greys = COLOURS.index("black") + np.searchsorted([0.2, 0.5, 0.8], value)
    return np.where((saturation < 0.2) | (value < 0.2), greys, names)


def colour_shares(names: np.ndarray) -> np.ndarray:
    """From `colour_names` to the share of each region that has each colour: regions × colours."""
    parts = [names[region.box(len(names))].ravel() for region in REGIONS]
    return np.stack([np.bincount(part, minlength=len(COLOURS)) / len(part) for part in parts])
