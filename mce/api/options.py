"""Puts flags or keywords on top of a design, and makes the layout from them."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from mce.data.options import FLAGS
from mce.designs.base import Design
from mce.engine.resources import Layout
from mce.errors import InputError, unknown
from mce.options import options_of

Function: TypeAlias = Callable[..., object]
KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "True or False"),
    int: (int, "a whole number"),
    float: (int | float, "a number"),
    str: (str, "a name"),
    dict: (Mapping, "a dict"),
}
# Keywords that are short for a setting.
MODELS = ("model", "low_model")
MERGED = ("settings", "search", "vary")
D = TypeVar("D", bound=Design)


def keywords_of(design: type[Design]) -> dict[str, type]:
    """List what a design's function takes besides its data, each with its kind."""
    declared = [*options_of(design).values(), *options_of(Layout).values()]
    keywords = {option.keyword: option.kind for option in declared if option.keyword != "data"}
    others = ("config", *MODELS, *(flag.replace("-", "_") for flag in FLAGS))
    return keywords | dict.fromkeys(others, object) | {"progress": bool}


def check_keywords(given: Mapping[str, object], design: type[Design]) -> dict[str, Any]:
    """Drop those that are None, and check the rest as the parser does for flags."""
    kinds = keywords_of(design)
    for name in sorted(given.keys() - kinds.keys()):
        raise unknown("keyword", name, kinds)
    options = {name: _plain(value) for name, value in given.items() if value is not None}
    for name, value in options.items():
        kind, words = KINDS.get(kinds[name], (object, ""))
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {words}, not {value!r}.")
    return options


def with_file(declared: D, options: Mapping[str, Any]) -> tuple[D, dict[str, Any]]:
    """Put the options on top of those in their `config` file, if they name one."""
    if "config" not in options:
        return declared, dict(options)
    from mce.api.study_file import read_study_file  # loads Arrow

    file = options["config"]
    stored = read_study_file(file)
    if (command := stored.pop("command", declared.command)) != declared.command:
        raise InputError(f"{file} describes another kind of study. Run it with `mce {command}`.")
    for keyword in set(stored.pop("missing", None) or ()) - options.keys():
        raise InputError(f"A file cannot hold this study's {keyword}. Give that again.")
    declared = dataclasses.replace(declared, name=str(stored.pop("name", declared.name)))
    data = {"data": stored.pop("data")} if "data" in stored else {}
    stored = data | check_keywords(stored, type(declared))
    merged = {k: stored[k] | v for k, v in options.items() if k in stored and k in MERGED}
    return declared, stored | dict(options) | merged


def design_with(declared: D, options: Mapping[str, Any]) -> D:
    """Put the options on top of a design. Its dicts gain entries, and its other fields change."""
    changes = _fields(type(declared), options)
    for name in ("tasks", "methods"):
        changes[name] = list(dict.fromkeys(_names(changes.get(name, getattr(declared, name)))))
    changes["columns"] = {**declared.columns, **data_options(options)}

    models = {name: options[name] for name in MODELS if name in options}
    for name in models.keys() & options.get("settings", {}).keys():
        raise InputError(f"{name} is given twice, once in `settings`. Leave one out.")
    settings = {**declared.settings, **options.get("settings", {}), **models}
    changes["settings"] = {name: _named(value) for name, value in settings.items()}

    space = {**declared.space, **options.get("search", {})}
    changes["space"] = {name: _range(name, values) for name, values in space.items()}
    if "vary" in changes:
        vary = changes["vary"].items()
        changes["vary"] = {
            key: v if isinstance(v, str) else [*map(_named, _listed(key, v))] for key, v in vary
        }
    return dataclasses.replace(declared, **changes)


def data_options(options: Mapping[str, object]) -> dict[str, list[str]]:
    """Pick the options about data, as their flags would have them."""
    keywords = {flag: flag.replace("-", "_") for flag in FLAGS}
    return {flag: _values(options[name]) for flag, name in keywords.items() if name in options}


def layout_of(options: Mapping[str, Any], executor: str = "auto") -> Layout:
    """`MCE_EXECUTOR` comes after the option of that name, and before this `executor`."""
    executor = os.environ.get("MCE_EXECUTOR") or executor
    return Layout(**{"executor": executor, **_fields(Layout, options)})


def _fields(cls: type, options: Mapping[str, Any]) -> dict[str, Any]:
    declared = options_of(cls).items()
    return {name: options[option.keyword] for name, option in declared if option.keyword in options}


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


def _listed(name: str, values: object) -> Iterable[object]:
    if not isinstance(values, Iterable):
        raise InputError(f"vary takes a list of levels for {name}, not {values!r}.")
    return values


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
