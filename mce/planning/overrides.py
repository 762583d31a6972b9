"""Works out what a study's `--set` means for each of its methods."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from mce.errors import InputError, unknown
from mce.methods.reference import REFERENCE
from mce.metrics.evaluation import evaluation_settings
from mce.options import Study
from mce.spec import UNKNOWN_SIZE, DataSize, resolve_settings, setting_fields
from mce.tasks import ENCODER_TASKS
from mce.tasks.own.protocol import Switches
from mce.training.config import TrainConfig

T = TypeVar("T")


def check_names(keys: Iterable[str], tasks: Sequence[str], methods: Sequence[str]) -> None:
    """Refuse a `KEY` or `METHOD.KEY` that means nothing to any of these methods."""
    methods = list(dict.fromkeys(methods))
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
    """Pick the plain keys, with those written `METHOD.KEY` on top."""
    picked = {key: value for key, value in values.items() if "." not in key}
    for key, value in values.items():
        owner, _, name = key.rpartition(".")
        if owner == method:
            picked[name] = value
    return picked


def fixed_settings(
    study: Study, task: str, method: str, params: Mapping[str, object] = {}
) -> dict[str, object]:
    """Apply `--set` to one method. Under `quick`, an encoder is frozen unless a model is chosen."""
    fixed = for_method(study.settings, method)
    named = {key.rpartition(".")[2] for key in study.names_of_settings()}
    is_chosen = "model" in named or {"freeze", "from_head"} & study.space.keys()
    if study.preset != "quick" or task not in ENCODER_TASKS or is_chosen:
        return fixed
    return fixed if Switches.pick({**fixed, **params}).from_head else {"freeze": True, **fixed}


def settings_at(
    study: Study,
    task: str,
    method: str,
    params: Mapping[str, object],
    size: DataSize = UNKNOWN_SIZE,
) -> dict[str, object]:
    """Resolve every setting of one config: the preset, then `--set`, then `params`."""
    overrides = {**fixed_settings(study, task, method, params), **params}
    return resolve_settings(task, method, study.preset, overrides, size)


def reference_settings(study: Study, task: str, size: DataSize) -> dict[str, object]:
    """Give the reference its view, and the settings of `no-ci` under what `--set` says of all."""
    fields, fixed = setting_fields(task, REFERENCE), fixed_settings(study, task, REFERENCE)
    given = {name: fixed[name] for name in fixed if name in fields and name != "keep_best"}
    resolved = resolve_settings(task, "no-ci", study.preset, given, size)
    settings = {n: resolved[n] for n in fields if n in resolved and n not in evaluation_settings()}
    if size.shortcuts:
        settings["view"] = "shortcut"
    elif settings.get("freeze") is True:
        settings["view"] = "clusters"
    elif task == "table" and not settings["low_model"]:
        settings["view"] = "linear"
    if "low_layer" not in given:
        settings.pop("low_layer", None)
    settings["batch_size"] = max(TrainConfig.pick(resolved).batch_size, size.classes)
    return settings
