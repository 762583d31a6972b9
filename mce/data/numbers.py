"""Numbers as people write them: with decimal commas, grouped digits or marks for missing."""

import contextlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.data.sheet import Sheet

MISSING = ("", "?", "-", "–", "na", "n/a", "#n/a", "nan", "null", "none")
# By decimal mark: digits, perhaps grouped in threes by the other mark, a space or an apostrophe.
FORMS = {
    point: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
    r"(e[-+]?\d+)?$"
    for point, other in (".,", ",.")
}


class Readings(NamedTuple):
    """A column's values, with NaN for what is missing.

    If every value reads both ways, as 1,234 does, `values` takes the mark as decimal and `grouped`
    as one for thousands. `usual` is then the likelier for such a file, if either is.
    """

    values: np.ndarray
    grouped: np.ndarray | None = None
    usual: np.ndarray | None = None


def read_numbers(sheet: Sheet, name: str) -> np.ndarray:
    readings = possible_readings(sheet, name)
    assert readings is not None
    if readings.grouped is not None and readings.usual is readings.values:
        # Here the size matters, and is not standardised away.
        commas = np.asarray(pc.match_substring(sheet.columns[name], ","))
        differ = np.abs(readings.values - readings.grouped) > 0
        refuse_as_ambiguous(sheet, name, differ & (commas != (sheet.delimiter == ";")))
    return usual_reading(sheet, name, readings)


def usual_reading(sheet: Sheet, name: str, readings: Readings) -> np.ndarray:
    if readings.grouped is not None and readings.usual is None:
        refuse_as_ambiguous(sheet, name, np.abs(readings.values - readings.grouped) > 0)
    return readings.values if readings.usual is None else readings.usual


def refuse_as_ambiguous(sheet: Sheet, name: str, rows: np.ndarray) -> None:
    question = f"In {name!r}, is the mark decimal, or for thousands"
    sheet.refuse(rows, name, question, "Save it as a CSV, with decimal points and no thousands.")


def possible_readings(sheet: Sheet, name: str, required: bool = True) -> Readings | None:
    """Unless numbers are `required`, None for a column that is not mostly numbers."""
    cells, has_points_only = sheet.columns[name], sheet.delimiter in ("", ",")
    if not (required or pc.any(pc.match_substring_regex(cells, r"\d")).as_py()):
        return None
    if has_points_only:
        with contextlib.suppress(pa.ArrowInvalid):  # most columns are plain, and this is quick
            return Readings(_floats(sheet, name, pc.if_else(pc.equal(cells, ""), None, cells)))
    cells = pc.utf8_lower(cells)
    missing = np.asarray(pc.is_in(cells, pa.array(MISSING, cells.type)))
    for pattern, plain in (("\u202f", " "), ("−", "-"), ("’", "'"), (" ?[%$€£] ?", "")):
        cells = pc.replace_substring_regex(cells, pattern, plain)
    fits = {mark: np.asarray(pc.match_substring_regex(cells, form)) for mark, form in FORMS.items()}
    if not required and (fits["."] | fits[","]).sum() <= 0.9 * (~missing).sum():
        return None
    point = max(fits, key=lambda mark: fits[mark].sum())
    odd = ~(fits[point] | missing)
    fix = "Write it as the others are, or leave it empty."
    if not required:
        fix += f" If the column holds codes, give --categorical {name}."
        fix += sheet.header_hint() if odd[0] else ""
    sheet.refuse(odd, name, f"Among numbers, {name!r} holds", fix)

    def parsed(point: str) -> np.ndarray:
        digits = pc.replace_substring_regex(cells, f"[^0-9e+{point}-]", "")
        return _floats(
            sheet, name, pc.if_else(missing, None, pc.replace_substring(digits, ",", "."))
        )

    commas, points = (np.asarray(pc.match_substring(cells, mark)) for mark in ",.")
    if (fits["."] != fits[","]).any() or not (
        commas.any() or (points.any() and not has_points_only)
    ):
        return Readings(parsed(point))
    decimal, grouped = map(parsed, ",." if commas.any() else ".,")
    if has_points_only:
        return Readings(decimal, grouped, grouped)
    # If every value has the mark, both readings differ by one factor, which standardising removes.
    is_decimal = ((commas | points) | missing).all() or (sheet.delimiter == ";") == commas.any()
    return Readings(decimal, grouped, decimal if is_decimal else None)


def _floats(sheet: Sheet, name: str, cells: pa.Array) -> np.ndarray:
    values: np.ndarray = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    sheet.refuse(
        np.abs(values) > 1e30, name, f"{name!r} is too large", "Scale it down, or leave it empty."
    )
    return values
