"""Training methods. Each module here that sets `METHOD` is found by its file name."""

import importlib
import pkgutil

from mce.errors import unknown
from mce.methods.base import Method
from mce.methods.reference import REFERENCE
from mce.methods.twins import TWINS
from mce.plugins import load_class

DEFAULT_METHOD = "mce"


def method_names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return [name.replace("_", "-") for name in modules if name not in ("base", TWINS, REFERENCE)]


def get_method(name: str) -> type[Method]:
    """A method by name, or a user's own by `package.module:Class`."""
    if ":" in name:
        return load_class(name, Method)
    if name not in (*method_names(), TWINS, REFERENCE):
        raise unknown("method", name, method_names())
    method: type[Method] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return method
