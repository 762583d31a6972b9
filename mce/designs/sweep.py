"""The design of `mce sweep`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mce.designs.base import Design
from mce.errors import InputError
from mce.options import BASELINE

if TYPE_CHECKING:
    from mce.planning import Plan


@dataclass(frozen=True, kw_only=True)
class Sweep(Design):
    """Search settings on a dev split, then test the winner on fresh seeds.

    Each task has one search. With several methods, the method is searched too.
    """

    command = "sweep"
    name: str = "sweep"

    def plan(self) -> "Plan":
        from mce import planning

        spaces = planning.search_spaces(
            self, self.methods, None if self.space else planning.method_ranges
        )
        for axes in spaces.values():
            if len(axes) == 1 and not any(axes.values()):
                raise InputError(
                    f"There is nothing to search for {self.methods[0]!r}. "
                    "Name a setting with --search KEY=LOW:HIGH, or use `mce ablate`."
                )
        methods = [*self.methods, BASELINE]
        configs = planning.Configs.read(self, methods)
        searches = [
            planning.make_search(configs, name, spaces[dataset.task])
            for name, dataset in configs.datasets.items()
        ]
        sections = ["winner", "search", "tests"]
        return planning.make_plan(configs, configs.defaults(methods, spaces), sections, searches)
