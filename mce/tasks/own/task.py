"""What the models of users' own data share: the user's functions and a weak model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor, nn

from mce.errors import InputError
from mce.plugins import build_model, functions_hash, is_import_path
from mce.settings import Settings
from mce.tasks import encoders
from mce.tasks.own.hard import hard_splits
from mce.tasks.own.protocol import ADAM
from mce.tasks.own.recipe import Recipe
from mce.tasks.parquet import ParquetExamples, ParquetTable, TableExamples
from mce.tasks.parts import Fit, PreparedTask, TaskModels
from mce.tasks.source import BiasModel, Label, Prepared
from mce.training.examples import Batch, Examples

Inputs = TypeVar("Inputs", Tensor, dict[str, Tensor])


class OwnConfig(Settings):
    low_model: str | None = Field(None, description="package.module:function, if not the default")
    model: str


@dataclass(frozen=True)
class PreparedOwnTask(PreparedTask, Generic[Inputs]):
    """Besides training, it serves a saved model and an audit."""

    recipe: Recipe
    config: OwnConfig

    @abstractmethod
    def inputs(self, rows: pa.Table) -> Inputs:
        """What the models take, from rows that the recipe has encoded."""

    @abstractmethod
    def low(self) -> nn.Module: ...

    @abstractmethod
    def sample_inputs(self, pruned: bool) -> Inputs:
        """A batch to trace the model with."""

    def files(self) -> dict[str, bytes]:
        """What a saved model needs besides its weights and recipe."""
        return {}

    def decode(self, rows: pa.Table) -> Batch:
        labels = torch.tensor(rows["label"].to_numpy())
        groups = torch.tensor(rows["group"].to_numpy()) if "group" in rows.column_names else None
        return Batch(self.inputs(rows), labels, groups)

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

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        config = self.Config.pick(settings)
        functions = [config.model] if is_import_path(config.model) else []
        if config.low_model is not None:
            if not is_import_path(config.low_model):
                raise InputError(f"low_model={config.low_model} is not package.module:function.")
            functions.append(config.low_model)
        return functions_hash(*functions) + encoders.folder_hash(config.model)

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, object], fit: Fit
    ) -> BiasModel:
        """The default low-capacity model, trained alone."""
        task = self.bind(Prepared({}, recipe), self.weak_settings)
        examples: dict[str, Examples] = {}
        for name, table in splits.items():
            if self.weak_in_memory:
                examples[name] = TableExamples(table.read(), task.decode)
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
