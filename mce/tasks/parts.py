"""A task is three parts: its data, its models and its protocol.

Once the data is prepared, the models and one run's settings make a `PreparedTask`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import pyarrow as pa
from torch import Tensor, nn

from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.settings import Settings
from mce.tasks.parquet import ParquetTable
from mce.tasks.source import BiasModel, Label, Prepared, Source
from mce.training.examples import Batch, Examples

# Trains the module that a function builds on the split `train`, with these `Trainer` keywords.
# Returns its log-probabilities on each split.
Fit = Callable[
    [Callable[[], nn.Module], Mapping[str, Examples], Mapping[str, object]], dict[str, Tensor]
]


class TaskData(ABC):
    """Where the examples come from."""

    # The settings that change the examples themselves, and so the source's fingerprint.
    DataConfig: ClassVar[type[Settings]] = Settings
    # Whether a single process may keep whole splits in memory between runs.
    small: bool = False
    # The dev splits to `illustrate`, each with its picture's caption.
    captions: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def source(self, preset: str, path: str | None) -> Source:
        """Find and check the data. `path` is `--data`."""

    def with_data(self, settings: Mapping[str, object]) -> Self:
        """Return the task whose data has those of `settings` that are in `DataConfig`."""
        return self

    def illustrate(self, rows: pa.Table) -> bytes | None:
        """Draw a PNG of sample examples that shows the bias."""
        return None


class PreparedTask(ABC):
    """Decodes rows and builds models, for one run. It never changes, and is sent to readers."""

    @abstractmethod
    def decode(self, rows: pa.Table) -> Batch:
        """Turn rows into tensors."""

    @abstractmethod
    def high(self) -> nn.Module:
        """Build a new high-capacity model."""

    @abstractmethod
    def pair(self, high: nn.Module) -> tuple[nn.Module, nn.Module | None]:
        """Return `high` and a new low-capacity model, or None if `high` now has both heads."""

    def labels(self) -> Sequence[Label]:
        """List what the logits stand for, or nothing if the classes are just their numbers."""
        return ()

    def about(self) -> dict[str, str]:
        """Give facts about the models, for each run's record."""
        return {}


class TaskModels(ABC):
    """The high- and low-capacity models, and any bias-only model. `settings` are a run's."""

    # The models' settings. Those named `low_*` are dropped for methods with no such model.
    Config: ClassVar[type[Settings]] = Settings
    # Under "sigmoid", `label` is a row's best answer or -1, the list columns `answers` and `scores`
    # hold its targets, and `Source.classes` counts the answer clusters.
    likelihood: ClassVar[str] = "softmax"

    @abstractmethod
    def bind(self, prepared: Prepared, settings: Mapping[str, object]) -> PreparedTask:
        """Load what decoding and the models need, such as a tokenizer."""

    def check(self, settings: Mapping[str, object]) -> list[str]:
        """Refuse, before any long work, models that cannot be built. Returns any warnings."""
        return []

    def check_data(self, settings: Mapping[str, object], source: Source) -> None:
        """Refuse, before any long work, data that these models cannot read."""
        return None

    def describe(self, settings: Mapping[str, object], source: Source) -> str:
        """Say in the plan what the model is, and how much of each input it sees."""
        return ""

    def weights_hash(self, settings: Mapping[str, object]) -> str:
        """Hash, for the run key, any user's files from which the models start."""
        return ""

    def revision(self, settings: Mapping[str, object]) -> int:
        """Return a number for the run key, which is raised when a change to mce moves results."""
        return 0

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, object], fit: Fit
    ) -> BiasModel:
        """Train the bias-only model with `fit`, for a source that `derives`. It happens once."""
        raise NotImplementedError


class TaskProtocol:
    """How the models are trained and scored."""

    # More tables for the reports: by title and column, the split and the metric to show.
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {}

    def defaults(self, preset: str, method: str) -> dict[str, object]:
        """Return the settings that differ from the trainer's and the method's own."""
        return {}

    def implied(self, preset: str, given: Mapping[str, object], examples: int) -> dict[str, object]:
        """Return the defaults that follow from the settings `given` and the number of examples."""
        return {}

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        """Compute one split's metrics, by name."""
        return classification_metrics(predictions)

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        """Return the paper's accuracy, as a fraction, by `SPLIT` or `SPLIT/METRIC`."""
        return {}

    def needs(self, preset: str) -> list[str]:
        """List the data and hardware that a preset needs, for `--dry-run`."""
        return []


@dataclass(frozen=True)
class TaskParts:
    """What a task's name stands for."""

    data: TaskData
    models: TaskModels
    protocol: TaskProtocol


def fractions(columns: Sequence[str], percents: Sequence[float] | None) -> dict[str, float]:
    """A row of a published table, for `TaskProtocol.published`."""
    return {name: value / 100 for name, value in zip(columns, percents or (), strict=False)}
