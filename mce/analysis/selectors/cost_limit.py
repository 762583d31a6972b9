"""Replaces plain training with another method only if that is cheap in domain and clearly better.

docs/auto.md gives the reasons for the rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal, NamedTuple

import numpy as np
import scipy

from mce.analysis.results import Results
from mce.analysis.selectors.best import Choice, Selector
from mce.metrics.base import Metric
from mce.metrics.inferred import INFERRED, MODELLED, SUITED_METRICS
from mce.metrics.standard import accuracy
from mce.metrics.statistics import ZERO
from mce.options import BASELINE
from mce.search.pruners.base import COST
from mce.store.records import Run
from mce.store.reference import Reference
from mce.store.state import Candidate

CLEAR = 0.95
# Mending fewer mistakes than this could not pass a sign test at 5%.
LEAST_MISTAKES = 5
Objection = Literal["costly", "no other signal", "unclear"]


class Challenge(NamedTuple):
    """A setting against plain training, on dev data.

    `loss` is how far it is behind the best plain model in domain. `gain` is in the objective, and
    positive if it is better. `confidence` is the chance, over examples and seeds, that it is.
    """

    candidate: Candidate
    loss: float
    gain: float
    confidence: float
    objection: Objection | None


@dataclass(frozen=True)
class LimitedChoice(Choice):
    """`challenge` is the winner's if that is not plain training, and else the best other's."""

    plain: Candidate
    challenge: Challenge | None


class CostLimit(Selector):
    _plain: tuple[float, str] | None = None

    def needs(self) -> list[Candidate]:
        candidates = self.state.candidates_on(self.dataset)
        return [c for c in candidates if (c.method, c.rule) == (BASELINE, "default")]

    def score(self, run: Run, needed: Sequence[Run]) -> dict[str, float]:
        scores, name = super().score(run, needed), cost_metric(self.metric).name
        plain = [other for other in needed if other.status == "ok"]
        if not (scores and plain):
            return scores
        if self._plain is None:
            key = self.state.datasets[self.dataset].reference
            split = judging_split(
                self.split, plain, self.store.reference(key).find() if key else None
            )
            self._plain = fmean(other.metrics["id_dev"][name] for other in plain), split
        in_domain, split = self._plain
        scores |= {self.split: scores[split], COST: in_domain - run.metrics["id_dev"][name]}
        # Another rate or penalty reshapes all margins, which says nothing of the cue.
        ours, theirs = run.spec.training, plain[0].spec.training
        if split == MODELLED and (ours.lr, ours.weight_decay) != (theirs.lr, theirs.weight_decay):
            scores[self.split] -= 1
        return scores

    def choose(self, results: Results) -> Choice | None:
        whole = results.whole_candidates(self.dataset)
        plains = [candidate for candidate in whole if candidate.method == BASELINE]
        if plains and self.state.finished:
            return _choose(results, whole, plains)
        return super().choose(results)


def cost_metric(selected: Metric) -> Metric:
    """Name the metric on `id_dev` in which the cost is measured."""
    return selected if selected in SUITED_METRICS else accuracy


def within(cost: float, most_points: float | None) -> bool:
    return most_points is None or 100 * cost <= most_points + 1e-6


def judging_split(tune_on: str, plain: Sequence[Run], reference: Reference | None) -> str:
    """Put `modelled` in the place of `inferred` if plain training leaves too little to count."""
    finished = [run for run in plain if run.status == "ok"]
    if tune_on != INFERRED or reference is None or not finished:
        return tune_on
    right = fmean(run.metrics[INFERRED].get("conflict_accuracy", 1.0) for run in finished)
    return MODELLED if (1 - right) * reference.conflicts < LEAST_MISTAKES else INFERRED


def _choose(results: Results, whole: list[Candidate], plains: list[Candidate]) -> LimitedChoice:
    judge = _Judge(results, plains)
    # A tuned one that is ahead by an example or two may well be far behind out of domain.
    start = next(each for each in plains if within(judge.loss(each), results.state.max_id_loss))
    tuned = judge.challenges(plains, start)
    plain = next((each.candidate for each in tuned if not each.objection), start)
    # A remedy must also be ahead of any plain training that it could have been tuned into.
    bar = max([judge.value(plain), *(judge.value(c.candidate) for c in tuned if judge.cheap(c))])
    remedies = judge.challenges([each for each in whole if each.method != BASELINE], plain, bar)
    for challenge in remedies:
        if challenge.objection is None:
            return LimitedChoice(challenge.candidate, judge.split, plain, challenge)
    nearest = min(remedies, key=lambda each: not judge.cheap(each), default=None)
    return LimitedChoice(plain, judge.split, plain, nearest)


class _Judge:
    def __init__(self, results: Results, plains: list[Candidate]) -> None:
        self.results, self.metric = results, results.objective.metric
        self.best_in_domain = max(plains, key=self.in_domain)
        dataset = self.best_in_domain.dataset
        self.reference = results.reference(dataset)
        default = results.finished_runs(results.default(dataset) or self.best_in_domain)
        self.split = judging_split(results.objective.split, default, self.reference)

    def in_domain(self, candidate: Candidate) -> float:
        return fmean(self.results.values(candidate, "id_dev", cost_metric(self.metric)).values())

    def loss(self, candidate: Candidate) -> float:
        return self.in_domain(self.best_in_domain) - self.in_domain(candidate)

    def value(self, candidate: Candidate) -> float:
        return self.metric.signed(fmean(self.results.values(candidate, self.split).values()))

    def cheap(self, challenge: Challenge) -> bool:
        return challenge.objection != "costly"

    def challenges(
        self, candidates: list[Candidate], plain: Candidate, bar: float = -np.inf
    ) -> list[Challenge]:
        """The best first."""
        others = [each for each in candidates if each.runs != plain.runs]
        ranked = sorted(others, key=self.value, reverse=True)
        return [self._challenge(each, plain, bar) for each in ranked]

    def _challenge(self, candidate: Candidate, plain: Candidate, bar: float) -> Challenge:
        loss, confidence = self.loss(candidate), self._confidence(candidate, plain)
        objection: Objection | None = None
        if not within(loss, self.results.state.max_id_loss):
            objection = "costly"
        elif self._only_guesses(candidate):
            objection = "no other signal"
        elif confidence < CLEAR or self.value(candidate) <= bar:
            objection = "unclear"
        gain = self.value(candidate) - self.value(plain)
        return Challenge(candidate, loss, gain, confidence, objection)

    def _only_guesses(self, candidate: Candidate) -> bool:
        """Where the reference is wrong. Then its cue is all that the inputs say of the label."""
        found = self.results.values(candidate, INFERRED, "conflict_accuracy").values()
        return bool(self.reference and found and fmean(found) <= 1 / self.reference.classes)

    def _confidence(self, candidate: Candidate, plain: Candidate) -> float:
        """For each resample of the examples, the t distribution over seeds says how sure it is."""
        results, sign = self.results, self.metric.signed(1)
        by_seed = [sign * gain for gain in results.gains(candidate, plain, self.split)]
        resampled = results.resampled_gain(candidate, plain, self.split)
        gains = sign * resampled.values[np.isfinite(resampled.values)] if resampled else np.zeros(0)
        gains = gains if len(gains) else np.array([fmean(by_seed)])
        error = stdev(by_seed) / len(by_seed) ** 0.5 if len(by_seed) > 1 else 0.0
        if error < ZERO:
            return float(np.mean(gains > ZERO))
        return float(scipy.stats.t.cdf(gains / error, len(by_seed) - 1).mean())
