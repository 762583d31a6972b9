"""Makes cues of any number that an example has, such as its length or its brightness."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mce.cues.cues import Cue, Holders

SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, kw_only=True)
class Measure(Cue):
    """Holds where the measure that its `family` names is over `edge`, or else is not."""

    edge: float
    over: bool

    def holders(self, measures: Mapping[str, np.ndarray]) -> Holders:
        return Holders(np.flatnonzero((measures[self.family] > self.edge) == self.over))


def measure_cues(measures: Mapping[str, np.ndarray]) -> Iterator[Measure]:
    for name, values in measures.items():
        for edge in sorted({float(f"{edge:.3g}") for edge in np.quantile(values, SHARES)}):
            for over in (True, False) if values.min() <= edge < values.max() else ():
                title = f"{name} {'over' if over else 'up to'} {edge:g}"
                yield Measure(name=title, subject=name, family=name, edge=edge, over=over)
