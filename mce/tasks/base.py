"""A task in one class, as users write theirs. `mce.tasks.parts` describes what it inherits."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
from torch import nn

from mce.data.splits import DEV_SPLITS, SPLITS
from mce.plugins import require_module, users_code
from mce.settings import Settings
from mce.tasks.parts import PreparedTask, TaskData, TaskModels, TaskParts, TaskProtocol
from mce.tasks.source import BiasModel, Prepared, Source
from mce.training.examples import Batch

__all__ = ["DEV_SPLITS", "SPLITS", "BiasModel", "Prepared", "Source", "Task"]


class Task(TaskData, TaskModels, TaskProtocol):
    """Write `source`, `decode`, `high` and `low`. `config` is an instance of `Config`."""

    @abstractmethod
    def decode(self, rows: pa.Table) -> Batch:
        """Turn rows into tensors."""

    @abstractmethod
    def high(self, config: Settings) -> nn.Module:
        """Build a new high-capacity model, which returns N×C logits."""

    def low(self, config: Settings) -> nn.Module | None:
        """Build a new low-capacity model, or None if the high-capacity one has both heads."""
        return None

    def pair(self, high: nn.Module, config: Settings) -> tuple[nn.Module, nn.Module | None]:
        """Return an ensemble's modules. Override it to make the low head a branch of `high`."""
        return high, self.low(config)

    def open(self, prepared: Prepared, config: Settings) -> "Task":
        """Return the task for one run: a new one if its models need the side tables or recipe."""
        return self

    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedTask:
        config = self.Config.pick(settings)
        with users_code(f"{type(self).__name__}.open"):
            return _BoundTask(self.open(prepared, config), config)


def parts_of(task: Task) -> TaskParts:
    return TaskParts(data=task, models=task, protocol=task)


@dataclass(frozen=True)
class _BoundTask(PreparedTask):
    task: Task
    config: Settings

    def decode(self, rows: pa.Table) -> Batch:
        with users_code(self._name("decode")):
            return self.task.decode(rows)

    def high(self) -> nn.Module:
        with users_code(self._name("high")):
            return require_module(self.task.high(self.config), self._name("high"))

    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module | None]:
        with users_code(self._name("low")):
            high, low = self.task.pair(high, self.config)
        return high, None if low is None else require_module(low, self._name("low"))

    def _name(self, method: str) -> str:
        return f"{type(self.task).__name__}.{method}"
