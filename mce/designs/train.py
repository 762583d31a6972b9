"""The design of `mce train`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mce.designs.base import SEARCH_OPTIONS, Design
from mce.errors import InputError
from mce.options import BASELINE, option

if TYPE_CHECKING:
    from mce.planning import Plan


@dataclass(frozen=True, kw_only=True)
class SingleRun(Design):
    """Train and test one run: against a named shortcut, plainly on a table, or else with MCE."""

    hidden = (
        *SEARCH_OPTIONS,
        "seeds",
        "confirm_seeds",
        "max_id_loss",
        "average_seeds",
        "leave_one_out",
    )
    command = "train"
    name: str = "train"
    methods: Sequence[str] = ()
    seed: int = option(0, int, "N", "the run's seed")

    def plan(self) -> "Plan":
        from mce import planning

        if not 0 <= self.seed < 2**63:
            raise InputError(f"--seed must be from 0 to 2^63 - 1, not {self.seed}.")
        if len(self.tasks) > 1 or len(self.methods) > 1:
            raise InputError("This takes one task and one method. For more, use `mce ablate`.")
        # On a table, the weak model can learn the real signal, and MCE would then drop it.
        blind = BASELINE if "table" in self.tasks else "mce"
        methods = self.methods or ["product" if "shortcut" in self.columns else blind]
        chooses = any(key.endswith("keep_best") for key in self.settings)
        configs = planning.Configs.read(self, methods, infers=chooses)
        spaces = planning.search_spaces(self, methods, planning.method_ranges)
        candidates = configs.defaults(methods, spaces)
        if "shortcut" in self.columns and not candidates[0].is_plain:  # to show what has changed
            (name,), exact = configs.datasets, candidates[0].exact
            candidates.append(
                configs.candidate(
                    name, methods[0] if exact else BASELINE, {"bias": "none"} if exact else {}
                )
            )
        return planning.make_plan(configs, candidates, ["comparison", "tests"], seeds=[self.seed])
