"""A table's values, ranges and gaps as cues."""

import numpy as np
import pyarrow as pa
import pytest

from mce.cues.columns import ColumnFinder, placeholders
from mce.cues.cues import Span
from mce.cues.search import search
from mce.data.columns import Categories, Numbers

NUMBERS = Numbers(mean=0, deviation=1)
WEIGHTS = np.random.default_rng(0).normal(70, 8, 400).round(1)


def stored(*columns):
    cells = np.stack(columns, 1).astype(np.float32)
    return pa.table({"values": pa.FixedSizeListArray.from_arrays(cells.ravel(), len(columns))})


def found(values, labels, column=NUMBERS):
    rows = stored(values)
    finder = ColumnFinder(["x"], [column], rows)
    matches = search(finder.cues, finder.find(finder.cues, rows), labels.astype(int), 2)
    return [(match.cue.name, match.cue.unmeasured, match.tally.having) for match in matches]


@pytest.mark.parametrize(
    ("gap", "name"), [(np.nan, "missing"), (0, "= 0 (unmeasured?)"), (999, "= 999 (unmeasured?)")]
)
def test_an_unmeasured_value_is_a_cue_and_no_range_repeats_it(gap, name):
    labels = np.arange(400) < 150
    assert found(np.where(labels, gap, WEIGHTS), labels) == [(f"the column x {name}", True, 150)]


def test_a_missing_category_is_unmeasured():
    codes = np.arange(400) % 4 + 1
    column = Categories(levels=["", "a", "b", "c"])
    assert found(codes, codes == 1, column) == [("the column x missing", True, 100)]
    assert found(codes, codes == 3, column)[0] == ("the column x = b", False, 100)


def test_a_true_zero_and_a_lone_outlier_are_no_placeholders():
    assert placeholders(np.random.default_rng(0).poisson(4, 2_000).astype(float)) == []
    assert placeholders(np.append(WEIGHTS, 999)) == []


def test_a_range_is_counted_as_its_name_says():
    values = np.arange(400) / 10
    assert found(values, values > 31.9) == [("the column x over 31.9", False, 80)]
    middle = (values > 15.9) & (values <= 23.9)
    assert found(values, middle) == [("the column x over 15.9 and up to 23.9", False, 80)]


def test_a_cell_is_swapped_alone_and_shown_among_its_neighbours():
    rows = stored(*[[place, place + 0.5] for place in range(9)])
    finder = ColumnFinder([*"abcdefghi"], [NUMBERS] * 9, rows)
    cue = next(cue for cue in finder.cues if cue.column == "h")
    (swapped,) = finder.without(cue, rows[:1], rows[1:]).to_pylist()
    assert swapped == {"values": [0, 1, 2, 3, 4, 5, 6, 7.5, 8]}
    shown = [Span("e: 4"), Span("f: 5"), Span("g: 6"), Span("h: 7.5", True), Span("i: 8")]
    assert finder.show(swapped, cue)[::2] == shown
