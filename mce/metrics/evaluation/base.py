"""What an evaluation setting is: a change to how outputs are scored, which trains nothing."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor

from mce.methods.base import Method, Scores
from mce.metrics.predictions import Predictions


class EvaluationSetting(ABC):
    """A file in this package that sets `SETTING` is found by its name. `None` turns it off."""

    # The type against which pydantic checks a value. A string names a rule for `resolve`.
    values: ClassVar[object]
    description: ClassVar[str]
    needs_low: ClassVar[bool] = False
    needs_ensemble: ClassVar[bool] = False
    # Whether it gives some answers no probability at all. The NLL is then taken without it.
    rules_out: ClassVar[bool] = False

    @abstractmethod
    def adjust(self, scores: Scores, value: float) -> Tensor:
        """The scores to predict from, given each predictor's log-probabilities, N×C.

        They need not be normalised. `torch.export` must be able to trace this. Only what the
        setting needs is to be read, besides `scores.high`.
        """

    def suits(self, method: type[Method]) -> bool:
        return (
            method.joins_models if self.needs_ensemble else method.uses_low() or not self.needs_low
        )

    def resolve(self, value: float | str, id_dev: Predictions) -> float:
        """The number that a value stands for in one run."""
        return float(value)

    def diagnostics(self, predictions: Predictions, value: float) -> dict[str, float]:
        """More numbers for a split's results, from its outputs before any adjustment."""
        return {}
