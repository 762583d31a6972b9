"""A pruner that stops every other trial half-way, and a design that uses it."""

from dataclasses import dataclass

from mce import planning
from mce.designs.base import Design
from mce.search.pruners.base import Budget, Pruner


class Odd(Pruner):
    description = "Odd trials stop half-way."

    def next_budget(self, trial):
        if not self.standings.scores(trial):
            return Budget(seeds=1, share=0.5)
        return None if trial.number % 2 else Budget(self.state.seeds)


@dataclass(frozen=True, kw_only=True)
class Pruned(Design):
    name: str = "pruned"

    def plan(self):
        configs, spaces = (
            planning.Configs.read(self, ["none"]),
            planning.search_spaces(self, ["none"]),
        )
        odd = f"{__name__}:Odd"
        searches = [
            planning.make_search(configs, name, spaces[name], pruner=odd) for name in spaces
        ]
        defaults = configs.defaults(["none"], spaces)
        return planning.make_plan(configs, defaults, ["winner", "search", "tests"], searches)
