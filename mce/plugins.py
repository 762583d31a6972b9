"""Users' own classes and functions, named by import path."""

import hashlib
import importlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from mce.errors import InputError

T = TypeVar("T")
_packages: set[str] = set()


def is_import_path(text: str) -> bool:
    return re.fullmatch(r"[\w.]+:\w+", text) is not None


def load_class(path: str, base: type[T]) -> type[T]:
    """The subclass of `base` at `package.module:Name`."""
    found = _load(path)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path!r} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def load_function(path: str) -> Callable[..., Any]:
    if not callable(found := _load(path)):
        raise InputError(f"{path!r} must be a function or a class, not a {type(found).__name__}.")
    function: Callable[..., Any] = found
    return function


def _load(path: str) -> Any:
    """The working folder is searched last, so that a file there hides nothing installed."""
    module, _, name = path.partition(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot load {path!r}: {error}. Write it as package.module:name, and install the "
            "module or run from its folder."
        ) from error
    _packages.add(module.partition(".")[0])
    return found


def uninstalled_code() -> list[str]:
    """The files and package folders that have been plugged in, and that other nodes may lack."""
    installed = sysconfig.get_path("stdlib")
    modules = [sys.modules[name] for name in sorted(_packages - {"mce"}) if name in sys.modules]
    paths = [Path(next(iter(getattr(m, "__path__", [m.__file__])))).resolve() for m in modules]
    return [
        str(path)
        for path in paths
        if not (
            path.is_relative_to(installed) or {"site-packages", "dist-packages"} & {*path.parts}
        )
    ]


def code_hash(*things: Any) -> str:
    """A hash of the files that define these, and a class's bases; empty for our own."""
    sources = {
        Path(inspect.getfile(part)).read_bytes()
        for thing in things
        for part in getattr(thing, "__mro__", [getattr(thing, "func", thing)])
        if part.__module__.partition(".")[0] not in ("mce", "torch", "abc", "builtins")
    }
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()[:16] if sources else ""
