"""Recognises the columns that say which row or which subject an example is, by name and values."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from mce.data.sheet import NUMBER, Sheet, distinct, tidy

IDENTIFIER = re.compile(r"(.*_)?(id|uuid|guid)|idx|index|row|unnamed:_0|_index_level_0_|column_\d+")
CAMEL_CASE_IDENTIFIER = re.compile(r".*[a-z](Id|ID)")
PEOPLE = "patient|subject|participant|speaker|lesion|person"
SUBJECT = re.compile(
    rf"{PEOPLE}|mrn|(.*_)?({PEOPLE}|user|customer|client|author|student|employee|household)"
    r"_?(id|uuid|no|nr|nbr|num|number|code|#)"
)
# A column such as `plan_id` is a category if it has few values, each in many rows.
MOST_CODES, LEAST_ROWS_A_CODE = 50, 10
LARGEST_SUBJECT = 0.1


def has_identifier_name(sheet: Sheet, name: str) -> bool:
    """Says whether the header calls the column an identifier, and its values are no fractions."""
    cells = sheet.columns[name]
    if not sheet.has_header or any(map(is_fraction, sheet.start(name))):
        return False
    if IDENTIFIER.fullmatch(name) or CAMEL_CASE_IDENTIFIER.fullmatch(sheet.titles.get(name, "")):
        return True
    return name.endswith("id") and len(cells.unique()) == len(cells)


def names_each_row(sheet: Sheet, name: str) -> bool:
    """Says whether the column counts the rows, in any order, or gives each a text of its own."""
    cells = sheet.main_cells(name)
    if len(cells) <= 10 or len(cells.unique()) < len(cells):
        return False
    try:
        numbers = pc.replace_substring_regex(cells, r"\.0$", "").cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return not any(
            NUMBER.fullmatch(cell.strip("%$€£ ").replace(" ", "")) for cell in sheet.start(name)
        )
    # Measurements as close together as this would repeat. A counter may have lost some rows.
    span = int(numbers.max()) - int(numbers.min()) + 1
    return span <= len(cells) * (3 if len(cells) >= 50 else 1)


def holds_codes(sheet: Sheet, name: str) -> bool:
    cells = sheet.main_cells(name)
    return len(cells.unique()) <= min(MOST_CODES, len(cells) / LEAST_ROWS_A_CODE)


def is_renamed_copy(sheet: Sheet, name: str, other: str) -> bool:
    """Says whether the two columns' values match one to one, as `species_id` and `species` do."""
    ours, theirs = (
        sheet.main_cells(column).dictionary_encode().indices.to_numpy() for column in (name, other)
    )
    return bool((ours == theirs).all())


def has_subject_name(sheet: Sheet, name: str) -> bool:
    """Says whether the header calls the column a subject, and its values could be subjects."""
    if not SUBJECT.fullmatch(name):
        return False
    count = len(sheet.columns[name].unique())
    if name in ("subject", "lesion") and count <= MOST_CODES:  # a school subject, a kind of lesion
        return count > 2 and any(re.search(r"\d", cell) for cell in sheet.start(name))
    return count > 2


def recognise_subjects(
    sheet: Sheet, named: Sequence[str], identifiers: Sequence[str], split: str | None
) -> list[str]:
    """Returns the columns whose rows belong together: those `named` so, and ids that repeat.

    Two columns that cross, as users and products do, would join all rows. Then the first counts.
    """
    pieces = sheet.part_of.astype(np.int64) * len(sheet)
    if split is not None:
        pieces += distinct(sheet.columns[split], str)[1]
    pieces = np.unique(pieces, return_inverse=True)[1]
    chosen, keys = list[str](), list[np.ndarray]()
    for name in dict.fromkeys([*named, *identifiers]):
        codes = subject_codes(sheet, name)[1]
        # A row's number starts again in each file or split, and never repeats within one.
        key = codes if name in named else codes * len(sheet) + pieces
        if len(np.unique(key)) == len(sheet):
            continue
        if (name in named and not chosen) or stays_small([*keys, codes]):
            chosen.append(name)
            keys.append(codes)
    return chosen


def stays_small(keys: Sequence[np.ndarray]) -> bool:
    """Says whether linking by the last key as well leaves the linked sets small enough to split."""
    before = np.bincount(linked(keys[:-1])).max() if len(keys) > 1 else 0
    return bool(np.bincount(linked(keys)).max() <= before + LARGEST_SUBJECT * len(keys[0]))


def subject_codes(sheet: Sheet, column: str) -> tuple[list[str], np.ndarray]:
    """Works as `distinct` does, but makes each row with an empty cell a subject of its own."""
    values, codes = distinct(sheet.columns[column], lambda cell: tidy(cell).casefold())
    empty = np.isin(values, ("", "?", "na", "n/a", "nan", "null"))[codes]
    codes[empty] = len(values) + np.arange(empty.sum())
    return values, codes


def linked(keys: Sequence[np.ndarray]) -> np.ndarray:
    """Returns a number for each row, which rows share if any chain of equal keys joins them."""
    count = len(keys[0])
    rows, firsts = np.tile(np.arange(count), len(keys)), np.concatenate([*map(first_with, keys)])
    links = scipy.sparse.coo_array((np.ones(len(rows), bool), (rows, firsts)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1].astype(np.int64)


def first_with(keys: np.ndarray) -> np.ndarray:
    """Returns, for each row, the first row that has the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def is_fraction(cell: str) -> bool:
    return re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", cell) is not None
