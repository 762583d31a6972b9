"""What a task provides: its data, its two models, its metrics and its protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
from torch import Tensor, nn

from mce.errors import InputError
from mce.metrics.predictions import Predictions
from mce.metrics.scoring import classification_metrics
from mce.settings import Settings
from mce.tasks.files import Download
from mce.tasks.parquet import ParquetTable
from mce.training.examples import Batch, Examples

DEV_SPLITS = ("id_dev", "ood_dev")
SPLITS = ("train", *DEV_SPLITS, "id_test", "ood_test")
# Yields a table in parts. A string among them is a note for the reports.
Builder = Callable[[], Iterable[pa.Table | str]]
Say = Callable[[str], None]
# Trains the module that a function builds on the split `train`, with these `Trainer` keywords.
# Returns its log-probabilities on each split.
Fit = Callable[[Callable[[], nn.Module], Mapping[str, Examples], dict[str, Any]], dict[str, Tensor]]


@dataclass(frozen=True)
class Source:
    """A task's data before it is prepared.

    `fingerprint` must change whenever the examples do. Each split is a function that yields
    Arrow tables with an integer `label` column. Every split but `train` and the two dev splits
    is a test split.

    `side_tables` are prepared first, and `Task.open` gets them with `recipe`, which is JSON.
    With `derives`, the out-of-domain splits are left to `Task.derive`. `streamed` data goes
    through Ray Data even without `--workers`.

    `train_groups` counts the pairs of label and group in `train`, if its batches have groups.
    `group_names` name the metrics `group_N_accuracy`. `hard` says that the out-of-domain splits
    are only a weak model's errors.
    """

    fingerprint: str
    splits: Mapping[str, Builder]
    description: str
    classes: int
    side_tables: Mapping[str, Builder] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    downloads: Sequence[Download] = ()
    derives: bool = False
    streamed: bool = False
    train_groups: int = 0
    group_names: Sequence[str] = ()
    hard: bool = False
    notes: Sequence[str] = ()

    def __post_init__(self) -> None:
        needed = [name for name in SPLITS if not (self.derives and name.startswith("ood"))]
        if missing := [name for name in needed if name not in self.splits]:
            raise InputError(f"The task has no {missing[0]} split. It needs {', '.join(SPLITS)}.")


class Prepared(NamedTuple):
    """What a source left in the store besides its splits."""

    side_tables: Mapping[str, ParquetTable]
    recipe: Mapping[str, Any]


class BiasModel(NamedTuple):
    """A bias-only model's log q on each split, and new splits as (parent split, its rows)."""

    log_q: dict[str, Tensor]
    subsets: dict[str, tuple[str, Tensor]]
    notes: list[str]


def fractions(columns: Sequence[str], percents: Sequence[float] | None) -> dict[str, float]:
    """A row of a published table, for `Task.published`."""
    return {name: value / 100 for name, value in zip(columns, percents or (), strict=False)}


class Task(ABC):
    # The models' settings. Those named `low_*` are dropped for methods with no such model.
    Config: ClassVar[type[Settings]] = Settings
    # Under "sigmoid", `label` is a row's best answer or -1, the list columns `answers` and `scores`
    # hold its targets, and `Source.classes` counts the answer clusters.
    likelihood: ClassVar[str] = "softmax"
    # Whether a single process may keep whole splits in memory between runs.
    small: ClassVar[bool] = False
    # More tables for the reports: by title and column, the split and the metric to show.
    tables: ClassVar[dict[str, dict[str, tuple[str, str]]]] = {}
    # Captions for `illustrate`'s pictures, by dev split.
    captions: ClassVar[dict[str, str]] = {}

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> "Task":
        """The task whose `source` reads the columns that `--input`, `--label`, ... name."""
        for flag in columns:
            raise InputError(f"--{flag} names a column for the tasks image, text and table only.")
        return self

    @abstractmethod
    def source(self, preset: str, path: str | None) -> Source:
        """Find and check the data. `path` is `--data`."""

    @abstractmethod
    def decode(self, rows: pa.Table) -> Batch:
        """Rows as tensors."""

    @abstractmethod
    def high(self, config: Any) -> nn.Module: ...

    def low(self, config: Any) -> nn.Module | None:
        """None if the high-capacity module returns both heads."""
        return None

    def pair(self, high: nn.Module, config: Any) -> tuple[nn.Module, nn.Module | None]:
        """The modules of an ensemble. Override it to grow the low head as a branch of `high`."""
        return high, self.low(config)

    def open(self, prepared: Prepared, config: Any) -> "Task":
        """The task that decodes rows and builds models for one run, if those need any state.

        It is sent to Ray Data's readers.
        """
        return self

    def derive(
        self, splits: Mapping[str, ParquetTable], recipe: Mapping[str, Any], fit: Fit
    ) -> BiasModel:
        """Train the bias-only model with `fit`, for a source that `derives`. It happens once."""
        raise NotImplementedError

    def check(self, settings: Mapping[str, Any]) -> None:  # noqa: B027
        """Refuse, before any long work, settings whose models cannot be built."""

    def cautions(self, settings: Mapping[str, Any]) -> list[str]:
        """What a user should know of settings that pass `check`."""
        return []

    def weights_hash(self, settings: Mapping[str, Any]) -> str:
        """For the run key: a hash of any user's files from which the models start."""
        return ""

    def revision(self, settings: Mapping[str, Any]) -> int:
        """For the run key: raise it for the settings whose results a change to the code moves."""
        return 0

    def about(self) -> dict[str, str]:
        """Facts about an opened task, for each run's record."""
        return {}

    def needs(self, preset: str) -> list[str]:
        """The data and hardware that a preset needs, for `--dry-run`."""
        return []

    def defaults(self, preset: str, method: str) -> dict[str, Any]:
        """The protocol: settings that differ from the trainer's and the method's own."""
        return {}

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        return classification_metrics(predictions)

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        """The paper's accuracy, as a fraction, by `SPLIT` or `SPLIT/METRIC`."""
        return {}

    def illustrate(self, rows: pa.Table) -> bytes | None:
        """A PNG of sample examples that shows the bias."""
        return None
