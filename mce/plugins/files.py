"""Hashes of the files that define a user's task, method or importable function."""

import hashlib
import inspect
from collections.abc import Iterable
from pathlib import Path

from mce.errors import InputError
from mce.plugins.source import unwrap_partial

NOT_HASHED = ("mce", "torch", "abc", "builtins")


def code_hash(*things: object) -> str:
    """A hash of the files that define these, and a class's bases; empty for our own."""
    return hash_sources(path.read_bytes() for path in defining_files(*things))


def metrics_hash(protocol: object) -> str:
    """Changes whenever a user's own `metrics` method may have. Empty if the task has none."""
    for cls in type(protocol).__mro__:
        if "metrics" in vars(cls) and cls.__module__.partition(".")[0] not in NOT_HASHED:
            return code_hash(type(protocol))
    return ""


def hash_sources(sources: Iterable[bytes]) -> str:
    distinct = sorted(set(sources))
    return hashlib.sha256(b"".join(distinct)).hexdigest()[:16] if distinct else ""


def defining_files(*things: object) -> set[Path]:
    files = set()
    for thing in map(unwrap_partial, things):
        if not (inspect.isclass(thing) or inspect.isroutine(thing)):
            thing = type(thing)
        for part in getattr(thing, "__mro__", [thing]):
            if part.__module__.partition(".")[0] not in NOT_HASHED:
                files.add(_file_of(part))
    return files


def _file_of(part: type) -> Path:
    try:
        file = Path(inspect.getfile(part))
    except (TypeError, OSError):
        file = None
    if file is None or not file.is_file():
        raise InputError(
            f"{part.__qualname__} is not defined in a file, so workers could not import it. "
            "Put it in a .py file, and name it as package.module:name."
        )
    return file
