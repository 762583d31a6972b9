"""The values that a searched setting may take."""

import math
from collections.abc import Sequence

import numpy as np
from optuna import distributions
from pydantic import BaseModel

from mce.errors import InputError
from mce.plugins import is_import_path
from mce.settings import Value

GRID_POINTS = 5


class Axis(BaseModel):
    """A list of `choices`, or else a range, of which a grid takes `points` values."""

    choices: list[Value] = []
    low: float = 0.0
    high: float = 0.0
    log: bool = False
    integer: bool = False
    points: int = GRID_POINTS

    @classmethod
    def parse(cls, name: str, text: str | Sequence[Value], integer: bool) -> "Axis":
        """From a list, `A,B,C`, `LOW:HIGH` or `log:LOW:HIGH`. A range may end in `:POINTS`."""
        if not isinstance(text, str):
            if not text:
                raise InputError(f"The search has no values for {name}. Give it at least one.")
            return cls(choices=list(text))
        choices = [part.strip() for part in text.split(",")]
        if all(choices) and not any(map(_is_like_a_range, choices)):
            return cls(choices=list(choices))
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
            return ", ".join("none" if value is None else str(value) for value in self.choices)
        return f"{self.low:g} to {self.high:g}" + (" (log)" if self.log else "")

    def __contains__(self, value: object) -> bool:
        if self.choices:
            return value in self.choices
        return isinstance(value, int | float) and bool(self.low <= value <= self.high)

    def distribution(self) -> distributions.BaseDistribution:
        if self.choices:
            return distributions.CategoricalDistribution(self.choices)
        if self.integer:
            return distributions.IntDistribution(int(self.low), int(self.high), log=self.log)
        return distributions.FloatDistribution(self.low, self.high, log=self.log)

    def tidy(self, value: Value) -> Value:
        """Three significant digits, so that the printed value is the one that was trained."""
        if self.choices or not isinstance(value, int | float):
            return value
        if self.integer:
            return round(value)
        digits = 3 + max(0, int(math.log10(max(abs(self.high), 1e-300) / (self.high - self.low))))
        return min(max(float(f"{value:.{digits}g}"), self.low), self.high)

    def grid(self) -> list[Value]:
        if self.choices:
            return self.choices
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.points)
        return list(dict.fromkeys(self.tidy(float(value)) for value in values))


def _is_like_a_range(text: str) -> bool:
    """A colon is also part of `package.module:function`, and of a URI."""
    if ":" not in text or "://" in text:
        return False
    first, _, second = text.partition(":")
    return not is_import_path(text) or first[0] in ".0123456789" or second[0].isdigit()
