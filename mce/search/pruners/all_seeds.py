"""Gives every trial all its seeds."""

from mce.search.pruners.base import Budget, Pruner
from mce.store.state import Trial


class AllSeeds(Pruner):
    def next_budget(self, trial: Trial) -> Budget:
        return Budget(self.state.seeds)
