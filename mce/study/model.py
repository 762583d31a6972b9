"""A study's winning model, as a folder that predicts without the store."""

import hashlib
import io
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pydantic import BaseModel
from torch import Tensor

from mce.errors import InputError, first_line
from mce.storage import Folder
from mce.study.records import Run, read_model
from mce.study.results import Results
from mce.study.run import load_model
from mce.study.spec import RunSpec
from mce.tasks import get_task
from mce.tasks.base import Prepared
from mce.tasks.own.manifest import open_manifest
from mce.tasks.own.roles import known_names
from mce.tasks.own.sheet import Sheet
from mce.tasks.own.task import OwnTask
from mce.training.examples import map_tensors
from mce.training.fitted import FittedModel, with_evaluation

# 2 added an image model's own scaling, which a reader of 1 would overlook.
FORMAT = 2


class ModelCard(BaseModel):
    """`model.json`. `recipe` holds the labels and the preprocessing."""

    format: int = FORMAT
    spec: RunSpec
    chosen_by: str
    prune: float | None
    weights: str
    files: list[str]
    recipe: dict[str, Any]


def save_model(results: Results, run: Run, folder: Folder) -> None:
    """The card is written last and names its weights, so a reader never mixes two models."""
    store, spec = results.store, run.spec
    source, name = store.run_folder(spec.key), f"{run.attempt}.weights.safetensors"
    if (content := source.read(name)) is None:
        raise InputError(f"{source}/{name} is gone. Delete its folder to train that run again.")
    evaluation = store.evaluation(run)
    content = with_evaluation(content, name, evaluation)
    data, task = store.data(spec.data), get_task(spec.task)
    opened = data.open(task, spec.settings) if isinstance(task, OwnTask) else None
    files = opened.files() if isinstance(opened, OwnTask) else {}
    card = ModelCard(
        spec=spec,
        chosen_by=str(results.objective),
        prune=run.metrics["id_dev"].get("threshold"),
        weights=hashlib.sha256(content).hexdigest(),
        files=sorted(files),
        recipe=data.require().recipe,
    )
    for name, part in files.items():
        folder.write(f"encoder/{name}", part)
    folder.write("model.safetensors", content)
    folder.write("model.json", card.model_dump_json(indent=1))


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    task: OwnTask
    fitted: FittedModel

    @classmethod
    def load(cls, location: Folder, device: str | None = None) -> "SavedModel":
        """From a study's `--out`, or the `model` folder in it."""
        folder = location if location.exists("model.json") else location / "model"
        if json.loads(folder.read("model.json") or "{}").get("format", 0) > FORMAT:
            raise InputError(f"{folder} has a newer format than this mce reads. Upgrade mce.")
        if (card := read_model(folder, "model.json", ModelCard)) is None:
            raise InputError(f"There is no model in {location}. Give a finished study's --out.")
        if not isinstance(task := get_task(card.spec.task), OwnTask):
            raise InputError(
                f"This works for the tasks image, text and table, not {card.spec.task}. "
                "Load its model.safetensors with mce.Trainer."
            )
        content = folder.read("model.safetensors") or b""
        if hashlib.sha256(content).hexdigest() != card.weights:
            raise InputError(
                f"{folder}/model.safetensors is damaged or another model's. Copy it again."
            )
        with tempfile.TemporaryDirectory() as saved:
            for name in card.files:
                Path(saved, Path(name).name).write_bytes(folder.read(f"encoder/{name}") or b"")
            config = task.Config.pick(card.spec.settings)
            task = task.open(Prepared({}, card.recipe | {"saved": saved}), config)
            fitted = load_model(task, card.spec, content, device, f"{folder}/model.safetensors")
        return cls(card, task, fitted)

    def read(self, data: Any, columns: Sequence[str] = ()) -> Sheet:
        """New examples, whose inputs go by their names in training, or by `columns`."""
        known = known_names({"input": [*self.card.recipe["inputs"], *columns]})
        return open_manifest(data, self.task.kind, known, labelled=False)

    @torch.no_grad()
    def predict(self, sheet: Sheet, columns: Sequence[str] = ()) -> Tensor:
        """Probabilities, N×C."""
        encode = self.task.encode_new(sheet, columns)
        settings, parts = self.card.spec.settings, []
        size = settings["micro_batch_size"] or settings["batch_size"]
        for start in range(0, len(sheet), size):
            rows = pa.table(encode(np.arange(start, min(start + size, len(sheet)))))
            parts.append(self.fitted.predict(self.task.inputs(rows)))
        return torch.cat(parts)

    def export(self) -> bytes:
        """A `torch.export` archive, for batches of any size and texts of any length."""
        inputs = self.task.sample_inputs(pruned=self.fitted.evaluation.needs_low)
        free = (0, 1) if isinstance(inputs, dict) else (0,)
        shapes = map_tensors(lambda _: dict.fromkeys(free, torch.export.Dim.AUTO), inputs)
        predictor, archive = self.fitted.for_export().requires_grad_(False), io.BytesIO()
        labels = {"labels.json": json.dumps(self.card.recipe["labels"])}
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
