"""What the flags and the functions' keywords say, as a study and a layout."""

import dataclasses
import os
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypedDict, TypeVar

from mce.data.options import FLAGS
from mce.engine.resources import Layout
from mce.errors import InputError, unknown
from mce.study.declaration import Auto, Study, Table

Function: TypeAlias = Callable[..., object]
Data: TypeAlias = "Table | Mapping[str, Table | Sequence[Table]]"
Columns: TypeAlias = str | int | Sequence[str | int]
Pairs: TypeAlias = str | Sequence[str] | Mapping[object, object]
File: TypeAlias = str | os.PathLike[str]
KINDS: dict[type, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a name",
    Mapping: "a dict",
}
S = TypeVar("S", bound=Study)


class Options(TypedDict, total=False):
    """The keywords that every study takes. Each is the flag of the same name.

    `task` and `method` take a name or a list of names. `settings` is `--set`, as a dict.
    `model` and `low_model` are short for those two settings. Either may be a function
    `build(inputs, classes)` that returns a `torch.nn.Module`. `metrics` is `--metric`, and it and
    `select` also take functions: see `make_metric`. With `progress=False`, nothing is printed.
    A flag that takes `A=B` also takes a dict, as in `holdout={"hospital": "va"}`.
    """

    task: str | Sequence[str]
    method: str | Sequence[str]
    preset: str
    settings: Mapping[str, object]
    model: str | Function
    low_model: str | Function
    out: str | os.PathLike[str]
    select: str | Function
    positive: object
    metrics: str | Function | Sequence[str | Function] | Mapping[str, str | Function]
    input: Columns
    label: Columns
    split: Columns
    group: Columns
    overlapping_groups: Columns
    drop: Columns
    categorical: Columns
    keep_together: Columns
    holdout: Pairs
    label_map: Pairs
    split_map: Pairs
    split_seed: int
    threshold: float | Pairs
    join: File | Sequence[File]
    on: str | int
    images: File
    header: bool | int | str
    tune_on: str
    workers: int
    gpus_per_worker: float
    cpus_per_worker: int
    max_concurrent: int
    retries: int
    dry_run: bool
    progress: bool


class RunOptions(Options, total=False):
    """For `train` and `audit`."""

    seed: int


class AutoOptions(Options, total=False):
    """For `auto`, `sweep` and `ablate`. `search` maps a setting to a range or a list."""

    seeds: int
    trials: int
    search: Mapping[str, str | Sequence[object]]
    confirm_seeds: int
    all_seeds: bool
    max_id_loss: float
    average_seeds: bool


class SearchOptions(AutoOptions, total=False):
    """For `sweep` and `ablate`. `sampler` may be any Optuna sampler."""

    sampler: object
    halving: bool
    minutes: float
    lag: int


class AnyOptions(RunOptions, SearchOptions, total=False):
    data: "Data"


def check_options(given: Mapping[str, object], allowed: type) -> AnyOptions:
    """Without those that are None. The flags' parser does the rest of this for a command."""
    kinds = typing.get_type_hints(allowed)
    options = {name: _plain(value) for name, value in given.items() if value is not None}
    for name in given:
        if name not in kinds:
            raise unknown("keyword", name, kinds)
    for name, value in options.items():
        kind = typing.get_origin(kinds[name]) or kinds[name]
        if kind in KINDS and not isinstance(value, int | float if kind is float else kind):
            raise InputError(f"{name} must be {KINDS[kind]}, not {value!r}.")
    return typing.cast(AnyOptions, options)


def study_of(declared: S, options: AnyOptions) -> S:
    """The declaration, with the options that were given on top."""
    fields = {field.name for field in dataclasses.fields(declared)}
    changes = {name: value for name, value in options.items() if name in fields}
    if "task" in options:
        changes["tasks"] = _names(options["task"])
    elif isinstance(declared, Auto) and not declared.tasks:
        raise InputError("Say what the data is, with --task image, text or table.")
    if "method" in options:
        changes["methods"] = _names(options["method"])

    given: dict[str, object] = dict(options)
    changes["columns"] = {**declared.columns, **statements_of(given)}

    models: dict[str, object] = {
        name: given[name] for name in ("model", "low_model") if name in given
    }
    for name in models.keys() & options.get("settings", {}).keys():
        raise InputError(f"{name} is given twice, once in `settings`. Leave one out.")
    settings: dict[str, object] = {**declared.settings, **options.get("settings", {}), **models}
    changes["settings"] = {name: _named(value) for name, value in settings.items()}

    space = {**declared.space, **options.get("search", {})}
    changes["space"] = {name: _range(name, values) for name, values in space.items()}
    return dataclasses.replace(declared, **changes)  # type: ignore[arg-type]


def statements_of(options: Mapping[str, object]) -> dict[str, list[str]]:
    """The options about data, as their flags would have them."""
    keywords = {flag: flag.replace("-", "_") for flag in FLAGS}
    return {flag: _values(options[name]) for flag, name in keywords.items() if name in options}


def layout_of(options: Options) -> Layout:
    return Layout(
        workers=options.get("workers"),
        cpus=options.get("cpus_per_worker", Layout.cpus),
        gpus=options.get("gpus_per_worker"),
        max_concurrent=options.get("max_concurrent"),
        retries=options.get("retries", Layout.retries),
    )


def _names(given: str | Sequence[str]) -> list[str]:
    """Each of several may also be `A,B`."""
    several = given if isinstance(given, list | tuple) else [given]
    for text in several:
        if not isinstance(text, str):
            raise InputError(
                f"A task or a method goes by its name, or by 'module:Class', not {text!r}."
            )
    return [name for text in several for name in str(text).split(",") if name]


def _values(given: object) -> list[str]:
    """`given` may also be a frame's `columns`."""
    if isinstance(given, Mapping):
        return [
            f"{key}={'' if each is None else each}"
            for key, value in given.items()
            for each in (value if isinstance(value, list | tuple) else [value])
        ]
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(name) for name in given]
    return [str(given)]


def _range(name: str, values: object) -> str | list[object]:
    if isinstance(values, str):
        return values
    if isinstance(values, tuple) and len(values) == 2 and isinstance(values[0], int | float):
        low, high = values
        raise InputError(
            f"The search for {name} could be a range or two choices. "
            f'Write "{low}:{high}" or [{low}, {high}].'
        )
    if not isinstance(values, Iterable):
        raise InputError(f'The search for {name} takes "LOW:HIGH" or a list, not {values!r}.')
    return [_named(value) for value in values]


def _named(value: object) -> object:
    """As it can be stored: a function goes by a name."""
    if not callable(value):
        return _plain(value)
    from mce import plugins  # loads torch

    return plugins.register(value)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "item") and getattr(value, "shape", None) == ():  # a NumPy number
        return value.item()
    return value
