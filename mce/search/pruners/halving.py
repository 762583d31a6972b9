"""Successive halving: only the best configs train to their end."""

import math

from mce.search.pruners.base import COST, Budget, Pruner, Standings
from mce.store.state import Trial

# Shares of a run's own steps.
RUNGS = (0.25, 0.5, 1.0)
ONE_IN = 3


class Halving(Pruner):
    """Trains every config's first seed to the first rung, from which the sampler learns.

    A rung is judged once all its configs have reached it. Until the last rung a config is compared
    only with its own method's, because methods learn at different rates.
    """

    description = (
        "Halving lets the best third go on after 25%, 50% and all of one seed's steps, so compare "
        "only configs that trained as long. --no-halving trains all to the end."
    )

    def __init__(self, standings: Standings) -> None:
        super().__init__(standings)
        self._going_on: list[set[int]] = []
        self._reached = 0  # all trials before this one have reached the next rung, or ended

    def is_ready(self, trial: Trial) -> bool:
        trials, rung = self.state.trials, len(self._going_on)
        if self._rungs_done(trial) <= rung:
            return True
        while self._reached < len(trials) and self._has_reached(trials[self._reached], rung):
            self._reached += 1
        return self._reached >= self.state.budget

    def next_budget(self, trial: Trial) -> Budget | None:
        done = self._rungs_done(trial)
        if done > len(self._going_on):
            self._going_on.append(set(self.standings.promotions(done - 1, self._promoted)))
            self._reached = 0
        if done and trial.number not in self._going_on[done - 1]:
            return None
        return Budget(1, RUNGS[done]) if done < len(RUNGS) else Budget(self.state.seeds)

    def has_feedback(self, trial: Trial) -> bool:
        return self._rungs_done(trial) > 0

    def feedback(self, trial: Trial) -> tuple[float, bool]:
        """Among several methods, the sampler hears how far a config is ahead of its default."""
        alike = (t for t in self.state.trials if t.method == trial.method and t.state != "failed")
        start = self._first_value(next(alike)) if len(self.state.spaces) > 1 else 0.0
        return self._first_value(trial) - start, True

    def runs_to_come(self, unsuggested: int) -> dict[float, int]:
        trials = self.state.trials
        *paused, whole, every_seed = most_at_rungs(
            len(trials) + unsuggested, len(self.state.spaces)
        )
        most = whole + every_seed * (self.state.seeds - 1)
        return {
            share: max(0, count - sum(share in trial.paused for trial in trials))
            for share, count in zip(RUNGS, paused, strict=False)
        } | {1.0: max(0, most - sum(len(trial.runs) for trial in trials))}

    def _rungs_done(self, trial: Trial) -> int:
        return len(self.standings.history[trial.number])

    def _has_reached(self, trial: Trial, rung: int) -> bool:
        return trial.state != "running" or self._rungs_done(trial) > rung

    def _first_value(self, trial: Trial) -> float:
        return self.standings.metric.signed(
            self.standings.history[trial.number][0][0][self.state.tune_on]
        )

    def _promoted(self) -> list[int]:
        standings, is_last = self.standings, len(self._going_on) == len(RUNGS) - 1
        running = [trial for trial in self.state.trials if trial.state == "running"]
        methods = list(dict.fromkeys(trial.method for trial in running))
        contests = [[trial for trial in running if trial.method == method] for method in methods]
        going_on = []
        for contest in [running] if is_last else contests:
            # Unfinished runs are all far behind plain training, so their best stands in for it.
            least = 0.0 if is_last else min(standings.scores(t)[0].get(COST, 0.0) for t in contest)
            values = {trial.number: standings.values(trial, least) for trial in contest}
            ranked = sorted(values, key=values.__getitem__, reverse=True)
            going_on += ranked[: _kept(len(ranked), alone=is_last or len(methods) == 1)]
        return going_on


def _kept(configs: int, alone: bool) -> int:
    """Count those that go on from a contest. If it is `alone`, a choice must be left."""
    return min(configs, max(2 if alone else 1, math.ceil(configs / ONE_IN)))


def most_at_rungs(configs: int, methods: int) -> list[int]:
    """Count the most configs that reach each rung, and then the most that get every seed."""
    counts = [configs]
    for _ in RUNGS[:-1]:
        groups = min(methods, counts[-1])  # each rounds up
        counts.append(_kept(counts[-1] - groups + 1, methods == 1) + groups - 1 if groups else 0)
    return [*counts, _kept(counts[-1], alone=True)]
