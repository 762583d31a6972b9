"""Reads a pandas frame or NumPy arrays, as if they had been saved as Parquet."""

import io
import os
import sys
import zipfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pyarrow as pa

from mce.data.arrow import from_arrow, is_list
from mce.data.sheet import Sheet, check_size, plain_name
from mce.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# The name of an array of inputs that has none.
VECTOR = "x"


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


def from_arrays(name: str, arrays: Mapping[str, object]) -> Sheet:
    """Each array is a column, and one with several numbers a row is a column of vectors."""
    columns = {}
    for title, given in arrays.items():
        array = np.asarray(given)
        if array.ndim not in (1, 2) or not array.size:
            raise InputError(f"{title!r} has the shape {array.shape}. Give a row for each example.")
        is_flat = array.size == len(array)
        if array.dtype.kind == "c" or (not is_flat and array.dtype.kind in "SU"):
            raise InputError(f"{title!r} has the type {array.dtype}. Give real numbers.")
        flat = pa.array(array.ravel().astype(array.dtype.newbyteorder("=") if is_flat else "f4"))
        columns[title] = flat if is_flat else pa.FixedSizeListArray.from_arrays(flat, len(array.T))
    if len(set(map(len, columns.values()))) != 1:
        raise InputError(
            f"The arrays of {name} differ in length. Give each a row for each example."
        )
    return from_arrow(name, pa.table(columns))


def read_arrays(name: str, content: bytes) -> Sheet:
    try:
        stored = np.load(io.BytesIO(content), allow_pickle=False)
        arrays = {VECTOR: stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {name} ({error}). Save arrays of numbers or text."
        ) from error
    return from_arrays(name, arrays)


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
