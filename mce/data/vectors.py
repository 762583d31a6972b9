"""Spreads a column that holds a list of numbers in each row over as many columns."""

import numpy as np
import pyarrow.compute as pc

from mce.data.sheet import NUMBER, Sheet, check_size

NUMBERS_IN_BRACKETS = r"^\[([-+.,\d\s]|[\d.][eE]|nan|None)*\]$"


def holds_vectors(sheet: Sheet, name: str) -> bool:
    """Says whether the column has lists by its type, or lists of numbers as a CSV spells them."""
    if name in sheet.categorical:
        return False
    first = next(filter(None, sheet.start(name)), "")
    items = first[1:-1].replace(",", " ").split() if first[:1] + first[-1:] == "[]" else []
    return sheet.types.get(name) == "list" or (len(items) > 2 and any(map(NUMBER.fullmatch, items)))


def spread(sheet: Sheet, name: str) -> list[str]:
    """Adds the columns `NAME[0]`, `NAME[1]` and so on, and returns their names."""
    cells = sheet.columns[name]
    filled = np.asarray(pc.binary_length(cells)) > 0
    inside = pc.utf8_trim(pc.replace_substring(cells, ",", " "), "[] \n")
    lists = pc.if_else(filled, pc.ascii_split_whitespace(inside), None)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    width = int(np.bincount(lengths[filled], minlength=1).argmax())
    odd = (lengths != width) | ~np.asarray(pc.match_substring_regex(cells, NUMBERS_IN_BRACKETS))
    sheet.refuse(
        filled & odd,
        name,
        f"{name!r} holds lists, which must be of numbers and equally long",
        f"Give --drop {name} to leave it out, or --categorical {name} if each list is a category.",
    )
    check_size(sheet.name, len(sheet), len(sheet.columns) + width)
    names = [f"{name}[{place}]" for place in range(width)]
    for place, column in enumerate(names):
        sheet.add(column, pc.list_element(lists, place).fill_null(""))
        sheet.types[column] = "float"
    return names
