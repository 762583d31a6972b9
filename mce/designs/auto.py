"""The design of `mce auto`. What it tries depends on the kind of data, and never on a name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mce.designs.base import Design
from mce.errors import InputError
from mce.options import BASELINE, GivenMetric

if TYPE_CHECKING:
    from mce.planning import Plan
    from mce.report.publisher import Publisher

ON_FEATURES, ON_WHOLE_MODELS = ("product", "no-ci"), ("mce", "lff")
WITH_GROUPS = ("group-dro", "dfr")
LOW_WEIGHTS = (0.25, 0.5, 0.75)
FACTOR = 10


@dataclass(frozen=True, kw_only=True)
class Auto(Design):
    """Try plain training and the methods that suit the data, and save the best.

    Without `select`, it chooses by the worst group if the data has groups, and else by accuracy.
    """

    hidden = ("sampler", "halving", "minutes", "lag")
    command = "auto"
    name: str = "auto"
    tasks: Sequence[str] = ()
    methods: Sequence[str] = ()
    select: GivenMetric = ""

    def plan(self) -> "Plan":
        from mce import planning
        from mce.tasks import get_task

        if len(self.tasks) != 1:
            raise InputError("Say what the data is, with one --task: image, text or table.")
        possible = self.methods or (*ON_WHOLE_MODELS, *ON_FEATURES, *WITH_GROUPS)
        datasets = planning.read_datasets(self, [*possible, BASELINE])
        (task,), source = self.tasks, next(iter(datasets.values())).source
        frozen = planning.settings_at(self, task, BASELINE, {}).get("freeze") is True
        # Under `--tune-on inferred`, any groups are only reported.
        has_groups = bool(source.overview and source.overview.groups) and self.tune_on != "inferred"
        methods = self.methods or (
            *(ON_FEATURES if frozen else ON_WHOLE_MODELS),
            *(WITH_GROUPS if has_groups and source.train_groups else ()),
        )
        study = replace(self, select=self.select or ("worst-group" if has_groups else "accuracy"))
        softmax = get_task(task).models.likelihood == "softmax"
        spaces = planning.search_spaces(
            study, [*methods, BASELINE], lambda method, untuned: _ranges(method, untuned, softmax)
        )
        configs = planning.Configs.of(study, datasets, keeps_best=not frozen, always_limited=True)
        contests = [[BASELINE], [method for method in methods if method != BASELINE]]
        searches = [
            planning.make_search(configs, name, spaces[task], "nearby", contests)
            for name in datasets
        ]
        sections = ["comparison", "trade_off", "tests"]
        candidates = configs.defaults([BASELINE], {})
        return planning.make_plan(configs, candidates, sections, searches, tuned_baseline=True)

    def publish(self, publisher: "Publisher") -> None:
        publisher.reliance()
        super().publish(publisher)


def _ranges(method: str, untuned: Mapping[str, object], softmax: bool) -> dict[str, str]:
    """List the method's own settings, those of training, and `low_weight`, in that order."""
    from mce import planning
    from mce.methods import get_method

    cls = get_method(method)
    ranges = dict(cls.space)
    for name in cls.also_scaled:
        value = float(str(untuned[name]))
        ranges[name] = f"log:{value / FACTOR:g}:{value * FACTOR:g}"
    ranges |= planning.training_ranges(untuned)
    if untuned.get("freeze") is True:  # heads reach the same optimum at any rate
        del ranges["lr"]
    if "low_weight" in untuned and softmax:
        ranges["low_weight"] = ",".join(map(str, LOW_WEIGHTS))
    return ranges
