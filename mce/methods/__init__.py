"""Finds training methods. Each module here that sets `METHOD` is one, under its file name."""

import functools
import importlib
import pkgutil
import sys

from mce.errors import InputError, unknown
from mce.methods.base import Method
from mce.methods.reference import REFERENCE
from mce.methods.twins import TWINS
from mce.plugins import load_class

DEFAULT_METHOD = "mce"


def method_names() -> list[str]:
    return list(_names_in(*__path__))


@functools.cache
def _names_in(*folders: str) -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(folders))
    return [name.replace("_", "-") for name in modules if name not in ("base", TWINS, REFERENCE)]


def method_name(method: str | type[Method]) -> str:
    """Return the name under which a method is shown and saved."""
    if isinstance(method, str):
        return method
    package, _, module = method.__module__.rpartition(".")
    if package == __name__ and getattr(sys.modules[method.__module__], "METHOD", None) is method:
        return module.replace("_", "-")
    return f"{method.__module__}:{method.__name__}"


def get_method(name: str | type[Method]) -> type[Method]:
    """Find a method by its name, or a user's own by `package.module:Class` or by its class."""
    if isinstance(name, type) and issubclass(name, Method):
        return name
    if not isinstance(name, str):
        raise InputError(
            f"A method must be a name or a subclass of mce.methods.base.Method, not {name!r}."
        )
    if ":" in name:
        return load_class(name, Method)
    if name not in (*method_names(), TWINS, REFERENCE):
        raise unknown("method", name, method_names())
    method: type[Method] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return method
