"""A saved model's probabilities, N×C, for new examples in each form that they come in."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from mce.artifacts.features import ON_A_CPU
from mce.data.joining import join_files
from mce.data.manifest import Manifest, open_manifest
from mce.data.options import DataOptions, single
from mce.data.roles import input_columns
from mce.data.sheet import Sheet
from mce.errors import InputError, first_line
from mce.model.saved import SavedModel
from mce.training.examples import map_tensors, tensors_in


class Labelled(NamedTuple):
    """`files` names each row's image or text file, if it has one. The sheet has the notes."""

    sheet: Sheet
    files: pa.Array | None
    probabilities: Tensor


def predict_own_data(model: SavedModel, data: Manifest, stated: DataOptions) -> Labelled:
    """A user's new files or frame. Its inputs go by their names in training, or by `--input`."""
    task, given = model.own_task, stated.get("input", ())
    recipe = task.recipe
    sheet = open_manifest(data, recipe.kind, {**stated, "input": [*recipe.inputs, *given]}, False)
    join_files(sheet, stated)
    files = sheet.columns.get("file")
    sheet.rename(input_columns(sheet, recipe.kind, recipe.inputs, given), recipe.inputs)
    if files is None and recipe.kind == "image":
        files = pc.replace_substring(sheet.columns[recipe.inputs[0]], "\\", "/")
    encode = recipe.encode_new(sheet, single(stated, "images"))
    batches = (task.inputs(pa.table(encode(rows))) for rows in _batches(model, len(sheet)))
    return Labelled(sheet, files, torch.cat([model.fitted.predict(inputs) for inputs in batches]))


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
    if not isinstance(model.fitted.encoder, torch.nn.Identity):  # training had only its features
        size = ON_A_CPU
    for start in range(0, count, size):
        yield np.arange(start, min(start + size, count))
