"""A cue in other splits, and within groups."""

import numpy as np
import pyarrow as pa
import pytest

from mce.cues.cues import Holders
from mce.cues.places import Places
from mce.cues.tally import Tally

LABELS, WOMEN = np.arange(200) % 2, np.arange(200) < 80


@pytest.mark.parametrize(
    "columns", [{"group": 2 * LABELS + ~WOMEN}, {"member0": WOMEN, "member1": ~WOMEN}]
)
def test_a_group_spans_the_labels_and_the_splits(columns):
    names = ["a, b, f", "a, b, m", "c, f", "c, m"]
    rows = pa.table({"label": LABELS, **columns})
    places = Places({"train": rows, "test": rows}, ["a, b", "c"], names)
    holders = Holders(np.flatnonzero((LABELS == 1) != WOMEN))
    assert places.compare({"train": holders, "test": holders}, 1, Tally(60, 100, 40, 100)) == [
        ("test", (60, 100, 40, 100), "holds", False),
        ("group f", (0, 80, 80, 80), "reversed", True),
        ("group m", (120, 120, 0, 120), "holds", True),
    ]
