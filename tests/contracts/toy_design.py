"""A kind of study with an option and a section of its own."""

from dataclasses import dataclass

from mce import planning
from mce.designs.base import Design
from mce.options import option
from mce.report.sections import Section


@dataclass(frozen=True, kw_only=True)
class Lengths(Design):
    """Train plainly for several numbers of steps."""

    name: str = "lengths"
    most_steps: int = option(2, int, "N", "the longest training")

    def plan(self):
        configs = planning.Configs.read(self, ["none"])
        (dataset,) = configs.datasets
        lengths = range(1, self.most_steps + 1)
        candidates = [configs.candidate(dataset, "none", {"max_steps": n}) for n in lengths]
        return planning.make_plan(configs, candidates, [f"{__name__}:count", "tests"])


def count():
    return Section(findings=lambda results: [f"It tried {len(results.state.candidates)} lengths."])
