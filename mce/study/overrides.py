"""What a study's `--set` and `--search` mean for each of its methods."""

import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.methods.reference import REFERENCE
from mce.metrics.evaluation import evaluation_settings
from mce.settings import Value
from mce.study.auto import auto_space
from mce.study.declaration import Study
from mce.study.space import Axis
from mce.study.spec import UNKNOWN_SIZE, DataSize, resolve_settings, setting_fields
from mce.study.tuning import shared_space, tunes_equally
from mce.tasks import get_task
from mce.training.config import TrainConfig

T = TypeVar("T")


def check_names(keys: Iterable[str], tasks: Sequence[str], methods: Sequence[str]) -> None:
    """Each `KEY` or `METHOD.KEY` must mean something to one of these methods."""
    for key in keys:
        method, _, name = key.rpartition(".")
        if method and method not in methods:
            raise unknown(f"method in {key!r}:", method, methods)
        among = [method] if method else methods
        known = {name for task in tasks for each in among for name in setting_fields(task, each)}
        if name not in known and name in setting_fields(tasks[0], "mce"):
            raise InputError(f"{name} is no setting of {' or '.join(among)}. Add --method mce.")
        if name not in known:
            raise unknown(f"setting for {' or '.join(among)}:", name, known)


def for_method(values: Mapping[str, T], method: str) -> dict[str, T]:
    """Plain keys, with those written `METHOD.KEY` on top."""
    found = {key: value for key, value in values.items() if "." not in key}
    for key, value in values.items():
        owner, _, name = key.rpartition(".")
        if owner == method:
            found[name] = value
    return found


def settings_at(
    study: Study,
    task: str,
    method: str,
    params: Mapping[str, object],
    size: DataSize = UNKNOWN_SIZE,
) -> dict[str, object]:
    """Every setting at one point of a search: the preset, then `--set`, then `params`."""
    overrides = {**for_method(study.settings, method), **params}
    return resolve_settings(task, method, study.preset, overrides, size)


def default_params(
    study: Study, task: str, method: str, names: Iterable[str], size: DataSize
) -> dict[str, Value]:
    """Where the untuned method lies on the searched axes."""
    settings, params = settings_at(study, task, method, {}, size), {}
    for name in names:
        value = settings[name]
        if not isinstance(value, Value):
            raise InputError(f"{name} is no number or word, so it cannot be searched. Use --set.")
        params[name] = value
    return params


def searched_axes(study: Study, task: str, method: str) -> dict[str, Axis]:
    """By setting, with each choice and both ends of each range checked."""
    fields, fixed = setting_fields(task, method), for_method(study.settings, method)
    # First, since a bad value is a clearer complaint than a clash.
    untuned = settings_at(study, task, method, {})
    given = {k: v for k, v in for_method(study.space, method).items() if k in fields}
    for name in given.keys() & fixed.keys():
        raise InputError(
            f"{name} is searched, so --set cannot also fix it. "
            f"To choose its values, use --search {name}=LOW:HIGH or {name}=A,B."
        )
    if study.kind == "auto":
        tried = auto_space(method, untuned, get_task(task).models.likelihood)
        given = {k: v for k, v in tried.items() if k not in fixed} | given
    elif study.kind == "ablation" or not study.space:
        own = get_method(method).space
        if tunes_equally(study):  # the order of the axes decides which points are drawn
            own = {k: v for k, v in shared_space(untuned).items() if k not in given} | own
        given = {k: v for k, v in own.items() if k not in fixed} | given
    axes = {}
    for name, values in given.items():
        kind = fields[name].annotation
        axis = Axis.parse(name, values, int in (kind, *typing.get_args(kind)))
        points = axis.choices or [axis.low, axis.high]
        checked = [settings_at(study, task, method, {name: value})[name] for value in points]
        if axis.choices:  # as their setting reads them: the text "16" has become a number
            axis = axis.model_copy(update={"choices": list(dict.fromkeys(checked))})
        axes[name] = axis
    return axes


def reference_settings(study: Study, task: str, size: DataSize) -> dict[str, object]:
    """Those of `no-ci`, under what `--set` says of all methods."""
    fields = setting_fields(task, REFERENCE)
    given = {k: v for k, v in study.settings.items() if k in fields and k != "keep_best"}
    found = resolve_settings(task, "no-ci", study.preset, given, size)
    settings = {name: found[name] for name in fields if name not in evaluation_settings()}
    if "low_layer" not in given:
        settings.pop("low_layer", None)
    settings["batch_size"] = max(TrainConfig.pick(found).batch_size, size.classes)
    return settings
