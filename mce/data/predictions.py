"""Reads the labels or probabilities that `--predictions` names, as a class for each row."""

from collections.abc import Sequence

import numpy as np

from mce.data.labels import is_empty
from mce.data.numbers import read_numbers
from mce.data.options import DataOptions, single
from mce.data.roles import named_columns
from mce.data.sheet import Sheet, distinct, plain_name, some, tidy
from mce.errors import InputError
from mce.metrics.own import positive_class

NONE = -1


def read_predictions(sheet: Sheet, options: DataOptions, classes: Sequence[str]) -> np.ndarray:
    """Give the predicted class, or `NONE` where the cells are empty."""
    names = named_columns(sheet, options["predictions"])
    blank = np.any([is_empty(sheet, name) for name in names], 0)
    if blank.all():
        raise InputError(f"{some(names)} holds no prediction. Check --predictions.")
    if len(names) == 1:
        predicted = _from_one_column(sheet, names[0], classes, blank, single(options, "positive"))
    elif len(names) == len(classes):
        meant = [_class_in_name(name, classes) for name in names]
        order = np.array(meant if set(meant) == set(range(len(names))) else range(len(names)))
        predicted = order[np.argmax([read_numbers(sheet, name) for name in names], 0)]
    else:
        raise InputError(
            f"--predictions takes one column, or one for each of the {len(classes)} classes."
        )
    return np.where(blank, NONE, predicted)


def _from_one_column(
    sheet: Sheet, name: str, classes: Sequence[str], blank: np.ndarray, positive: str | None
) -> np.ndarray:
    numbers = {label.casefold(): number for number, label in enumerate(classes)}
    if numbers.keys() == {"0", "1"}:
        numbers |= {"false": numbers["0"], "true": numbers["1"]}
    values, codes = distinct(sheet.columns[name], lambda cell: tidy(cell).casefold())
    labelled = np.array([numbers.get(value, NONE) for value in values])[codes]
    strange = (labelled == NONE) & ~blank
    if len(classes) > 2 or not any("." in values[code] for code in np.unique(codes[strange])):
        fix = (
            f"Write it as one of {some(classes)}, or give a column of probabilities for each class."
        )
        sheet.refuse(strange, name, f"{name!r} holds no label", fix)
        return labelled
    chances = read_numbers(sheet, name)
    fix = "Give labels, or probabilities from 0 to 1."
    sheet.refuse(np.abs(chances - 0.5) > 0.5, name, f"{name!r} holds no probability", fix)
    about = None if positive else _class_in_name(name, classes)
    if about is None and (about := positive_class(classes, positive)) is None:
        raise InputError(
            f"Is {name!r} the probability of {classes[0]!r} or of {classes[1]!r}? Give --positive."
        )
    return np.where(chances >= 0.5, about, 1 - about)


def _class_in_name(name: str, classes: Sequence[str]) -> int | None:
    """Read a name such as `p(cat)` or `prob_cat`."""
    named = (
        n
        for n, label in enumerate(map(plain_name, classes))
        if name == label or name.endswith((f"_{label}", f"({label})"))
    )
    return max(named, key=lambda number: len(classes[number]), default=None)
