"""Weighs what a method gains once the cue fails against what it costs while the cue holds.

docs/auto.md explains the rule.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mce.analysis.results import Results
from mce.analysis.selectors.best import Choice, Selector
from mce.data.splits import FOLDS
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, SUITED_METRICS
from mce.metrics.resampling import average
from mce.metrics.standard import accuracy
from mce.metrics.statistics import ZERO, Error, estimate, example_error
from mce.options import BASELINE
from mce.search.pruners.base import COST
from mce.store.records import Run
from mce.store.state import Candidate

CLEAR = 0.95
LEAST_GAIN = 0.001


class Step(NamedTuple):
    """Holds a candidate's `gain` in the objective over plain training, and its `cost` in domain."""

    candidate: Candidate
    gain: float
    cost: float


@dataclass(frozen=True)
class WeighedChoice(Choice):
    """Costs are measured on the split `inside`. `next` is the cheapest step that gains more."""

    plain: Candidate
    inside: str
    taken: Step
    next: Step | None


class TradeOff(Selector):
    def needs(self) -> list[Candidate]:
        candidates = self.state.candidates_on(self.dataset)
        return [c for c in candidates if (c.method, c.rule) == (BASELINE, "default")]

    def score(self, run: Run, needed: Sequence[Run]) -> dict[str, float]:
        """A search for a remedy is steered by the shifted score at least as much as by the cost."""
        scores, name = super().score(run, needed), cost_metric(self.metric).name
        plain = [other.metrics["id_dev"][name] for other in needed if other.status == "ok"]
        if self.split in scores and plain:
            scores[COST] = fmean(plain) - run.metrics["id_dev"][name]
            scores[self.split] -= scores[COST] if self.state.shift_weight < 1 else 0
        return scores

    def choose(self, results: Results) -> Choice | None:
        whole = results.whole_candidates(self.dataset)
        plains = [candidate for candidate in whole if candidate.is_plain]
        if not (plains and self.state.finished):
            return super().choose(results)
        inside = FOLDS if all(results.values(c, FOLDS, accuracy) for c in whole) else "id_dev"
        scale = Scale(results, inside if self.split == "id_dev" else self.split, inside, plains)
        # `inferred` cannot compare learners: a table's linear model is its own bias model.
        plain = scale.pick(plains, float(self.split != INFERRED))
        rivals = [c for c in whole if c is plain or not (c.is_plain and c.exact)]
        winner = self.pick(scale, [*rivals, *plains] if not scale.allows(plain) else rivals)
        steps = [scale.step(candidate, plain) for candidate in rivals]
        taken = scale.step(winner, plain)
        further = (s for s in steps if s.gain > taken.gain + LEAST_GAIN and s.cost > taken.cost)
        after = min(further, key=lambda step: step.cost, default=None)
        return WeighedChoice(winner, scale.split, plain, inside, taken, after)

    def pick(self, scale: "Scale", candidates: list[Candidate]) -> Candidate:
        allowed = list(filter(scale.allows, candidates))
        remedies = [candidate for candidate in allowed if not candidate.is_plain]
        is_named = self.state.datasets[self.dataset].shortcuts
        return scale.pick(remedies if is_named and remedies else allowed, self.state.shift_weight)


def cost_metric(selected: Metric) -> Metric:
    """Name the metric in which the in-domain cost is measured."""
    return selected if selected in SUITED_METRICS else accuracy


class Scale:
    """Scores candidates by the objective on `split`, and by the cost's metric on `inside`."""

    def __init__(self, results: Results, split: str, inside: str, plains: list[Candidate]) -> None:
        self.results, self.split, self.inside = results, split, inside
        self.metric = results.objective.metric
        self.best_in_domain = max(self.worth(plain, 0).mean() for plain in plains)

    def worth(self, candidate: Candidate, weight: float) -> np.ndarray:
        """Mix the two scores, for each seed."""
        terms = self._terms(weight)
        values = [[*self.results.values(candidate, *score).values()] for score in terms]
        return np.asarray(np.dot([*terms.values()], values))

    def step(self, candidate: Candidate, plain: Candidate) -> Step:
        gain = self.worth(candidate, 1).mean() - self.worth(plain, 1).mean()
        return Step(candidate, gain, self.best_in_domain - self.worth(candidate, 0).mean())

    def allows(self, candidate: Candidate) -> bool:
        limit = self.results.state.max_id_loss
        return limit is None or 100 * self.step(candidate, candidate).cost <= limit + 1e-6

    def pick(self, candidates: list[Candidate], weight: float) -> Candidate:
        """Take the first, in order of preference, that the best does not clearly beat."""
        best = max(candidates, key=lambda candidate: self.worth(candidate, weight).mean())
        ordered = sorted(candidates, key=lambda c: (not c.preferred, not c.is_plain))
        return next(c for c in ordered if not self._beats(best, c, weight))

    def _beats(self, first: Candidate, second: Candidate, weight: float) -> bool:
        """Test the difference on one side, with the error over seeds and that over examples."""
        if first.runs == second.runs:
            return False
        gains, error = self.worth(first, weight) - self.worth(second, weight), None
        terms = self._terms(weight)
        parts = [self.results.resampled_gain(first, second, *score) for score in terms]
        if resampled := list(filter(None, parts)) * all(parts):
            mixed = np.dot([*terms.values()], [part.values for part in resampled])
            error = example_error(
                average(resampled)._replace(values=mixed), self.metric.is_fraction
            )
        gain = estimate(gains.tolist(), error or Error(0, math.inf), exact=len(gains) == 1)
        return gain is not None and gain.mean > max(ZERO, gain.margin(2 * (1 - CLEAR)))

    def _terms(self, weight: float) -> dict[tuple[str, Metric | None], float]:
        shares = {
            (self.split, None): self.metric.signed(weight),
            (self.inside, cost_metric(self.metric)): 1 - weight,
        }
        return {score: share for score, share in shares.items() if share}
