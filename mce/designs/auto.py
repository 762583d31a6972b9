"""The design of `mce auto`. What it tries depends on the kind of data, and never on a name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from mce.designs.base import Design
from mce.errors import InputError
from mce.options import BASELINE, GivenMetric

if TYPE_CHECKING:
    from mce.planning import Configs, Plan
    from mce.store.state import Candidate
    from mce.tasks.source import Source

EXACT = ("linear", "trees")
ON_FEATURES, ON_WHOLE_MODELS, IF_NAMED = ("product", "no-ci"), ("mce", "lff"), ("product", "mce")
WITH_GROUPS = ("group-dro", "dfr")
LOW_WEIGHTS = (0.25, 0.5, 0.75)
FACTOR = 10
SECTIONS = ["comparison", "trade_off", "tests"]
VIEWS = {
    "clusters": "the clusters",
    "linear": "the linear model",
    "groups": "the groups",
    "shortcut": "the shortcut",
}
# The classes are skewed if the commonest has so many times the examples of the rarest.
SKEW = 1.5
# It gives the weak model time to take the shortcut before the strong one does.
WARMUP = 0.4


@dataclass(frozen=True, kw_only=True)
class Auto(Design):
    """Try plain training and the methods that suit the data, and save the best.

    Without `select`, it chooses by the worst group if the data has groups, by balanced accuracy if
    its classes are skewed, and else by accuracy.
    """

    hidden = ("sampler", "halving", "minutes", "lag")
    command = "auto"
    name: str = "auto"
    tasks: Sequence[str] = ()
    methods: Sequence[str] = ()
    select: GivenMetric = ""

    def plan(self) -> "Plan":
        from mce import planning

        if len(self.tasks) != 1:
            raise InputError("Say what the data is, with one --task: image, text or table.")
        possible = self.methods or (*EXACT, *ON_WHOLE_MODELS, *ON_FEATURES, *WITH_GROUPS)
        datasets = planning.read_datasets(self, [*possible, BASELINE])
        source = next(iter(datasets.values())).source
        # Under `--tune-on inferred`, any groups are only reported.
        has_groups = bool(source.overview and source.overview.groups) and self.tune_on != "inferred"
        is_skewed = any(_is_skewed(dataset.source) for dataset in datasets.values())
        usual = "worst-group" if has_groups else "balanced-accuracy" if is_skewed else "accuracy"
        study = replace(self, select=self.select or usual)
        frozen = planning.settings_at(self, self.tasks[0], BASELINE, {}).get("freeze") is True
        trains_on_groups = has_groups and source.train_groups > 0
        if (frozen or self.tasks[0] == "table") and self._needs_no_network():
            return _exact_plan(planning.Configs.of(study, datasets), trains_on_groups)
        methods = self.methods or (
            *(IF_NAMED if source.shortcuts else ON_FEATURES if frozen else ON_WHOLE_MODELS),
            *(WITH_GROUPS if trains_on_groups else ()),
            *(["class-balanced"] if is_skewed and study.select != "accuracy" else ()),
        )
        is_open = not any(name.endswith("warmup") for name in self.names_of_settings())
        if "mce" in methods and is_open and not frozen:
            study = replace(study, settings={"mce.warmup": WARMUP, **self.settings})
        return _searched_plan(planning.Configs.of(study, datasets, not frozen), methods)

    def _needs_no_network(self) -> bool:
        """Say whether the user has asked for nothing that only a trained network has."""
        from mce.spec import setting_fields

        own = {name for method in EXACT for name in setting_fields(self.tasks[0], method)}
        own -= {"model"} if self.tasks[0] == "table" else set()
        names = {re.sub(rf"^({'|'.join(EXACT)})\.", "", name) for name in self.settings}
        return set(self.methods) <= {*EXACT} and names <= own and not self.space


def _is_skewed(source: "Source") -> bool:
    if source.overview is None:
        return False
    counts = [
        row[source.overview.splits.index("train")] for row in source.overview.classes.values()
    ]
    return max(counts) >= SKEW * min(counts)


def _exact_plan(configs: "Configs", trains_on_groups: bool) -> "Plan":
    """Test every candidate. They are listed in the order in which they are preferred."""
    from mce import planning

    study, metric = configs.study, configs.metrics.selected.name
    is_table, is_named = study.tasks[0] == "table", "shortcut" in study.columns
    methods = study.methods or (EXACT if is_table else EXACT[:1])
    balances = {"balanced_accuracy": [1.0], "worst_group_accuracy": [1.0, 0.0]}.get(metric)
    if balances is None:  # a metric of probabilities, like accuracy, is served by the true prior
        is_known = metric in ("accuracy", "auroc", "nll", "calibration_error")
        balances = [0.0] if is_known else [0.0, 0.5, 1.0]
    bias = "groups" if trains_on_groups and not is_named else "reference"
    strengths = [1.0, 0.5] if is_table and not is_named else [1.0]
    if study.max_id_loss is not None:
        strengths = [1.0, 0.75, 0.5, 0.25]
    # With no shifted score to go by, there is nothing to be said for dropping a cue.
    if configs.tune_on == "id_dev" and not (is_named or metric == "worst_group_accuracy"):
        strengths = []
    # A table's own reference is a linear model, and would leave another nothing to learn.
    able = [m for m in methods if m != "linear" or not is_table or is_named or bias == "groups"]
    remedied = balances[:1] if metric == "worst_group_accuracy" else balances
    points = [(m, bias, s, balance) for s in strengths for m in able for balance in remedied]
    points += [(m, "none", 1.0, balance) for balance in balances for m in methods]
    candidates = {}
    for name, dataset in configs.datasets.items():
        for method, *values in points:
            params: dict[str, Any] = dict(zip(("bias", "strength", "balance"), values, strict=True))
            fixed = planning.fixed_settings(study, dataset.task, method)
            candidate = configs.candidate(
                name, method, {k: params[k] for k in params if k not in fixed}
            )
            candidate.levels = {"row": _label(configs, candidate, len(balances) > 1)}
            candidate.preferred = not candidate.is_plain and (bias == "groups" or not is_table)
            candidates[name, str(candidate.settings)] = candidate
    return planning.make_plan(
        configs, [*candidates.values()], SECTIONS, selector="trade_off", calibrated=True
    )


def _label(configs: "Configs", candidate: "Candidate", with_balance: bool) -> str:
    settings, words = candidate.settings, [candidate.method]
    if reference := configs.reference_for(candidate.dataset, candidate.method, settings):
        share = "" if settings["strength"] == 1 else f"{settings['strength']:.0%} of "
        words.append(f"against {share}{VIEWS[str(reference.settings['view'])]}")
    if with_balance and settings["balance"] and settings["bias"] != "groups":
        words.insert(0, "balanced" if settings["balance"] == 1 else "half-balanced")
    return " ".join(words)


def _searched_plan(configs: "Configs", methods: Sequence[str]) -> "Plan":
    """Search near each method's default, and test the best beside plain training."""
    from mce import planning
    from mce.tasks import get_task

    (task,) = configs.study.tasks
    mixes = (
        get_task(task).models.likelihood == "softmax" and "shortcut" not in configs.study.columns
    )
    spaces = planning.search_spaces(
        configs.study, [*methods, BASELINE], lambda method, untuned: _ranges(method, untuned, mixes)
    )
    contests = [[BASELINE], [method for method in methods if method != BASELINE]]
    searches = [
        planning.make_search(configs, name, spaces[task], "nearby", contests)
        for name in configs.datasets
    ]
    candidates = configs.defaults([BASELINE], {})
    return planning.make_plan(
        configs,
        candidates,
        SECTIONS,
        searches,
        selector="trade_off",
        tuned_baseline=True,
        calibrated=True,
    )


def _ranges(method: str, untuned: Mapping[str, object], mixes: bool) -> dict[str, str]:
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
        ranges.pop("lr", None)
    if "low_weight" in untuned and mixes:
        ranges["low_weight"] = ",".join(map(str, LOW_WEIGHTS))
    return ranges
