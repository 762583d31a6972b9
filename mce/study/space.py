"""The values that a searched setting may take."""

import math
from typing import Any

import numpy as np
from optuna import distributions
from pydantic import BaseModel

from mce.errors import InputError

GRID_POINTS = 5


class Axis(BaseModel):
    """A list of `choices`, or else a range, of which a grid takes `points` values."""

    choices: list[Any] = []
    low: float = 0.0
    high: float = 0.0
    log: bool = False
    integer: bool = False
    points: int = GRID_POINTS

    @classmethod
    def parse(cls, name: str, text: str, integer: bool) -> "Axis":
        """From `A,B,C`, `LOW:HIGH` or `log:LOW:HIGH`. A range may end in `:POINTS`."""
        if ":" not in text and all(choices := [part.strip() for part in text.split(",")]):
            return cls(choices=choices)
        log = text.startswith("log:")
        try:
            low, high, *rest = map(float, text.removeprefix("log:").split(":"))
            (points,) = rest or [GRID_POINTS]
        except ValueError:
            low = high = points = math.nan
        if not (-math.inf < low < high < math.inf and 2 <= points <= 10_000):
            raise InputError(
                f"Cannot read the range {name}={text}. "
                "Write LOW:HIGH with LOW below HIGH, log:LOW:HIGH, or a list A,B,C."
            )
        if log and low <= 0:
            raise InputError(f"The log range {name}={text} must start above zero.")
        return cls(low=low, high=high, log=log, integer=integer, points=int(points))

    def __str__(self) -> str:
        if self.choices:
            return ", ".join(map(str, self.choices))
        return f"{self.low:g} to {self.high:g}" + (" (log)" if self.log else "")

    def __contains__(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return isinstance(value, int | float) and bool(self.low <= value <= self.high)

    def distribution(self) -> distributions.BaseDistribution:
        if self.choices:
            return distributions.CategoricalDistribution(self.choices)
        if self.integer:
            return distributions.IntDistribution(int(self.low), int(self.high), log=self.log)
        return distributions.FloatDistribution(self.low, self.high, log=self.log)

    def tidy(self, value: Any) -> Any:
        """Three significant digits, so that the printed value is the one that was trained."""
        if self.choices:
            return value
        if self.integer:
            return round(value)
        digits = 3 + max(0, int(math.log10(max(abs(self.high), 1e-300) / (self.high - self.low))))
        return min(max(float(f"{value:.{digits}g}"), self.low), self.high)

    def grid(self) -> list[Any]:
        if self.choices:
            return self.choices
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.points)
        return list(dict.fromkeys(self.tidy(float(value)) for value in values))
