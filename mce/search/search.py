"""Runs a search as a function of stored results, so that timing cannot change it."""

import functools
from collections.abc import Callable, Collection
from statistics import fmean

from mce.options import BASELINE
from mce.plugins import load_named
from mce.search import pruners
from mce.search.custom_sampler import CustomSampler, fresh_sampler
from mce.search.pruners.base import COST, Budget, Pruner, Scores, Standings
from mce.search.sampler import Effective, Sampler
from mce.store.state import Suggestion, Trial

# Asks for a trial's n-th seed at a share of its steps, and gives its scores once it has ended.
Outcome = Callable[[Trial, int, float], Scores | None]
# Returns the stored suggestion for a trial number, or else the one that the function makes.
Memory = Callable[[int, Callable[[], Suggestion | None]], Suggestion | None]


def pruner_named(name: str) -> type[Pruner]:
    return load_named(pruners.__name__, name, Pruner)  # type: ignore[type-abstract]


class Search:
    """Suggests trial k from the results of trials up to k − lag alone.

    `sampler` is the study's, as the user gave it. `effective` leaves out a config's parameters that
    have no effect.
    """

    def __init__(
        self,
        standings: Standings,
        outcome: Outcome,
        memory: Memory = lambda number, make: make(),
        seed: int = 0,
        sampler: object = None,
        effective: Effective = lambda method, params: params,
    ) -> None:
        self.standings, self.state = standings, standings.state
        self.outcome, self.memory = outcome, memory
        self.pruner = pruner_named(self.state.pruner)(standings)
        custom = fresh_sampler(sampler)
        if custom is None:
            self.sampler = Sampler(self.state, effective, seed)
        else:
            self.sampler = CustomSampler(self.state, effective, custom)
        # By trial, the budget that it is training to, and the scores that have come so far.
        self._pending: dict[int, tuple[Budget, list[Scores]]] = {}
        self._told = 0

    @property
    def all_suggested(self) -> bool:
        return len(self.state.trials) >= self.state.budget

    @property
    def finished(self) -> bool:
        return self.all_suggested and self.standings.settled == len(self.state.trials)

    def advance(self) -> None:
        """Go as far as the finished runs allow, asking `outcome` for each run that is needed."""
        standings, moved = self.standings, True
        while moved:
            moved = False
            for trial in self.state.trials[standings.settled :]:
                while trial.state == "running" and self._step(trial):
                    moved = True
                if trial.number == standings.settled and trial.state != "running":
                    standings.settled += 1
            while not self.all_suggested and self._suggest():
                moved = True

    def runs_to_come(self, further: int | None = None) -> dict[float, int]:
        """Count the most runs yet to be asked for, by share of the steps, with `further` trials.

        By default those are all that the budget allows, or none if that is a time.
        """
        state = self.state
        if state.trials and state.trains_once:
            untried = state.spaces.keys() - {trial.method for trial in state.trials}
            return {1.0: len(untried) * state.seeds}
        most = (0 if state.minutes else state.budget) if further is None else further
        return self.pruner.runs_to_come(min(most, state.budget - len(state.trials)))

    def best(self, split: str, methods: Collection[str] | None = None) -> Trial | None:
        """Pick the winner on a split. Only means over the same seeds are compared.

        On the split that steered the search, it has every seed, and is the best within any limit on
        the cost, or else the nearest to it. On another, it may be any that did not fail.
        """
        standings, steers = self.standings, split == self.state.tune_on
        trials = [
            trial
            for trial in self.state.trials
            if trial.state == "complete" or (trial.state == "stopped" and not steers)
            if all(split in scores for scores in standings.scores(trial))
        ]
        shared = min((len(standings.scores(trial)) for trial in trials), default=0)

        def mean(trial: Trial, name: str) -> float:
            return fmean(scores.get(name, 0.0) for scores in standings.scores(trial)[:shared])

        least = min([0.0, *(mean(trial, COST) for trial in trials if trial.method == BASELINE)])

        def rank(trial: Trial) -> tuple[float, float]:
            excess = standings.excess(mean(trial, COST) - least) if steers else 0.0
            return -excess, standings.metric.signed(mean(trial, split))

        wanted = [trial for trial in trials if methods is None or trial.method in methods]
        return max(wanted, key=rank, default=None)

    def _step(self, trial: Trial) -> bool:
        """Take a trial through its next budget, and return whether it got there or was stopped."""
        if trial.number not in self._pending:
            if not self.pruner.is_ready(trial):
                return False
            if (given := self.pruner.next_budget(trial)) is None:
                trial.state = "stopped"
                return True
            self._pending[trial.number] = given, []
            for index in range(given.seeds):
                self.outcome(trial, index, given.share)
        budget, scores = self._pending[trial.number]
        while len(scores) < budget.seeds:
            if (outcome := self.outcome(trial, len(scores), budget.share)) is None:
                return False
            scores.append(outcome)
        del self._pending[trial.number]
        self.standings.history[trial.number].append(scores)
        if not all(self.state.tune_on in outcome for outcome in scores):
            trial.state = "failed"
        elif budget == Budget(self.state.seeds):
            trial.state = "complete"
        return True

    def _suggest(self) -> bool:
        state, number = self.state, len(self.state.trials)
        # With a time budget, each config waits its turn, to see whether there is time for it.
        if self.sampler.uses_results(number) or (state.minutes and number >= state.lag):
            for trial in state.trials[self._told : number - state.lag + 1]:
                if not self.pruner.has_feedback(trial):
                    return False
                failed = trial.state == "failed"
                value, is_whole = (None, False) if failed else self.pruner.feedback(trial)
                told = trial.model_copy(update={"state": "complete"}) if is_whole else trial
                self.sampler.tell(told, value, len(self.standings.scores(trial)))
                self._told += 1
        ask = functools.cache(lambda: self.sampler.ask(number))
        if self.sampler.keeps_state:
            ask()
        suggestion = self.memory(number, ask)
        if suggestion is None:  # every value has been tried, or the time is up
            state.budget = number
        else:
            state.trials.append(Trial(number=number, **dict(suggestion)))
            self.standings.history.append([])
        return True
