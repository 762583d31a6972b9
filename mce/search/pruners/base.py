"""Defines a pruner, and the standings from which it decides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from mce.metrics.base import Metric
from mce.store.state import SearchState, Trial

# A run's metric on each dev split where it is defined. It is empty if the run failed.
Scores = dict[str, float]
# Under a limit, the scores also hold how far the run is behind plain training in domain.
COST = "in-domain cost"
# In steering a search, a point beyond the limit costs so many points of the objective.
PENALTY = 10
# Returns the stored numbers of the trials that go on from a rung, or those that the function gives.
Promotions = Callable[[int, Callable[[], list[int]]], list[int]]


class Budget(NamedTuple):
    """Is so many seeds, each for a share of its steps. Only one seed may be paused early."""

    seeds: int
    share: float = 1.0


@dataclass
class Standings:
    """Holds what is known of a search. `history` has each trial's scores at each of its budgets.

    All trials before `settled` have ended. `limit` is the most in-domain cost that is allowed.
    """

    state: SearchState
    metric: Metric
    limit: float | None = None
    promotions: Promotions = lambda rung, make: make()
    history: list[list[list[Scores]]] = field(default_factory=list)
    settled: int = 0

    def scores(self, trial: Trial) -> list[Scores]:
        """Give a trial's latest scores, by seed."""
        return self.history[trial.number][-1] if self.history[trial.number] else []

    def excess(self, cost: float) -> float:
        """Say how far a cost is beyond the limit."""
        return 0.0 if self.limit is None or cost <= self.limit + 1e-8 else cost - self.limit

    def values(self, trial: Trial, least_cost: float = 0.0) -> list[float]:
        """Give what steers the search, by seed and signed so that more is better."""
        return [
            self.metric.signed(scores[self.state.tune_on])
            - PENALTY * self.excess(scores.get(COST, 0.0) - least_cost)
            for scores in self.scores(trial)
        ]


class Pruner(ABC):
    """Decides how much training each trial gets. Timing must never change its answers."""

    # How it stops trials, for the plan and the report.
    description = ""

    def __init__(self, standings: Standings) -> None:
        self.standings, self.state = standings, standings.state

    @abstractmethod
    def next_budget(self, trial: Trial) -> Budget | None:
        """Give the trial's next budget, or None to stop it. It is complete after all the seeds."""

    def is_ready(self, trial: Trial) -> bool:
        """Say whether all is known that `next_budget` reads."""
        return True

    def has_feedback(self, trial: Trial) -> bool:
        """Say whether the sampler can be told of the trial."""
        return trial.state != "running"

    def feedback(self, trial: Trial) -> tuple[float, bool]:
        """Give the value for the sampler, and whether it compares with a complete trial's."""
        return fmean(self.standings.values(trial)), trial.state == "complete"

    def runs_to_come(self, unsuggested: int) -> dict[float, int]:
        """Count the most runs that it may yet ask for, by their share of the steps."""
        running = (trial for trial in self.state.trials if trial.state == "running")
        topped_up = sum(self.state.seeds - len(trial.runs) for trial in running)
        return {1.0: unsuggested * self.state.seeds + topped_up}
