"""Tasks by name. Each package here lists its own in `TASKS`."""

import functools
import importlib
import inspect
import os
import pkgutil
from collections.abc import Mapping, Sequence

from mce.data.manifest import Manifest
from mce.errors import InputError, unknown
from mce.methods import get_method
from mce.plugins import code_hash, load_class, users_code
from mce.tasks.base import Task, parts_of
from mce.tasks.own.data import OwnData
from mce.tasks.parts import TaskParts
from mce.tasks.source import Source

ENCODER_TASKS = ("image", "text")  # their models may be pretrained encoders
OWN_DATA_TASKS = (*ENCODER_TASKS, "table")


@functools.cache
def built_in_tasks() -> dict[str, TaskParts]:
    tasks = {}
    for module in pkgutil.iter_modules(__path__):
        if module.ispkg:
            tasks.update(importlib.import_module(f"{__name__}.{module.name}").TASKS)
    return tasks


def get_task(name: str) -> TaskParts:
    """A task by name, or a user's own by `package.module:Class`."""
    if ":" in name:
        return _users_task(load_class(name, Task))  # type: ignore[type-abstract]
    if name not in built_in_tasks():
        raise unknown("task", name, built_in_tasks())
    return built_in_tasks()[name]


def task_and_method_hash(task: str, method: str) -> str:
    """Hashes a user's task and method for run keys. It is empty if both are built in."""
    return code_hash(type(get_task(task).models), get_method(method))


def find_source(
    name: str,
    preset: str,
    data: "Manifest | None" = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    cut_test: bool = False,
    settings: Mapping[str, object] | None = None,
) -> Source:
    """Find and check a task's data. `columns` holds `--input`, `--holdout` and the like."""
    task = get_task(name).data.with_data(settings or {})
    if isinstance(task, OwnData):
        return task.source(preset, data, columns, cut_test)
    for flag in columns or ():
        raise InputError(f"--{flag} is for the tasks image, text and table only.")
    if not isinstance(data, str | os.PathLike | None):
        raise InputError(
            f"{name} takes a path as its data. For frames or splits, use image, text or table."
        )
    with users_code(f"{type(task).__name__}.source"):
        source = task.source(preset, None if data is None else os.fspath(data))
    if not isinstance(source, Source):
        raise InputError(f"The `source` of {name} must end by returning a mce.tasks.base.Source.")
    return source


@functools.cache
def _users_task(cls: type[Task]) -> TaskParts:
    """Once for each class, so that a module that is reloaded gives a new task."""
    if inspect.isabstract(cls):
        missing = " and ".join(sorted(cls.__abstractmethods__))
        raise InputError(f"The task {cls.__name__} lacks {missing}. See docs/extending.md.")
    try:
        inspect.signature(cls).bind()
    except TypeError as error:
        raise InputError(
            f"The task {cls.__name__} is made with no arguments ({error}). Give them defaults."
        ) from None
    with users_code(f"{cls.__name__}()"):
        return parts_of(cls())
