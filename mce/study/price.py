"""What plain training sets for a search and the choice: the price, and the split that judges."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, MODELLED, SUITED_METRICS
from mce.metrics.standard import accuracy
from mce.study.records import Run
from mce.study.reference import Reference

# Mending fewer mistakes than this could not pass a sign test at 5%.
LEAST_MISTAKES = 5


class Price(NamedTuple):
    """`plain` is plain training's score in domain, and `most` the points that may be lost."""

    plain: float
    most: float

    def excess(self, in_domain: float) -> float:
        """How far a score is below what is allowed, or 0."""
        loss = self.plain - in_domain
        return 0.0 if within(loss, self.most) else loss - self.most / 100


def within(loss: float, most_points: float | None) -> bool:
    return most_points is None or 100 * loss <= most_points + 1e-6


def price_metric(selected: Metric) -> Metric:
    """The metric on `id_dev` in which the price is paid."""
    return selected if selected in SUITED_METRICS else accuracy


def judging_split(tune_on: str, plain: Sequence[Run], reference: Reference | None) -> str:
    """`modelled` takes the place of `inferred` if plain training leaves too little to count."""
    finished = [run for run in plain if run.status == "ok"]
    if tune_on != INFERRED or reference is None or not finished:
        return tune_on
    right = fmean(run.metrics[INFERRED].get("conflict_accuracy", 1.0) for run in finished)
    return MODELLED if (1 - right) * reference.conflicts < LEAST_MISTAKES else INFERRED
