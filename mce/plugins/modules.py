"""Tells which modules are a user's own, as against installed libraries and mce itself."""

import functools
import sys
import sysconfig
from pathlib import Path

# The top-level packages from which this process has taken a task, a method or a function.
_plugged_in: set[str] = set()


def plug_in(module: str) -> None:
    package = module.partition(".")[0]
    if package not in ("mce", "torch", "__main__"):
        _plugged_in.add(package)


def is_plugged_in(module: str) -> bool:
    return module.partition(".")[0] in _plugged_in


def is_local(module: str) -> bool:
    """Tells whether a module is a notebook, a script, or a file that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    found = vars(sys.modules[module])
    place = next(iter(found.get("__path__", ())), found.get("__file__"))
    return place is not None and module.partition(".")[0] != "mce" and is_local_path(place)


@functools.cache
def is_local_path(path: str) -> bool:
    """Tells whether a file or folder lies outside Python's library and installed packages."""
    place = Path(path).resolve()
    if place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return False
    return "site-packages" not in place.parts and "dist-packages" not in place.parts
