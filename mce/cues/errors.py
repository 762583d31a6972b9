"""Ranks the cues and slices on which a model that was trained elsewhere fails."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy

from mce.cues.cues import Cue, Holders
from mce.cues.examples import Example, example
from mce.cues.findings import Sample, marks
from mce.cues.search import FALSE_ALARM
from mce.cues.shortlist import LISTED
from mce.data.predictions import NONE

# With less, the test's normal approximation would be poor.
LEAST_VARIANCE = 2.0


class Failure(NamedTuple):
    """Describes a cue that draws the model toward a label, or with no `toward`, a slice.

    The cue conflicts with a row that has it and another label, or lacks it and has that label. A
    slice's conflicts are its own rows. `excess` counts the errors there beyond the model's usual
    rate for each label.
    """

    cue: Cue
    toward: int | None
    excess: float
    conflicts: np.ndarray


class Failures(NamedTuple):
    """`right` says of each row that was read whether the model is right on it."""

    listed: list[Failure]
    examples: list[list[Example]]
    marks: list[pa.Table | None]
    labels: list[str]
    right: np.ndarray
    tried: int


def failures(sample: Sample) -> Failures:
    """Use Cochran, Mantel and Haenszel's test within each label, with Bonferroni's correction."""
    rows, names = pa.concat_tables(map(sample.rows, sample.tables)), sample.recipe.labels
    rows = rows.filter(rows["predicted"].to_numpy() != NONE).combine_chunks()
    labels, predicted = rows["label"].to_numpy(), rows["predicted"].to_numpy()
    # The finder looks for what goes with the model's predictions.
    shown = rows.set_column(rows.column_names.index("label"), "label", rows["predicted"])
    finder, cells = sample.finder(shown), labels * len(names) + predicted
    least = -scipy.special.ndtri(FALSE_ALARM / max(1, finder.tried * (len(names) + 1)))
    whole, scored = _confusion(cells, len(names)), []
    for cue, (having, unknown) in zip(finder.cues, finder.find(finder.cues, shown), strict=True):
        known = whole - _confusion(cells[unknown], len(names))
        if effects := list(_effects(_confusion(cells[having], len(names)), known, least)):
            scored.append(
                (*max(effects, key=lambda effect: effect[0]), cue, Holders(having, unknown))
            )
    scored.sort(key=lambda entry: -entry[0])
    best = {cue.family: excess for excess, _, cue, _ in reversed(scored)}

    result = Failures([], [], [], names, labels == predicted, finder.tried)
    for excess, toward, cue, holders in scored:
        listed = [failure.cue for failure in result.listed]
        is_new = not cue.repeats(listed) and all(cue.family != other.family for other in listed)
        if (
            is_new
            and excess >= sum(best.get(part, 0) for part in cue.parts)
            and len(result.listed) < LISTED
        ):
            conflicts = np.isin(np.arange(len(rows)), holders.having) != (labels == toward)
            conflicts[holders.unknown] = False
            wrong = rows.take(np.flatnonzero(conflicts & ~result.right)[: finder.examples_shown])
            result.listed.append(Failure(cue, toward, excess, conflicts))
            result.examples.append(
                [
                    example(finder, r, cue, names[r["label"]], f"it says {names[r['predicted']]}")
                    for r in wrong.to_pylist()
                ]
            )
            result.marks.append(None if cue.flags else marks({"": rows}, {"": holders}))
    return result


def _confusion(cells: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def _effects(
    having: np.ndarray, whole: np.ndarray, least: float
) -> Iterator[tuple[float, int | None]]:
    """From counts by label and prediction, list each prediction or error that is in excess."""
    sizes, totals = having.sum(1, keepdims=True), whole.sum(1, keepdims=True)
    ours, every = (np.c_[counts, counts.sum(1) - counts.diagonal()] for counts in (having, whole))
    rates = every / totals.clip(1)
    excess = (ours - sizes * rates).sum(0)
    variance = (rates * (1 - rates) * sizes * (totals - sizes) / (totals - 1).clip(1)).sum(0)
    for outcome in np.flatnonzero(
        (variance >= LEAST_VARIANCE) & (excess - 0.5 > least * variance**0.5)
    ):
        yield float(excess[outcome]), int(outcome) if outcome < len(whole) else None
