"""Exports a saved model as a file that needs only torch."""

import io
import json

import torch

from mce.errors import InputError, first_line
from mce.model.saved import SavedModel
from mce.training.examples import map_tensors


def exported(model: SavedModel) -> bytes:
    """Returns a `torch.export` archive, for batches of any size and texts of any length."""
    task = model.own_task
    inputs = task.sample_inputs(with_low=model.fitted.evaluation.needs_low)
    free = (0, 1) if isinstance(inputs, dict) else (0,)
    shapes = map_tensors(lambda _: dict.fromkeys(free, torch.export.Dim.AUTO), inputs)
    predictor, archive = model.fitted.for_export().requires_grad_(False), io.BytesIO()
    labels = {"labels.json": json.dumps(task.recipe.labels)}
    try:
        program = torch.export.export(predictor, (inputs,), dynamic_shapes=(shapes,))
        torch.export.save(program, archive, extra_files=labels)
        # A trace can succeed, and yet not load or not take another batch.
        fewer = map_tensors(lambda tensor: tensor[:2], inputs)
        torch.export.load(io.BytesIO(archive.getvalue())).module()(fewer)
    except Exception as error:
        raise InputError(
            f"torch.export cannot trace this model ({first_line(error)}). "
            "Use `mce predict`, or make its control flow independent of the data."
        ) from error
    return archive.getvalue()
