"""Reads arrays, frames and tables of rows, as a dataset of `(input, label)` or of `(input,)`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Protocol, runtime_checkable

import numpy as np
from torch.utils.data import IterableDataset

from mce.errors import InputError, unknown
from mce.training.seeds import seeded

LABEL_COLUMNS = ("label", "labels")
NOT_LABELS = (
    "The second argument must be the labels, as in fit(X, y). To follow a validation set, write "
    "fit(train, monitor={'val': val})."
)


@runtime_checkable
class Indexable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> object: ...


@runtime_checkable
class Frame(Protocol):
    columns: Sequence[object]

    def __getitem__(self, name: object, /) -> Indexable: ...
    def to_numpy(self) -> np.ndarray: ...


@dataclass(frozen=True)
class UserData:
    """Holds a user's examples. `columns` names the inputs, if they were chosen from a table."""

    items: Indexable
    columns: list[str] | None = None


def read_data(
    data: object, y: object, labelled: bool, arguments: Sequence[str], columns: list[str] | None
) -> UserData:
    """Read any supported form of data.

    `y` is the labels, their column's name, or None if `data` holds them or they are not needed.

    `arguments` are those of the models' `forward`, and `columns` the inputs that they trained on.
    """
    if labelled and y is None and isinstance(data, tuple) and len(data) == 2:
        data, y = data
    if isinstance(data, Frame):
        return _from_frame(data, y, labelled, columns)
    if isinstance(data, Mapping) and all(isinstance(key, str) for key in data):
        data = _rows_of(data)
    items = _indexable(data)
    first = _first(items)
    is_table = labelled or columns is not None or hasattr(items, "column_names")
    if isinstance(first, Mapping) and (is_table or first.keys() & set(LABEL_COLUMNS)):
        return _from_rows(items, first, y, labelled, arguments, columns)
    return UserData(items) if y is None else _with_labels(items, y)


def _indexable(data: object) -> Indexable:
    if hasattr(data, "toarray"):
        raise InputError("The models cannot take a sparse matrix. Pass X.toarray().")
    if hasattr(data, "to_numpy"):  # a series, whose own index may not count from 0
        data = data.to_numpy()
    if isinstance(data, str):
        raise InputError(f"Expected examples, not the text {data!r}. For files, use mce.train.")
    if isinstance(data, IterableDataset) or not isinstance(data, Indexable):
        raise InputError(
            f"Expected a map-style Dataset, not {type(data).__name__}: stratified batches need "
            "random access. For a DataLoader, pass its `.dataset`. Read a stream into a list, "
            "or load it without streaming."
        )
    if not len(data):
        raise InputError("The dataset is empty. Give it at least one example.")
    return data


def _first(items: Indexable) -> object:
    with seeded(0):  # an augmentation must not draw on the caller's random numbers
        return items[0]


def _with_labels(inputs: Indexable, y: object, columns: list[str] | None = None) -> UserData:
    if isinstance(y, str):
        raise InputError(f"{y!r} names a column, but this data has none. Pass the labels.")
    is_table = isinstance(y, Frame) and len(y.columns) > 1 and "label" in y.columns
    if is_table or not isinstance(y, Indexable) or isinstance(y, IterableDataset | Mapping):
        raise InputError(NOT_LABELS)
    labels = _indexable(y)
    first = _first(labels)
    part = first[0] if isinstance(first, list) and first else first
    is_example = isinstance(part, tuple | list | Mapping) or getattr(part, "ndim", 0) > 1
    # Rows of numbers may be scores under sigmoids, but then there is one for each input.
    if is_example or (getattr(part, "ndim", 0) == 1 and len(labels) != len(inputs)):
        raise InputError(NOT_LABELS)
    if len(labels) != len(inputs):
        raise InputError(
            f"There are {len(labels)} labels for {len(inputs)} examples. Give one each."
        )
    return UserData(_Pairs(inputs, labels), columns)


def _label_column(names: Sequence[str], y: object, labelled: bool) -> str | None:
    """Find the labels' column, or return None if they are given apart or not needed."""
    if isinstance(y, str):
        if y not in names:
            raise unknown("column", y, names)
        return y
    if y is not None or not labelled:
        return None
    for name in LABEL_COLUMNS:
        if name in names:
            return name
    raise InputError(
        f"None of the columns is called `label` ({', '.join(names[:20])}). "
        "Give the labels' column or the labels, as in fit(data, 'target') or fit(X, y)."
    )


def _input_columns(names: Sequence[str], label: str | None, trained: list[str] | None) -> list[str]:
    chosen = trained or [name for name in names if name not in (label, *LABEL_COLUMNS)]
    missing = [name for name in chosen if name not in names]
    if missing:
        raise InputError(f"The models trained on the column {missing[0]!r}. Add it to this data.")
    if not chosen:
        raise InputError("The data has no column besides its labels. Add the inputs.")
    return chosen


def _from_frame(frame: Frame, y: object, labelled: bool, trained: list[str] | None) -> UserData:
    """Read a frame, with each row's numbers as one vector."""
    by_name = {str(name): frame[name] for name in frame.columns}
    if len(by_name) < len(frame.columns):
        raise InputError("Two columns of the frame have the same name. Rename one.")
    source = str(getattr(y, "name", ""))
    if source in by_name and np.array_equal(np.asarray(by_name[source]), np.asarray(y)):
        y = source  # fit(frame, frame["target"]) must not train on the labels
    label = _label_column(list(by_name), y, labelled)
    columns = _input_columns(list(by_name), label, trained)
    numbers = []
    for name in columns:
        try:
            numbers.append(np.asarray(by_name[name], dtype=np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The column {name!r} does not hold only numbers. Encode or drop it, or let "
                "mce.train(task='table', data=frame) encode the frame."
            ) from error
    inputs = _indexable(np.stack(numbers, axis=1))
    if not labelled:
        return UserData(inputs, columns=columns)
    return _with_labels(inputs, y if label is None else by_name[label], columns)


def _from_rows(
    rows: Indexable,
    first: Mapping[str, object],
    y: object,
    labelled: bool,
    arguments: Sequence[str],
    trained: list[str] | None,
) -> UserData:
    """Read a list of dicts. If the models' arguments name any columns, the others are left out."""
    names = list(first)
    label = _label_column(names, y, labelled)
    columns = _input_columns(names, label, trained)
    named = [name for name in columns if name in arguments]
    columns = named or columns
    inputs = _RowInputs(rows, columns, by_name=bool(named))
    if labelled and label is None:
        return _with_labels(inputs, y, columns)
    return UserData(_RowItems(inputs, label), columns)


def _rows_of(columns: Mapping[str, object]) -> Indexable:
    """Turn a dict of columns, such as a tokenizer's output, into rows."""
    if any(hasattr(column, "column_names") for column in columns.values()):
        raise InputError(f"This holds the splits {', '.join(columns)}. Pass one of them.")
    parts = [_indexable(column) for column in columns.values()]
    if len({len(part) for part in parts}) != 1:
        raise InputError("A dict must hold columns of the same length, with an item an example.")
    indices = range(len(parts[0]))
    return [{name: part[i] for name, part in zip(columns, parts, strict=True)} for i in indices]


@dataclass(frozen=True)
class _Pairs:
    inputs: Indexable
    labels: Indexable

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> tuple[object, object]:
        return self.inputs[index], self.labels[index]


@dataclass(frozen=True)
class _RowInputs:
    """Gives each row's inputs as a dict.

    If the models name no column, a single one is given as it is, and numbers as a vector.
    """

    rows: Indexable
    columns: list[str]
    by_name: bool

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> object:
        return self.of(self.row(index))

    def row(self, index: int) -> Mapping[str, object]:
        row = self.rows[index]
        if not isinstance(row, Mapping):
            raise InputError(f"Example {index} is not a dict, as the first is. Give them one form.")
        return row

    def of(self, row: Mapping[str, object]) -> object:
        values = [row[name] for name in self.columns]
        if not self.by_name:
            if all(isinstance(v, Number | None) or getattr(v, "ndim", 1) == 0 for v in values):
                return np.array(values, dtype=np.float64)
            if len(values) == 1:
                return values[0]
        return dict(zip(self.columns, values, strict=True))


@dataclass(frozen=True)
class _RowItems:
    """Gives inputs and labels.

    Each row is read once, since reading may decode and augment an image.
    """

    inputs: _RowInputs
    label: str | None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> tuple[object, ...]:
        row = self.inputs.row(index)
        inputs = self.inputs.of(row)
        return (inputs,) if self.label is None else (inputs, row[self.label])
