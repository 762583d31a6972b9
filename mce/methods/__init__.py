"""Training methods. Each module here that sets `METHOD` is found by its file name."""

import functools
import importlib
import pkgutil

from mce.errors import unknown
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


def get_method(name: str) -> type[Method]:
    """A method by name, or a user's own by `package.module:Class`."""
    if ":" in name:
        return load_class(name, Method)
    if name not in (*method_names(), TWINS, REFERENCE):
        raise unknown("method", name, method_names())
    method: type[Method] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return method
