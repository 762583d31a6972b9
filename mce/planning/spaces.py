"""Works out which settings a study searches for each method, and over which values."""

import typing
from collections.abc import Callable, Mapping, Sequence

from mce.errors import InputError
from mce.methods import get_method
from mce.options import Study
from mce.planning.checks import check_options
from mce.planning.overrides import check_names, fixed_settings, for_method, settings_at
from mce.space import Axis
from mce.spec import setting_fields

# By method, the searched settings.
Spaces = dict[str, dict[str, Axis]]
# From a method and its untuned settings to ranges, written as for `--search`.
Ranges = Callable[[str, Mapping[str, object]], Mapping[str, str]]
RATE_FACTOR = 10
# Each reaches a decay that is strong for its optimiser. AdamW's is multiplied by the learning rate.
WEIGHT_DECAY = {"adam": "log:1e-6:0.1", "adamw": "log:0.001:10"}
OTHER_WEIGHT_DECAY = "log:1e-5:1"
HEADS_WEIGHT_DECAY = "log:1e-4:3"


def method_ranges(method: str, untuned: Mapping[str, object]) -> dict[str, str]:
    """Give the ranges of the method's own settings."""
    return get_method(method).space


def training_ranges(untuned: Mapping[str, object]) -> dict[str, str]:
    """Give the ranges of the learning rate and the weight decay, if the method takes steps."""
    if "lr" not in untuned:
        return {}
    rate = float(str(untuned["lr"]))
    decay = WEIGHT_DECAY.get(str(untuned["optimizer"]), OTHER_WEIGHT_DECAY)
    return {
        "lr": f"log:{rate / RATE_FACTOR:g}:{rate * RATE_FACTOR:g}",
        "weight_decay": HEADS_WEIGHT_DECAY if untuned.get("freeze") is True else decay,
    }


def equal_ranges(method: str, untuned: Mapping[str, object]) -> dict[str, str]:
    """Give both, so that every method is tuned as hard as any other."""
    return training_ranges(untuned) | method_ranges(method, untuned)


def search_spaces(
    study: Study, methods: Sequence[str], ranges: Ranges | None = None
) -> dict[str, Spaces]:
    """Give each task's spaces: the `ranges` that `--set` leaves open, with `--search` on top."""
    check_options(study, methods)
    check_names(study.space, study.tasks, methods)
    return {
        task: {method: _axes(study, task, method, ranges) for method in methods}
        for task in study.tasks
    }


def _axes(study: Study, task: str, method: str, ranges: Ranges | None) -> dict[str, Axis]:
    """Parse one method's axes, and check each choice and both ends of each range."""
    fields, fixed = setting_fields(task, method), fixed_settings(study, task, method)
    # First, since a bad value is a clearer complaint than a clash.
    untuned = settings_at(study, task, method, {})
    given = {k: v for k, v in for_method(study.space, method).items() if k in fields}
    for name in given.keys() & fixed.keys():
        raise InputError(
            f"{name} is searched, so --set cannot also fix it. "
            f"To choose its values, use --search {name}=LOW:HIGH or {name}=A,B."
        )
    usual = {k: v for k, v in (ranges(method, untuned) if ranges else {}).items() if k not in fixed}
    axes = {}
    for name, values in (usual | given).items():
        kind = fields[name].annotation
        axis = Axis.parse(name, values, int in (kind, *typing.get_args(kind)))
        points = axis.choices or [axis.low, axis.high]
        checked = [settings_at(study, task, method, {name: value})[name] for value in points]
        if axis.choices:  # as their setting reads them: the text "16" has become a number
            axis = axis.model_copy(update={"choices": list(dict.fromkeys(checked))})
        axes[name] = axis
    return axes
