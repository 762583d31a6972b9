"""Which modules are a user's own, as against installed libraries and mce itself."""

import sys
import sysconfig
from pathlib import Path

from mce.errors import InputError

# The top-level packages from which this process has taken a task, a method or a function.
_plugged_in: set[str] = set()
# By module: its spec, which a reload replaces, and its file's content when we first saw that spec.
_versions: dict[str, tuple[object, bytes]] = {}


def plug_in(module: str) -> None:
    package = module.partition(".")[0]
    if package not in ("mce", "torch", "__main__"):
        _plugged_in.add(package)


def is_plugged_in(module: str) -> bool:
    return module.partition(".")[0] in _plugged_in


def is_local(module: str) -> bool:
    """Whether a module is a notebook, a script, or a file that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    place = place_of(module)
    if place is None or module.partition(".")[0] == "mce":
        return False
    if place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return False
    return "site-packages" not in place.parts and "dist-packages" not in place.parts


def place_of(module: str) -> Path | None:
    """An imported module's file, or a package's folder."""
    found = vars(sys.modules[module])
    for place in [*found.get("__path__", ()), found.get("__file__")]:
        if place is not None:
            return Path(place).resolve()
    return None


def uninstalled_code() -> list[str]:
    """The files and package folders that have been plugged in, and that other nodes may lack."""
    return [
        str(place_of(name)) for name in sorted(_plugged_in & sys.modules.keys()) if is_local(name)
    ]


def note_version(module: str) -> None:
    spec = sys.modules[module].__spec__
    if module not in _versions or _versions[module][0] is not spec:
        _versions[module] = spec, _content(module)


def require_unedited(*names: str) -> None:
    """Refuse these modules, or `module:name`s, if a file has changed since Python imported it.

    Run keys hash the file, so the old code's results would be stored as the new code's.
    """
    if "IPython.extensions.autoreload" in sys.modules:
        return
    for name in names:
        module = name.partition(":")[0]
        if module not in _versions or module not in sys.modules:
            continue
        spec, content = _versions[module]
        if sys.modules[module].__spec__ is spec and _content(module) not in (content, b""):
            raise InputError(
                f"The module {module} has been edited since Python imported it. "
                f"Run `import importlib, {module}; importlib.reload({module})`, or restart."
            )


def _content(module: str) -> bytes:
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    return file.read_bytes() if is_local(module) and file.is_file() else b""
