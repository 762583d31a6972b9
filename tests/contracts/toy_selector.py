"""A selector that wants the worst config, and a design that uses it."""

from dataclasses import dataclass
from statistics import fmean

from mce import planning
from mce.analysis.selectors.best import Choice, Selector
from mce.designs.base import Design


class Worst(Selector):
    def score(self, run, needed):
        return {split: -value for split, value in super().score(run, needed).items()}

    def choose(self, results):
        def mean(candidate):
            return self.metric.signed(fmean(results.values(candidate, self.split).values()))

        return Choice(min(results.whole_candidates(self.dataset), key=mean), self.split)


@dataclass(frozen=True, kw_only=True)
class Contrary(Design):
    name: str = "contrary"

    def plan(self):
        configs, spaces = (
            planning.Configs.read(self, ["none"]),
            planning.search_spaces(self, ["none"]),
        )
        searches = [planning.make_search(configs, name, spaces[name]) for name in spaces]
        defaults = configs.defaults(["none"], spaces)
        return planning.make_plan(
            configs, defaults, ["tests"], searches, selector=f"{__name__}:Worst"
        )
