"""ARFF, the format of Weka and OpenML."""

import re

import arff

from mce.data.records import from_records
from mce.data.sheet import Sheet
from mce.errors import InputError


def is_arff(text: str) -> bool:
    return re.match(r"(\s|%[^\n]*\n)*@relation\s", text, re.IGNORECASE) is not None


def read_arff(name: str, text: str) -> Sheet:
    """Its rows count from 1."""
    try:
        found = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(
            f"Cannot read {name} as ARFF. {error} Mend it, or save it as CSV."
        ) from None
    names = [title for title, _ in found["attributes"]]
    sheet = from_records(
        name, enumerate((dict(zip(names, row, strict=True)) for row in found["data"]), 1)
    )
    sheet.types = {}  # its categories are bare words, as in a CSV
    return sheet
