"""Temporary: the old spellings of a task's methods, until the callers are edited."""

# ruff: noqa
# mypy: ignore-errors
import functools
import types

from mce.tasks.own.data import OwnData
from mce.tasks.own.task import PreparedOwnTask
from mce.tasks.parts import PreparedTask
from mce.tasks.source import Prepared


class _Meta(type):
    def __instancecheck__(cls, found):
        return isinstance(found, PreparedOwnTask) or isinstance(getattr(found, "data", 0), OwnData)


class OwnTask(metaclass=_Meta):
    pass


def forward(parts, name):
    from mce.tasks import built_in_tasks, find_source

    if name.startswith("__") or name in ("data", "models", "protocol"):
        raise AttributeError(name)
    if name == "with_columns":
        cls = type(parts.data)
        known = (n for n, found in built_in_tasks().items() if found is parts)
        task = next(known, f"{cls.__module__}:{cls.__name__}")
        return lambda columns: types.SimpleNamespace(
            source=lambda preset, data: find_source(task, preset, data, columns)
        )
    if name == "open":
        return lambda prepared, config: Old(
            parts,
            parts.models.bind(
                Prepared({}, prepared.recipe, prepared.recipe.get("saved")), dict(config)
            ),
        )
    for part in (parts.data, parts.models, parts.protocol):
        if hasattr(part, name):
            return getattr(part, name)
    raise AttributeError(name)


class Old:
    """A prepared task that also answers to the old calls."""

    def __init__(self, parts, task):
        self.parts, self.task = parts, task

    @property
    def __class__(self):
        return type(self.task)

    def __reduce_ex__(self, protocol):
        return Old, (None, self.task)

    def high(self, config=None):
        return self.task.high()

    def pair(self, high, config=None):
        return self.task.pair(high)

    def __getattr__(self, name):
        if name in ("kind", "encode_new"):
            return getattr(self.task.recipe, name)
        if name in ("Config", "likelihood", "small"):
            return forward(self.parts, name)
        return getattr(self.task, name)
