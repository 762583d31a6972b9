"""Studies as users write them. Nothing here loads data, torch or Ray."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, TypeAlias

from mce.metrics.standard import METRICS

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler
    from pandas import DataFrame

    from mce.settings import Value

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"
# A function, or its import path.
GivenMetric: TypeAlias = str | Callable[..., object]
Kind = Literal["sweep", "ablation", "run", "auto"]
BASELINE = "none"
# Those from which `mce auto` takes the ones that suit the data.
REMEDIES = ("mce", "lff", "product", "no-ci", "group-dro", "dfr")
MAX_ID_LOSS = 2.0
SAMPLERS = ("tpe", "random", "grid")
SELECTIONS = METRICS


class Budget(NamedTuple):
    trials: int
    search_seeds: int
    confirm_seeds: int
    lag: int
    auto_trials: int


PRESETS = {
    "smoke": Budget(trials=3, search_seeds=2, confirm_seeds=2, lag=2, auto_trials=2),
    "quick": Budget(trials=8, search_seeds=2, confirm_seeds=4, lag=2, auto_trials=5),
    "paper": Budget(trials=20, search_seeds=10, confirm_seeds=10, lag=4, auto_trials=6),
}


@dataclass(frozen=True, kw_only=True)
class Study:
    """Each field is the default of a flag, and None takes the preset's value.

    `space` maps settings to lists of choices, or to ranges written as for `--search`. `settings`
    is `--set`. `data` is a path, a data frame, or a dict from split to either.
    `columns` maps `input`, `label`, `holdout` and the other flags about data to their values.
    `metrics` are your own, as `make_metric` describes. `select` is one of those, or the name of any
    metric. `tune_on` is `ood_dev` by default, and `inferred` if the data has no such split.
    `max_id_loss` is in points. `sampler` may be any Optuna sampler. `halving="quick"` turns halving
    on under that preset, unless the search is a grid, has a price or has begun without it.
    """

    kind: ClassVar[Kind]
    name: str
    tasks: Sequence[str] = ("mnist-background",)
    methods: Sequence[str] = ("mce",)
    space: Mapping[str, "str | Sequence[Value]"] = field(default_factory=dict)
    settings: Mapping[str, object] = field(default_factory=dict)
    preset: str = "quick"
    data: "Table | Mapping[str, Table | Sequence[Table]] | None" = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    trials: int | None = None
    seeds: int | None = None
    confirm_seeds: int | None = None
    sampler: "str | BaseSampler" = "tpe"
    lag: int | None = None
    tune_on: str | None = None
    metrics: Sequence[GivenMetric] | Mapping[str, GivenMetric] = ()
    select: GivenMetric = "accuracy"
    positive: object = None
    all_seeds: bool = False
    halving: bool | Literal["quick"] = False
    minutes: float | None = None
    max_id_loss: float | None = None
    average_seeds: bool = False

    def names(self) -> set[str]:
        """Every text that may name a user's code: tasks, methods, settings and choices."""
        values = [*self.tasks, *self.methods, *self.settings.values()]
        for choices in self.space.values():
            values += choices.split(",") if isinstance(choices, str) else choices
        return {value.strip() for value in values if isinstance(value, str)}


@dataclass(frozen=True, kw_only=True)
class Sweep(Study):
    """One search for each task. With several methods, the method is searched too."""

    kind = "sweep"
    name: str = "sweep"


@dataclass(frozen=True, kw_only=True)
class Ablation(Study):
    """Tasks by methods by seeds. With `trials`, each method is also tuned on that budget."""

    kind = "ablation"
    name: str = "ablate"
    tasks: Sequence[str] = ("mnist-background", "mnist-patch", "mnist-split")
    methods: Sequence[str] = ("mce", "no-ci", "no-bp", "adversary", BASELINE, "pretrained-bias")


@dataclass(frozen=True, kw_only=True)
class Auto(Study):
    """Plain training and the remedies in one search, with `trials` settings for each method.

    An empty `select` is the worst group if the data has groups, and else accuracy.
    """

    kind = "auto"
    name: str = "auto"
    tasks: Sequence[str] = ()
    methods: Sequence[str] = REMEDIES
    sampler: "str | BaseSampler" = "nearby"
    select: GivenMetric = ""


@dataclass(frozen=True, kw_only=True)
class SingleRun(Study):
    """One tested run. Without a method, a table trains plainly, and any other task with MCE."""

    kind = "run"
    name: str = "train"
    methods: Sequence[str] = ()
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Audit(SingleRun):
    """One run, and then a search of the data for cues that give the label away."""

    name: str = "audit"
    methods: Sequence[str] = ("mce",)
    tasks: Sequence[str] = ()
