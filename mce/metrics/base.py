"""The two values by which a study chooses and judges: a metric, and a metric on a dev split."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from mce.metrics.predictions import Predictions

Bounds = tuple[float, float]
FRACTION: Bounds = (0.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)


@dataclass(frozen=True)
class Metric:
    """One number from a split's stored outputs, with its direction and its range.

    `name` is its name in `results.parquet`, and `title` its name in a sentence. `function` gives
    NaN where the metric is undefined. It is None where only stored values can be read, as for a
    notebook's function in a later session. `needs` is one label an example, or groups. `steadier`
    names a less noisy score, which takes this one's place in choices wherever a split has it.

    >>> cost = Metric("cost", "cost", greater_is_better=False)
    >>> max([0.3, 0.1, 0.2], key=cost.signed)
    0.1
    """

    name: str
    title: str
    function: "Callable[[Predictions], float] | None" = None
    greater_is_better: bool = True
    bounds: Bounds = UNBOUNDED
    needs: Literal["classes", "groups"] | None = None
    steadier: str = ""

    @property
    def is_fraction(self) -> bool:
        """Reports show these in percent."""
        return self.bounds == FRACTION

    @property
    def goal(self) -> Literal["maximize", "minimize"]:
        """As Optuna and W&B spell it."""
        return "maximize" if self.greater_is_better else "minimize"

    def chosen_by(self, scores: Mapping[str, object]) -> str:
        """Name the one of a dev split's scores on which a choice by this metric rests."""
        return self.steadier if self.steadier in scores else self.name

    def signed(self, value: float) -> float:
        """A value or a difference, signed so that more is better."""
        return value if self.greater_is_better else -value


@dataclass(frozen=True)
class Objective:
    """What a study optimises. It picks the setting and the saved model."""

    metric: Metric
    split: str

    def __str__(self) -> str:
        return f"{self.metric.name} on {self.split}"
