"""Arrow tables: Parquet files, and what a `datasets` data set holds."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mce.data.sheet import Sheet, check_size, plain_name
from mce.errors import InputError

BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def read_parquet(name: str, content: bytes) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        check_size(name, file.metadata.num_rows, len(file.schema_arrow))
        return from_arrow(name, file.read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({error}). Save it again.") from error


def from_arrow(name: str, table: pa.Table) -> Sheet:
    names, columns, notes, embedded = [], [], [], {}
    for title, column in zip(table.column_names, table.columns, strict=True):
        try:
            cells, files = _cells(name, column)
        except pa.ArrowException:
            notes.append(f"The column {title!r} is not read: it holds neither text nor numbers.")
            continue
        names.append(title)
        columns.append(cells)
        if files is not None:
            embedded[plain_name(title)] = files
    sheet = Sheet.build(name, names, columns, np.arange(1, len(table) + 1))
    sheet.notes, sheet.embedded, sheet.class_names = notes, embedded, _class_names(table.schema)
    sheet.categorical = set(sheet.class_names)
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical":  # Parquet itself keeps that only of strings
            sheet.categorical.add(plain_name(str(column["name"])))
    for field in table.schema:
        if pa.types.is_dictionary(field.type):
            sheet.categorical.add(plain_name(field.name))
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_floating(kind):
            sheet.types[plain_name(field.name)] = "float"
        elif kind in (pa.string(), pa.large_string(), pa.string_view()):
            sheet.types[plain_name(field.name)] = "text"
        elif is_list(kind):
            sheet.types[plain_name(field.name)] = "list"
    return sheet


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _cells(name: str, column: pa.ChunkedArray) -> tuple[pa.Array, pa.Array | None]:
    """The column as text. If it holds files, their names and the files."""
    if is_list(column.type):
        items = column.cast(pa.large_list(pa.large_string())).combine_chunks()
        filled = pa.LargeListArray.from_arrays(items.offsets, items.values.fill_null("nan"))
        start, comma, end, nothing = pa.array(["[", ", ", "]", ""], pa.large_string())
        cells = pc.binary_join_element_wise(start, pc.binary_join(filled, comma), end, nothing)
        return pc.if_else(items.is_valid(), cells, None), None
    if pa.types.is_struct(column.type) and {"bytes", "path"} <= set(column.type.names):
        paths = _as(pa.large_string(), pc.struct_field(column, "path"))
        files = _as(pa.large_binary(), pc.struct_field(column, "bytes"))
    else:
        try:
            return _as(pa.large_string(), column), None
        except pa.ArrowInvalid:
            if column.type not in BINARY:
                raise
        paths, files = pa.nulls(len(column), pa.large_string()), _as(pa.large_binary(), column)
    if files.null_count == len(files):
        return paths, None
    places = pa.array([f"{name}#{row + 1}" for row in range(len(files))], pa.large_string())
    return pc.coalesce(paths, places), files


def _as(kind: pa.DataType, column: pa.ChunkedArray) -> pa.Array:
    return column.cast(kind).combine_chunks()


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """`datasets` stores a label as a number, and its names with the schema."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    return {
        plain_name(column): feature["names"]
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
