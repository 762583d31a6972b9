"""What the models of users' own data share: the user's functions and a weak model."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import build_model, functions_hash, is_import_path
from mce.settings import Settings, optional_field
from mce.tasks import encoders
from mce.tasks.own.hard import hard_splits
from mce.tasks.own.protocol import ADAM
from mce.tasks.own.recipe import Recipe
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples
from mce.tasks.parts import Fit, PreparedTask, TaskModels
from mce.tasks.source import BiasModel, Label, Prepared
from mce.training.examples import Batch, Examples, rows_of

Inputs = TypeVar("Inputs", Tensor, dict[str, Tensor])
# Raise this when a change to the code moves the results or the features of any image or text model.
REVISION = 1
MOST_DECODED = 50_000


class OwnConfig(Settings):
    low_model: str | None = Field(None, description="package.module:function, if not the default")
    model: str


class EncoderConfig(OwnConfig):
    """For a task whose model may be a pretrained encoder."""

    freeze: bool = optional_field(False, description="train only heads, on stored features")
    low_layer: int = optional_field(
        0, ge=0, le=3, description="if frozen, the quarters of the encoder under the weak head"
    )
    from_head: bool = optional_field(False, description="fine-tune from the fitted head")
    model_commit: str | None = optional_field(
        None, pattern="^[0-9a-f]{40}$", description="the model's commit on the Hugging Face Hub"
    )

    @property
    def checkpoint(self) -> str:
        """Names the model as `mce.tasks.hub` takes it, with its commit if it has one."""
        name = self.model.partition("@")[0]
        return f"{name}@{self.model_commit}" if self.model_commit else self.model

    @property
    def needs_features(self) -> bool:
        return self.freeze or self.from_head

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.freeze and self.low_model is not None:
            raise ValueError(
                "On a frozen encoder the low-capacity model is a head. To use low_model, add "
                "--set from_head=true to fine-tune the encoder, or freeze=false for a small model."
            )
        if self.freeze and self.from_head:
            raise ValueError("from_head starts a fine-tuning, so it needs freeze=false.")
        if self.low_layer and not self.freeze:
            raise ValueError("low_layer is a layer of a frozen encoder. Add --set freeze=true.")
        return self


@dataclass(frozen=True)
class PreparedOwnTask(PreparedTask, Generic[Inputs]):
    """Besides training, it serves a saved model and an audit."""

    recipe: Recipe
    config: OwnConfig

    @abstractmethod
    def inputs(self, rows: pa.Table) -> Inputs:
        """Turns rows that the recipe has encoded into what the models take."""

    @abstractmethod
    def low(self) -> nn.Module: ...

    @abstractmethod
    def sample_inputs(self, with_low: bool) -> Inputs:
        """Returns a batch to trace the model with."""

    def encoder(self) -> nn.Module:
        """Builds a module from `inputs` to a dict of vectors, by layer. Tables have none."""
        raise NotImplementedError

    def files(self) -> dict[str, bytes]:
        """Returns what a saved model needs besides its weights and recipe."""
        return {}

    def decode(self, rows: pa.Table) -> Batch:
        return batch_of(self.inputs(rows), rows)

    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module]:
        return high, self.low()

    def labels(self) -> Sequence[Label]:
        return self.recipe.classes

    def _users_model(self, name: str, inputs: int) -> nn.Module:
        return build_model(name, inputs, len(self.recipe.labels))


class OwnModels(TaskModels):
    Config: ClassVar[type[OwnConfig]]
    # The settings with which the weak model reads the data, and whether it holds all in memory.
    weak_settings: ClassVar[dict[str, object]] = {}
    weak_in_memory: ClassVar[bool] = True

    @abstractmethod
    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedOwnTask: ...

    def functions_hash(self, settings: Mapping[str, object]) -> str:
        """Hashes the files of any functions that the user gave as models."""
        config = self.Config.pick(settings)
        functions = [config.model] if is_import_path(config.model) else []
        if config.low_model is not None:
            if not is_import_path(config.low_model):
                raise InputError(f"low_model={config.low_model} is not package.module:function.")
            functions.append(config.low_model)
        return functions_hash(*functions)

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        folder = encoders.folder_hash(self.Config.pick(settings).model)
        return self.functions_hash(settings) + folder

    def revision(self, settings: Mapping[str, object]) -> int:
        return REVISION if issubclass(self.Config, EncoderConfig) else 0

    def encoder_settings(self, settings: Mapping[str, object]) -> dict[str, object] | None:
        """Returns all that shapes the features that such a run needs, or None if it needs none."""
        config = self.Config.pick(settings)
        if not (isinstance(config, EncoderConfig) and config.needs_features):
            return None
        shaping = config.model_dump(exclude={*config.optional_defaults(), "low_model"})
        shaping["model"] = config.checkpoint
        weights = self.weights_hash({**settings, "low_model": None})
        return shaping | {"weights": weights, "revision": REVISION}

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, object], fit: Fit
    ) -> BiasModel:
        """Trains the default low-capacity model alone, as the bias model."""
        task = self.bind(Prepared({}, recipe), self.weak_settings)
        examples: dict[str, Examples] = {}
        for name, table in splits.items():
            if self.weak_in_memory:
                examples[name] = TableExamples(table.read(), task.decode)
            elif len(table) <= MOST_DECODED:
                examples[name] = _Decoded(table, task)
            else:
                examples[name] = ParquetExamples(table.folder, table.sizes, task.decode)
        settings = {
            **ADAM,
            "method": "none",
            "lr": 0.02,
            "max_steps": task.recipe.weak_steps,
            "check_every": task.recipe.weak_steps,
            "batch_size": max(256, len(task.recipe.labels)),
        }
        return hard_splits(fit(task.low, examples, settings), examples)


class _Decoded(Examples):
    """A split whose inputs are small once decoded, so that each is decoded only once."""

    def __init__(self, table: ParquetTable, task: PreparedOwnTask) -> None:
        batches: list[Batch] = []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for part in table.parts():
                batches += pool.map(
                    task.decode, (part[n : n + 64] for n in range(0, len(part), 64))
                )
        inputs = torch.cat([batch.inputs for batch in batches])
        self.whole = Batch(inputs, torch.cat([batch.labels for batch in batches]))

    def __len__(self) -> int:
        return len(self.whole.labels)

    def labels(self) -> np.ndarray:
        return self.whole.labels.numpy()

    def load(self, ids: np.ndarray) -> Batch:
        return rows_of(self.whole, ids)


def batch_of(inputs: object, rows: pa.Table) -> Batch:
    labels = torch.tensor(rows["label"].to_numpy())
    groups = torch.tensor(rows["group"].to_numpy()) if "group" in rows.column_names else None
    return Batch(inputs, labels, groups)
