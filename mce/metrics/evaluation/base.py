"""What an evaluation setting is: a change to how outputs are scored, which trains nothing."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from mce.metrics.predictions import Predictions


class EvaluationSetting(ABC):
    """A file in this package that sets `SETTING` is found by its name. `None` turns it off."""

    # The type against which pydantic checks a value. A string names a rule for `resolve`.
    values: ClassVar[object]
    description: ClassVar[str]
    needs_low: ClassVar[bool] = False
    # Whether it gives some answers no probability at all. The NLL is then taken without it.
    rules_out: ClassVar[bool] = False

    @abstractmethod
    def adjust(self, high: Tensor, low: Tensor, value: float) -> Tensor:
        """The scores to predict from, given both models' log-probabilities, N×C.

        They need not be normalised. `torch.export` must be able to trace this. Without
        `needs_low`, `low` is not to be read.
        """

    def resolve(self, value: float | str, id_dev: Predictions) -> float:
        """The number that a value stands for in one run."""
        return float(value)

    def diagnostics(self, predictions: Predictions, value: float) -> dict[str, float]:
        """More numbers for a split's results, from its outputs before any adjustment."""
        return {}
