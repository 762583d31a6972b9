"""Declares the options that all studies share. Each is a field, a flag and a keyword at once.

Nothing here loads data, torch or Ray, so that `--help` is quick.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from mce.metrics.standard import METRICS

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler
    from pandas import DataFrame

    from mce.settings import Value

Table: TypeAlias = "str | os.PathLike[str] | DataFrame"
Data: TypeAlias = "Table | Mapping[str, Table | Sequence[Table]]"
# A function, or its import path.
GivenMetric: TypeAlias = str | Callable[..., object]
BASELINE = "none"
SAMPLERS = ("tpe", "random", "grid")


class Preset(NamedTuple):
    trials: int
    search_seeds: int
    confirm_seeds: int
    lag: int
    auto_trials: int


PRESETS = {
    "smoke": Preset(trials=3, search_seeds=2, confirm_seeds=2, lag=2, auto_trials=2),
    "quick": Preset(trials=8, search_seeds=2, confirm_seeds=4, lag=2, auto_trials=5),
    "paper": Preset(trials=20, search_seeds=10, confirm_seeds=10, lag=4, auto_trials=6),
}


class Option(NamedTuple):
    """Says how a field is given. A `list` takes several values, and a `dict` takes `KEY=VALUE`s.

    `keyword` and `flag` are needed only where they are not the field's own name.
    """

    kind: type
    metavar: str
    help: str
    keyword: str = ""
    flag: str = ""


def option(default: Any, kind: type, metavar: str, help: str, **names: str) -> Any:
    """Declare a dataclass's field as a flag and a keyword."""
    return field(
        default_factory=lambda: default, metadata={"option": Option(kind, metavar, help, **names)}
    )


def options_of(cls: type) -> dict[str, Option]:
    """List a dataclass's options by field, with those that it inherits and has not `hidden`."""
    options = {}
    for base in reversed(cls.__mro__):
        for declared in fields(base) if "__dataclass_fields__" in vars(base) else ():
            if (given := declared.metadata.get("option")) is not None:
                keyword = given.keyword or declared.name
                flag = given.flag or keyword.replace("_", "-")
                options[declared.name] = given._replace(keyword=keyword, flag=flag)
    return {name: options[name] for name in options if name not in getattr(cls, "hidden", ())}


@dataclass(frozen=True, kw_only=True)
class Study:
    """Holds a study's options. A number that is None takes the preset's value.

    `columns` maps `input`, `label`, `holdout` and the other data options to their values.
    """

    # The options that mean nothing to a kind of study.
    hidden: ClassVar[tuple[str, ...]] = ()
    name: str
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tasks: Sequence[str] = option(
        ("mnist-background",), list, "NAME", "the task, or several", keyword="task"
    )
    methods: Sequence[str] = option(
        ("mce",), list, "NAME", "the method, or several", keyword="method"
    )
    preset: str = option("quick", str, "|".join(PRESETS), "the data's size and the budgets")
    settings: Mapping[str, object] = option(
        {}, dict, "KEY=VALUE", "change a setting; METHOD.KEY changes it for one method", flag="set"
    )
    data: "Data | None" = option(
        None, list, "[SPLIT=]PATH", "a file or folder, or one a split; may be s3://, gs:// or hf://"
    )
    out: str | None = option(None, str, "PATH", "a folder, s3:// or gs://, if not results/NAME")
    dry_run: bool = option(False, bool, "", "only show the plan, what is stored and the time")
    select: GivenMetric = option(
        "accuracy", object, "METRIC", f"what picks the winner: {', '.join(METRICS)}, or your own"
    )
    metrics: Sequence[GivenMetric] | Mapping[str, GivenMetric] = option(
        (), list, "MODULE:FUNCTION", "a metric of your own, f(y_true, y_pred)", flag="metric"
    )
    positive: object = option(None, object, "LABEL", "the class that a binary metric is about")
    tune_on: str | None = option(
        None, str, "SPLIT", "what picks it: ood_dev if the data has one, else inferred; or id_dev"
    )
    leave_one_out: str | None = option(
        None, str, "COLUMN", "hold out each of the column's values in turn"
    )
    seeds: int | None = option(None, int, "N", "seeds for each config")
    confirm_seeds: int | None = option(None, int, "N", "seeds for tested runs, if not --seeds")
    max_id_loss: float | None = option(
        None, float, "POINTS", "the most that the winner may lose in domain"
    )
    average_seeds: bool = option(False, bool, "", "save the mean of all the tested seeds' models")
    trials: int | None = option(None, int, "N", "configs to try in each search")
    space: Mapping[str, "str | Sequence[Value]"] = option(
        {}, dict, "KEY=RANGE", "search over LOW:HIGH, log:LOW:HIGH or A,B,C", keyword="search"
    )
    all_seeds: bool = option(False, bool, "", "give every seed even to configs that fall behind")
    sampler: "str | BaseSampler" = option(
        "tpe", object, "|".join(SAMPLERS), "or MODULE:CLASS, for any of Optuna's"
    )
    halving: bool = option(False, bool, "", "stop poor configs part-way")
    minutes: float | None = option(None, float, "M", "try as many configs as end in time")
    lag: int | None = option(None, int, "N", "configs that TPE may have in flight")

    def names_of_settings(self) -> list[str]:
        """List the settings that the study fixes or searches, as they were written."""
        return [*self.settings, *self.space]

    def names(self) -> set[str]:
        """List every text that may name a user's code: tasks, methods, settings and choices."""
        values = [*self.tasks, *self.methods, *self.settings.values()]
        for choices in self.space.values():
            values += choices.split(",") if isinstance(choices, str) else choices
        return {value.strip() for value in values if isinstance(value, str)}
