"""A saved model's probabilities, N×C, for new examples in each form that they come in."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from mce.errors import InputError, first_line
from mce.study.model import SavedModel
from mce.tasks.own.manifest import Manifest, open_manifest
from mce.tasks.own.roles import known_names
from mce.tasks.own.sheet import Sheet
from mce.training.examples import map_tensors, tensors_in


def read_sheet(model: SavedModel, data: Manifest, columns: Sequence[str] = ()) -> Sheet:
    """A user's new files or frame. Its inputs go by their names in training, or by `columns`."""
    recipe = model.own_task.recipe
    known = known_names({"input": [*recipe.inputs, *columns]})
    return open_manifest(data, recipe.kind, known, labelled=False)


def predict_sheet(model: SavedModel, sheet: Sheet, columns: Sequence[str] = ()) -> Tensor:
    task = model.own_task
    encode = task.recipe.encode_new(sheet, columns)
    batches = (task.inputs(pa.table(encode(rows))) for rows in _batches(model, len(sheet)))
    return torch.cat([model.fitted.predict(inputs) for inputs in batches])


def predict_rows(model: SavedModel, frame: pd.DataFrame) -> Tensor:
    """For any other task: a frame with the columns of its stored tables. It needs no `label`."""
    ready = model.data.ready()
    if ready is None:
        raise InputError("A frame is read as the store's tables are. Load the study's whole --out.")
    schema = model.data.tables(ready.files)["train"].take(np.arange(1)).schema
    frame = frame.assign(label=0)
    given = pa.schema([field for field in schema if field.name in frame.columns])
    try:
        table = pa.Table.from_pandas(frame, given, preserve_index=False)
    except pa.ArrowException as error:
        raise InputError(
            f"The frame does not fit the task's tables ({first_line(error)}). "
            f"Their columns are {', '.join(f'{field.name} ({field.type})' for field in schema)}."
        ) from error
    try:
        batches = [model.task.decode(table.take(rows)) for rows in _batches(model, len(table))]
    except KeyError as error:
        lacking = [name for name in schema.names if name not in frame.columns]
        raise InputError(f"This task needs the columns {', '.join(lacking)} as well.") from error
    return torch.cat([model.fitted.predict(batch.inputs) for batch in batches])


def predict_inputs(model: SavedModel, inputs: object) -> Tensor:
    """For any other task: an array, or tensors, as its network takes them."""
    if isinstance(inputs, np.ndarray):
        inputs = torch.tensor(inputs, dtype=torch.float32 if inputs.dtype == float else None)
    tensors = tensors_in(inputs)
    if not tensors:
        raise InputError(
            f"A model of {model.card.spec.task} takes a frame, a Parquet file, or the tensors that "
            f"its network does, not a {type(inputs).__name__}."
        )
    batches = (map_tensors(itemgetter(rows), inputs) for rows in _batches(model, len(tensors[0])))
    return torch.cat([model.fitted.predict(batch) for batch in batches])


def _batches(model: SavedModel, count: int) -> Iterator[np.ndarray]:
    """As many rows at a time as were in memory during training."""
    if not count:
        raise InputError("There are no examples to predict for.")
    training = model.card.spec.training
    size = training.micro_batch_size or training.batch_size
    for start in range(0, count, size):
        yield np.arange(start, min(start + size, count))
