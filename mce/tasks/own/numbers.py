"""Numbers as people write them: with decimal commas, grouped digits or marks for missing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mce.tasks.own.sheet import Sheet

MISSING = ("", "?", "-", "–", "na", "n/a", "#n/a", "nan", "null", "none")
# By decimal mark: digits, perhaps grouped in threes by the other mark, a space or an apostrophe.
FORMS = {
    point: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
    r"(e[-+]?\d+)?$"
    for point, other in (".,", ",.")
}


def read_numbers(sheet: Sheet, name: str, required: bool = False) -> np.ndarray | None:
    """With NaN for what is missing; or None if the column is not mostly numbers."""
    cells = pc.utf8_lower(sheet.columns[name])
    if not (required or pc.any(pc.match_substring_regex(cells, r"\d")).as_py()):
        return None
    missing = np.asarray(pc.is_in(cells, pa.array(MISSING, cells.type)))
    for pattern, plain in (("\u202f", " "), ("−", "-"), ("’", "'"), (" ?[%$€£] ?", "")):
        cells = pc.replace_substring_regex(cells, pattern, plain)
    fits = {mark: np.asarray(pc.match_substring_regex(cells, form)) for mark, form in FORMS.items()}
    if not required and (fits["."] | fits[","]).sum() <= 0.9 * (~missing).sum():
        return None
    point = max(fits, key=lambda mark: fits[mark].sum())
    fix = "Write it as the others are, or leave it empty."
    sheet.refuse(~(fits[point] | missing), name, f"Among numbers, {name!r} holds", fix)
    if (fits["."] == fits[","]).all() and sheet.delimiter:
        point = _settle(sheet, name, cells)
    digits = pc.replace_substring_regex(cells, f"[^0-9e+{point}-]", "")
    plain = pc.if_else(missing, None, pc.replace_substring(digits, ",", "."))
    values: np.ndarray = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    sheet.refuse(np.abs(values) > 1e30, name, f"{name!r} is too large", "Scale it down.")
    return values


def _settle(sheet: Sheet, name: str, cells: pa.Array) -> str:
    """Every value reads both ways, as 1,234 does. Only a comma-separated file leaves no doubt."""
    commas, points = (np.asarray(pc.match_substring(cells, mark)) for mark in ",.")
    if sheet.delimiter == "," or not (commas | points).any():
        return "."
    # If every value has the mark, both readings differ by one factor, which standardising removes.
    marked, digits = commas | points, np.asarray(pc.match_substring_regex(cells, r"\d"))
    if (marked == digits).all() or (sheet.delimiter == ";") == commas.any():
        return "," if commas.any() else "."
    sheet.refuse(marked, name, f"In {name!r}, is the mark decimal", "Save it without thousands.")
    return "."
