"""The design of `mce ablate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mce.designs.base import Design
from mce.errors import InputError
from mce.options import BASELINE

if TYPE_CHECKING:
    from mce.planning import Plan


@dataclass(frozen=True, kw_only=True)
class Ablation(Design):
    """Compare methods on tasks over seeds.

    With `trials`, each method is also tuned on that budget, the baseline included.
    """

    hidden = ("minutes",)
    name: str = "ablate"
    tasks: Sequence[str] = ("mnist-background", "mnist-patch", "mnist-split")
    methods: Sequence[str] = ("mce", "no-ci", "no-bp", "adversary", BASELINE, "pretrained-bias")

    def plan(self) -> "Plan":
        from mce import planning

        if self.minutes is not None:
            raise InputError("A time budget would tune methods unequally. Give --trials.")
        methods = [*self.methods, BASELINE]
        # With two more axes, a grid's first points would cover only a corner.
        equally = bool(self.trials) and self.sampler != "grid"
        if equally:
            spaces = planning.search_spaces(self, methods, planning.equal_ranges)
        else:
            spaces = planning.search_spaces(self, self.methods, planning.method_ranges)
        configs = planning.Configs.read(self, methods, keeps_best=equally)
        searches = [
            planning.make_search(configs, name, {method: axes})
            for name, dataset in configs.datasets.items()
            for method, axes in spaces[dataset.task].items()
            if axes and (self.trials or self.space)
        ]
        candidates = configs.defaults(methods, spaces)
        sections = ["comparison", "search_curves", "tests"]
        return planning.make_plan(configs, candidates, sections, searches, tuned_baseline=True)
