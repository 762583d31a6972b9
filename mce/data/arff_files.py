"""ARFF, the format of Weka and OpenML."""

import re

import arff

from mce.data.records import from_records
from mce.data.sheet import Sheet, plain_name
from mce.errors import InputError


def is_arff(text: str) -> bool:
    return re.match(r"(\s|%[^\n]*\n)*@relation\s", text, re.IGNORECASE) is not None


def read_arff(name: str, text: str) -> Sheet:
    """Its rows count from 1."""
    try:
        relation = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(
            f"Cannot read {name} as ARFF. {error} Mend it, or save it as CSV."
        ) from None
    names = [title for title, _ in relation["attributes"]]
    sheet = from_records(
        name, enumerate((dict(zip(names, row, strict=True)) for row in relation["data"]), 1)
    )
    sheet.types = {}  # its categories are bare words, as in a CSV
    nominal = (title for title, kind in relation["attributes"] if isinstance(kind, list))
    sheet.categorical = set(map(plain_name, nominal))
    return sheet
