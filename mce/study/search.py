"""A search as a function of stored results, so that timing and interruptions cannot change it."""

import functools
from collections.abc import Callable, Collection
from statistics import fmean

from mce.metrics.base import Metric
from mce.metrics.standard import accuracy
from mce.study import racing
from mce.study.declaration import BASELINE
from mce.study.own_sampler import OwnSampler, fresh_sampler
from mce.study.price import Price
from mce.study.sampler import Sampler
from mce.study.state import SearchState, Suggestion, Trial
from mce.training.config import TrainConfig

# For a trial's n-th seed, the metric on each dev split where it is defined. That is empty if the
# run failed, and None while it is unfinished.
Outcome = Callable[[Trial, int], dict[str, float] | None]
# The stored suggestion for a trial number, or else the one that the function makes.
Memory = Callable[[int, Callable[[], Suggestion | None]], Suggestion | None]
# With a price, an outcome also has the score in which that is paid, under this name.
IN_DOMAIN = "in domain"
# In steering a search, a point beyond the price costs so many points of the objective.
PENALTY = 10


class Search:
    """Trial k is suggested, and judged, from the results of trials up to k − lag alone.

    Any `price` must be set before the first outcome is known, and `by_margins` with it.
    `sampler` is the study's, as the user gave it.
    """

    def __init__(
        self,
        state: SearchState,
        outcome: Outcome,
        memory: Memory = lambda number, make: make(),
        seed: int = 0,
        metric: Metric = accuracy,
        sampler: object = None,
    ) -> None:
        self.state, self.outcome, self.memory, self.metric = state, outcome, memory, metric
        own = fresh_sampler(sampler)
        self.sampler = Sampler(state, seed) if own is None else OwnSampler(state, own)
        self.price: Price | None = None
        self.by_margins = False
        self.scores: list[list[dict[str, float]]] = []
        self._settled = 0  # all trials before this one have ended
        self._told = 0

    @property
    def all_suggested(self) -> bool:
        return len(self.state.trials) >= self.state.budget

    @property
    def finished(self) -> bool:
        return self.all_suggested and self._settled == len(self.state.trials)

    def advance(self) -> None:
        """Go as far as the finished runs allow, asking `outcome` for each run that is needed."""
        trials = self.state.trials
        while True:
            for trial in trials[self._settled :]:
                self._review(trial)
                if trial.number == self._settled and trial.state != "running":
                    self._settled += 1
            if not self._suggest():
                return
            while self._suggest():
                pass

    def best(self, split: str, methods: Collection[str] | None = None) -> Trial | None:
        """The choice of a selection rule. Only means over the same seeds are compared.

        On the split that steered the search, the candidates are the settings with every seed.
        On the other split, they are all that did not fail, on the seeds that all of them had.
        With a price, the steering split takes the best within it, or else the nearest to it.
        """
        states = ("complete",) if split == self.state.tune_on else ("complete", "stopped")
        candidates = [
            trial
            for trial in self.state.trials
            if trial.state in states and all(split in seed for seed in self.scores[trial.number])
        ]
        shared = min((len(self.scores[trial.number]) for trial in candidates), default=0)

        def mean(trial: Trial, name: str) -> float:
            return fmean(score[name] for score in self.scores[trial.number][:shared])

        price = self.price if split == self.state.tune_on else None
        if price is not None:
            tuned = [mean(trial, IN_DOMAIN) for trial in candidates if trial.method == BASELINE]
            price = price._replace(plain=max([price.plain, *tuned]))

        def rank(trial: Trial) -> tuple[float, bool, float]:
            excess = price.excess(mean(trial, IN_DOMAIN)) if price else 0.0
            comparable = price is None or not self.by_margins or self._trains_as_default(trial)
            return -excess, comparable, self.metric.merit(mean(trial, split))

        wanted = [trial for trial in candidates if methods is None or trial.method in methods]
        return max(wanted, key=rank, default=None)

    def _trains_as_default(self, trial: Trial) -> bool:
        """Another rate or penalty reshapes all margins, which says nothing of the cue."""
        default = self.state.defaults[trial.method]
        return all(trial.params[k] == default[k] for k in default if k in TrainConfig.model_fields)

    def _merits(self, trial: Trial) -> list[float]:
        """What steers the search: by seed, and signed so that more is better."""
        scores = self.scores[trial.number]
        excesses = [self.price.excess(score[IN_DOMAIN]) if self.price else 0 for score in scores]
        return [
            self.metric.merit(score[self.state.tune_on]) - PENALTY * excess
            for score, excess in zip(scores, excesses, strict=True)
        ]

    def _suggest(self) -> bool:
        state, number = self.state, len(self.state.trials)
        if self.all_suggested:
            return False
        # With a time budget, each setting waits its turn, to see whether there is time for it.
        if self.sampler.uses_results(number) or (state.minutes and number >= state.lag):
            visible = number - state.lag + 1
            if self._settled < visible:
                return False
            for trial in state.trials[self._told : visible]:
                self._tell(trial)
            self._told = visible
        ask = functools.cache(lambda: self.sampler.ask(number))
        if self.sampler.keeps_state:
            ask()
        suggestion = self.memory(number, ask)
        if suggestion is None:  # every value has been tried, or the time is up
            state.budget = number
            return False
        state.trials.append(Trial(number=number, **dict(suggestion)))
        self.scores.append([])
        return True

    def _tell(self, trial: Trial) -> None:
        mean = None if trial.state == "failed" else fmean(self._merits(trial))
        self.sampler.tell(trial, mean, len(self.scores[trial.number]))

    def _review(self, trial: Trial) -> None:
        state, scores = self.state, self.scores[trial.number]
        raced = state.adaptive and trial.number > 0
        while trial.state == "running":
            if scores:
                visible = max(1, trial.number - state.lag + 1)
                if self._settled < visible:
                    return
                if self._is_behind(trial, state.trials[:visible]):
                    trial.state = "stopped"
                    return
            rung = racing.next_rung(len(scores), state.seeds) if raced else state.seeds
            found = [self.outcome(trial, index) for index in range(len(scores), rung)]
            if None in found:
                return
            scores.extend(score or {} for score in found)
            if not all(state.tune_on in score for score in scores):
                trial.state = "failed"
            elif rung == state.seeds:
                trial.state = "complete"

    def _is_behind(self, trial: Trial, earlier: list[Trial]) -> bool:
        complete = [other for other in earlier if other.state == "complete"]
        if not complete:
            return False
        leader = max(complete, key=lambda other: fmean(self._merits(other)))
        others = [self._merits(t) for t in earlier if t.state != "failed" and t is not leader]
        return racing.is_behind(
            self._merits(trial), self._merits(leader), others, self.metric.bounds
        )
