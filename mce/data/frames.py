"""A pandas frame as a sheet, with the cells that it would have if it were saved as Parquet."""

import os
import sys
from typing import TYPE_CHECKING, TypeGuard

import pyarrow as pa

from mce.data.arrow import from_arrow, is_list
from mce.data.sheet import Sheet, check_size, plain_name
from mce.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def is_frame(data: object) -> TypeGuard["DataFrame"]:
    """Without importing pandas, since nobody has a frame until it is imported."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def from_frame(name: str, frame: "DataFrame") -> Sheet:
    """The index is not read, and rows count from 1."""
    check_size(name, *frame.shape)
    try:
        columns = [_column(series) for _, series in frame.items()]
    except UnicodeError as error:
        raise InputError(f"{name} holds half a character ({error}). Mend that text.") from error
    titles = [str(title) for title in frame.columns]
    sheet = from_arrow(name, pa.table([column for column, _ in columns], names=titles))
    for title, dtype, (_, is_typed) in zip(titles, frame.dtypes, columns, strict=True):
        if not is_typed:
            sheet.types.pop(plain_name(title), None)
        if dtype == "category":
            sheet.categorical.add(plain_name(title))
    return sheet


def _column(series: "Series") -> tuple[pa.Array, bool]:
    """Returns the column, and whether it kept its type. Paths or mixed types are as in a CSV."""
    from pandas.api.types import is_scalar

    try:
        column = pa.array(series, from_pandas=True)
        if not is_list(column.type):
            column[:1].cast(pa.large_string())
        return column, True
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    if not all(is_scalar(cell) or isinstance(cell, os.PathLike) for cell in series):
        return pa.nulls(len(series), pa.struct([])), False  # which is noted, and not read
    cells = zip(series, series.isna(), strict=True)
    spelt = [None if missing else str(cell) for cell, missing in cells]
    return pa.array(spelt, pa.large_string()), False
