"""Words as cues."""

import pyarrow as pa

from mce.cues.cues import Span
from mce.cues.words import WordFinder


def word(finder, name):
    (cue,) = (cue for cue in finder.cues if cue.name == name)
    return cue


def test_a_word_is_found_and_deleted_whole_in_any_case_and_in_its_own_text():
    first, second = ["Not a knot, NOT so", "nothing", ""] * 5, ["not", "", "not"] * 5
    rows = pa.table({"text0": first, "text1": second})
    finder = WordFinder(["premise", "claim"], rows)
    cues = [word(finder, f"the word “not” in {name}") for name in ("premise", "claim")]
    assert [each.having.tolist() for each in finder.find(cues, rows[:3])] == [[0], [0, 2]]
    without = finder.without(cues[0], rows[:1], rows[1:2])
    assert without.to_pylist() == [{"text0": " a knot,  so", "text1": "not"}]


def test_an_excerpt_is_short_and_has_the_word_marked():
    row = {"text0": "before " * 200 + "it isn’t\n\nso " + "after " * 200}
    finder = WordFinder(["text"], pa.Table.from_pylist([row] * 5))
    before, marked, after = finder.show(row, word(finder, "the word “n't”"))
    assert marked == Span("n’t", marked=True)
    assert before.text.startswith("…before ") and before.text.endswith(" it is")
    assert after.text.startswith(" so after") and after.text.endswith(" after…")
    assert len(before.text + after.text) < 120
    (start,) = finder.show({"text0": "x" * 10_000}, None)
    assert len(start.text) < 120
