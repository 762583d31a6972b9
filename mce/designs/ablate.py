"""The design of `mce ablate`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mce.designs.base import Design
from mce.errors import InputError, unknown
from mce.options import BASELINE, option

if TYPE_CHECKING:
    from mce.planning import Plan
    from mce.settings import Value

TABLE_1 = ("mce", "no-ci", "no-bp", "adversary", BASELINE, "pretrained-bias")


@dataclass(frozen=True, kw_only=True)
class Ablation(Design):
    """Compare methods, or the levels of any settings, over seeds.

    With `trials`, each method is also tuned on that budget, the baseline included. With `vary` or
    `rows`, each cell is tested instead, and the effect of each factor is estimated. A row is a
    change to the study's settings, as in `rows={"whole": {}, "no warm-up": {"warmup": 0}}`.
    """

    hidden = ("minutes",)
    command = "ablate"
    name: str = "ablate"
    tasks: Sequence[str] = ("mnist-background", "mnist-patch", "mnist-split")
    methods: Sequence[str] = TABLE_1
    vary: Mapping[str, "str | Sequence[Value]"] = option(
        {}, dict, "KEY=A,B", "test every combination of these methods or settings"
    )
    rows: Mapping[str, Mapping[str, "Value"]] = option(
        {}, dict, "", "by name, the changes that make each row"
    )
    reference: Sequence[str] = option(
        (), list, "[KEY=]LEVEL", "the level, row or method that others are compared with"
    )

    def names_of_settings(self) -> list[str]:
        return [*super().names_of_settings(), *self.vary, *itertools.chain(*self.rows.values())]

    def names(self) -> set[str]:
        cells = [*self._levels().values(), *(row.values() for row in self.rows.values())]
        return super().names() | {str(level) for level in itertools.chain(*cells)}

    def plan(self) -> "Plan":
        from mce import planning

        if self.minutes is not None:
            raise InputError("A time budget would tune methods unequally. Give --trials.")
        if self.vary or self.rows or self.reference:
            return self._factorial_plan()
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

    def _factorial_plan(self) -> "Plan":
        from mce import planning
        from mce.planning.cells import Cell, check_size

        if self.trials or self.space:
            raise InputError("Cells are tested as they are. Leave out --trials and --search.")
        for key in self.vary.keys() & self.settings.keys():
            raise InputError(f"{key} is varied, so --set cannot also fix it.")
        varied, of_methods = self._levels(), not (self.vary or self.rows)
        methods = ["mce"] if tuple(self.methods) == TABLE_1 and not of_methods else self.methods
        if of_methods or (len(methods) > 1 and "method" not in varied):
            varied = {"method": list(dict.fromkeys([*methods, *[BASELINE] * of_methods])), **varied}
        # By factor and level, what it changes.
        factors = {k: {_text(level): {k: level} for level in varied[k]} for k in varied}
        factors |= (
            {"row": {name: dict(row) for name, row in self.rows.items()}} if self.rows else {}
        )
        for key, levels in factors.items():
            if len(levels) < 2:
                raise InputError(f"{key} needs at least two levels. To fix it, use --set.")
        check_size(self, math.prod(map(len, factors.values())))
        cells = []
        for point in itertools.product(*factors.values()):
            at = dict(zip(factors, point, strict=True))
            cells.append(Cell(at, {k: v for key in at for k, v in factors[key][at[key]].items()}))
        study = replace(self, methods=methods)
        configs, candidates = planning.factorial_cells(study, cells, set(factors) != {"method"})
        ordered = self._with_references_first(
            {key: list(levels) for key, levels in factors.items()}
        )
        return planning.make_plan(configs, candidates, ["effects"], factors=ordered)

    def _levels(self) -> dict[str, list["Value"]]:
        return {
            key: [*map(str.strip, given.split(","))] if isinstance(given, str) else list(given)
            for key, given in self.vary.items()
        }

    def _with_references_first(self, factors: dict[str, list[str]]) -> dict[str, list[str]]:
        written = {f"{key}={level}": (key, level) for key in factors for level in factors[key]}
        for given in [self.reference] if isinstance(self.reference, str) else self.reference:
            matches = [pair for text, pair in written.items() if given in (text, pair[1])]
            if len(matches) != 1:
                raise unknown("level for --reference:", given, written)
            key, level = matches[0]
            factors[key].sort(key=level.__ne__)
        return factors


def _text(level: object) -> str:
    """Write a level as the command line takes it."""
    return str(level).lower() if isinstance(level, bool | None) else str(level)
