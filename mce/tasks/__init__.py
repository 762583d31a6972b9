"""Tasks. Each package here lists its own in `TASKS`."""

import functools
import importlib
import pkgutil

from mce.errors import unknown
from mce.plugins import load_class
from mce.tasks.base import Task


@functools.cache
def built_in_tasks() -> dict[str, Task]:
    packages = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in packages]
    return {name: task for module in modules for name, task in module.TASKS.items()}


def get_task(name: str) -> Task:
    """A task by name, or a user's own by `package.module:Class`."""
    if ":" in name:
        return load_class(name, Task)()  # type: ignore[type-abstract]
    if name not in built_in_tasks():
        raise unknown("task", name, built_in_tasks())
    return built_in_tasks()[name]
