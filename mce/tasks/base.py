"""What a task provides: its data, its two models, its metrics and its protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa
from torch import nn

from mce.errors import InputError
from mce.settings import Settings
from mce.training.examples import Batch
from mce.training.metrics import Predictions, classification_metrics

DEV_SPLITS = ("id_dev", "ood_dev")
SPLITS = ("train", *DEV_SPLITS, "id_test", "ood_test")


@dataclass(frozen=True)
class Source:
    """A task's data before it is prepared.

    `fingerprint` must change whenever the examples do. Each split is a function that yields
    Arrow tables with an integer `label` column. Every split but `train` and the two dev splits
    is a test split.
    """

    fingerprint: str
    splits: Mapping[str, Callable[[], Iterable[pa.Table]]]
    description: str
    classes: int

    def __post_init__(self) -> None:
        if missing := [name for name in SPLITS if name not in self.splits]:
            raise InputError(f"The task has no {missing[0]} split. It needs {', '.join(SPLITS)}.")


class Task(ABC):
    # The models' settings. Those named `low_*` are dropped for methods with no such model.
    Config: ClassVar[type[Settings]] = Settings
    # Whether a single process may keep whole splits in memory between runs.
    small: ClassVar[bool] = False

    @abstractmethod
    def source(self, preset: str, path: str | None) -> Source:
        """Find and check the data. `path` is `--data`."""

    @abstractmethod
    def decode(self, rows: pa.Table) -> Batch:
        """Rows as tensors."""

    @abstractmethod
    def high(self, config: Any) -> nn.Module: ...

    @abstractmethod
    def low(self, config: Any) -> nn.Module | None:
        """None if the high-capacity module returns both heads."""

    def defaults(self, preset: str, method: str) -> dict[str, Any]:
        """The protocol: settings that differ from the trainer's and the method's own."""
        return {}

    def metrics(self, predictions: Predictions) -> dict[str, float]:
        return classification_metrics(predictions)

    def published(self, method: str, tuned: bool) -> dict[str, float]:
        """The paper's accuracy, as a fraction, by split."""
        return {}

    def illustrate(self, rows: pa.Table) -> bytes | None:
        """A PNG of sample examples that shows the bias."""
        return None
