"""Successive halving: a search in which only the best settings train to their end."""

import math
from collections.abc import Callable, Collection

from mce.metrics.base import Metric
from mce.metrics.standard import accuracy
from mce.study.price import Price
from mce.study.rungs import RUNGS, kept
from mce.study.search import IN_DOMAIN, PENALTY, Memory, Outcome, Search
from mce.study.state import SearchState, Trial

# The stored numbers of the trials that go on from a rung, or else those that the function gives.
Promotions = Callable[[int, Callable[[], list[int]]], list[int]]


class Halving(Search):
    """Every setting trains its first seed to the first rung, and the sampler learns from that.

    `early` is as `outcome`, for that seed at a rung before the last. A rung is judged once all its
    settings have reached it, so timing changes nothing. Until the last rung a setting is compared
    only with its own method's, because methods learn at different rates.
    """

    def __init__(
        self,
        state: SearchState,
        outcome: Outcome,
        early: Outcome,
        memory: Memory = lambda number, make: make(),
        promotions: Promotions = lambda rung, make: make(),
        seed: int = 0,
        metric: Metric = accuracy,
        sampler: object = None,
    ) -> None:
        super().__init__(state, outcome, memory, seed, metric, sampler)
        self.early, self.promotions = early, promotions
        self._rung = 0

    @property
    def finished(self) -> bool:
        return self._rung == len(RUNGS) and not self._running()

    def advance(self) -> None:
        while self._rung == 0:
            for trial in self.state.trials[self._settled :]:
                if self._at_rung(trial) is not None and trial.number == self._settled:
                    self._settled += 1
            if not self._suggest():
                break
        if not self.all_suggested or self._settled < len(self.state.trials):
            return
        while self._rung < len(RUNGS):
            if None in [self._at_rung(trial) for trial in self._running()]:
                return
            going_on = self.promotions(self._rung, self._promoted)
            for trial in self._running():
                if trial.number not in going_on:
                    trial.state = "stopped"
            self._rung += 1
        for trial in self._running():
            found = [self.outcome(trial, index) for index in range(self.state.seeds)]
            if None not in found:
                self.scores[trial.number] = [score or {} for score in found]
                has_scores = all(self.state.tune_on in score for score in self.scores[trial.number])
                trial.state = "complete" if has_scores else "failed"

    def _running(self) -> Collection[Trial]:
        return [trial for trial in self.state.trials if trial.state == "running"]

    def _at_rung(self, trial: Trial) -> dict[str, float] | None:
        last = self._rung == len(RUNGS) - 1
        found = self.outcome(trial, 0) if last else self.early(trial, self._rung)
        if found is not None:
            self.scores[trial.number] = [found]
            if self.state.tune_on not in found:
                trial.state = "failed"
        return found

    def _promoted(self) -> list[int]:
        running, last = self._running(), self._rung == len(RUNGS) - 1
        methods = list(dict.fromkeys(trial.method for trial in running))
        contests = [[t for t in running if t.method == method] for method in methods]
        going_on = []
        for contest in [running] if last else contests:
            ranked = sorted(contest, key=self._ranking(contest), reverse=True)
            going_on += ranked[: kept(len(ranked), alone=last or len(methods) == 1)]
        return [trial.number for trial in going_on]

    def _ranking(self, contest: Collection[Trial]) -> Callable[[Trial], float]:
        """Unfinished runs cannot meet plain training's price, so theirs is set by their best."""
        price = self.price
        if price is not None and self._rung < len(RUNGS) - 1:
            price = Price(max(self.scores[t.number][0][IN_DOMAIN] for t in contest), price.most)

        def merit(trial: Trial) -> float:
            (score,) = self.scores[trial.number]
            excess = price.excess(score[IN_DOMAIN]) if price else 0.0
            return self._first_merit(trial) - PENALTY * excess

        return merit

    def _first_merit(self, trial: Trial) -> float:
        return self.metric.merit(self.scores[trial.number][0].get(self.state.tune_on, math.nan))

    def _tell(self, trial: Trial) -> None:
        """Among several methods, the sampler hears how far a setting is ahead of its default."""
        if trial.state == "failed":
            self.sampler.tell(trial, None, 1)
            return
        merit = self._first_merit(trial)
        if len(self.state.spaces) > 1:
            alike = (t for t in self.state.trials if t.method == trial.method)
            merit -= self._first_merit(next(t for t in alike if t.state != "failed"))
        self.sampler.tell(trial.model_copy(update={"state": "complete"}), merit, 1)
