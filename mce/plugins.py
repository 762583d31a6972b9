"""Users' own classes, named by import path."""

import hashlib
import importlib
import inspect
from pathlib import Path
from typing import TypeVar

from mce.errors import InputError

T = TypeVar("T")


def load_class(path: str, base: type[T]) -> type[T]:
    """The subclass of `base` at `package.module:Name`."""
    module, _, name = path.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot load {path!r}: {error}. Install the module or add its folder to PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path!r} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def code_hash(*classes: type) -> str:
    """A hash of the files that define these classes and their bases; empty for our own."""
    sources = {
        Path(inspect.getfile(ancestor)).read_bytes()
        for cls in classes
        for ancestor in cls.__mro__
        if ancestor.__module__.partition(".")[0] not in ("mce", "torch", "abc", "builtins")
    }
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()[:16] if sources else ""
