"""Hashes the files of a user's task, method or function, and the local files that those import."""

import ast
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mce.errors import InputError
from mce.plugins.modules import is_local_path, is_plugged_in, plug_in

NOT_HASHED = ("mce", "torch", "abc", "builtins")
# By module: its spec, which a reload replaces, and its file's content when we first saw that spec.
_versions: dict[str, tuple[object, bytes]] = {}


def code_hash(*things: object) -> str:
    """Hashes the files that define these and their bases. It is empty for mce's own code."""
    files = {}
    for thing in map(unwrap_partial, things):
        if not (inspect.isclass(thing) or inspect.isroutine(thing)):
            thing = type(thing)
        for part in getattr(thing, "__mro__", [thing]):
            if part.__module__.partition(".")[0] not in NOT_HASHED:
                files[part.__module__] = _file_of(part)
    return _hash(_with_imports(files))


def module_hash(name: str, members: Iterable[str] = ()) -> str:
    """Hashes a local module, and any `members` that are its submodules. A library has no hash."""
    files = dict(_local_files([name, *(f"{name}.{member}" for member in members)]))
    if not files:
        return ""
    # A package's submodules are its attributes, wherever they were imported.
    for module, file in list(files.items()):
        if module == name and file.name == "__init__.py":
            inside = (path.relative_to(file.parent) for path in file.parent.rglob("*.py"))
            files |= _local_files(".".join([name, *p.with_suffix("").parts]) for p in inside)
    plug_in(name)
    require_unedited(*files)
    return _hash(_with_imports(files))


def metrics_hash(protocol: object) -> str:
    """Hashes a task that has a `metrics` method of a user's. It is empty for any other."""
    for cls in type(protocol).__mro__:
        if "metrics" in vars(cls) and cls.__module__.partition(".")[0] not in NOT_HASHED:
            return code_hash(type(protocol))
    return ""


def note_version(module: str) -> None:
    """Remembers the files of a module that was just imported, so that a later edit is seen."""
    if _versions.get(module, (None,))[0] is not sys.modules[module].__spec__:
        _with_imports(dict(_local_files([module])))


def require_unedited(*names: str) -> None:
    """Refuses these modules, or `module:name`s, if Python runs an older version of their files."""
    if "IPython.extensions.autoreload" in sys.modules:
        return
    files = dict(_local_files(name.partition(":")[0] for name in names))
    for module, file in _with_imports(files).items():
        if file.read_bytes() != _content(module, file):
            raise InputError(
                f"The module {module} has been edited since Python imported it. "
                f"Run `import importlib, {module}; importlib.reload({module})`, or restart."
            )


def unwrap_partial(function: object) -> object:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _hash(files: Mapping[str, Path]) -> str:
    contents = sorted({_content(module, file) for module, file in files.items()})
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16] if contents else ""


def _content(module: str, file: Path) -> bytes:
    """Returns a file as it was imported, since a later edit does not change what runs here."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    if spec is None or _versions.get(module, (None,))[0] is not spec:
        _versions[module] = spec, file.read_bytes()
    return _versions[module][1]


def _with_imports(files: Mapping[str, Path]) -> dict[str, Path]:
    """Adds to these modules' files those of the local modules that they import, at any depth."""
    found, waiting = dict(files), list(files)
    while waiting:
        module = waiting.pop()
        file = found[module]
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        for name, path in _local_files(_imports(_content(module, file), package)):
            if name not in found:
                found[name] = path
                waiting.append(name)
    return found


@functools.cache
def _imports(source: bytes, package: str) -> set[str]:
    """Lists all that a file's import statements name, also those inside its functions."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it is compiled, or else importing it will say what is wrong
        return set()
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                names |= {alias.name for alias in aliases}
            case ast.ImportFrom(module=module, names=aliases, level=level):
                start = package.rsplit(".", level - 1)[0] if level else None
                names |= {".".join(filter(None, [start, module, a.name])) for a in aliases}
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names.add(package + name if name.startswith(".") else name)
    return names


def _local_files(names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Finds the local modules along these dotted names, without importing any."""
    for name in names:
        parts = name.split(".")
        for top in _local_places(parts[0]):
            for end in range(1, len(parts) + 1):
                place = top.parent.joinpath(*parts[:end])
                for file in (place.with_suffix(".py"), place / "__init__.py"):
                    if file.is_file():
                        yield ".".join(parts[:end]), file


def _local_places(top: str) -> list[Path]:
    """Lists a top-level module's file or a package's folders, unless it is installed."""
    try:
        spec = None if top in (*NOT_HASHED, "__main__") else importlib.util.find_spec(top)
    except ValueError:  # it was made in memory
        return []
    if spec is None:
        return []
    file = [spec.origin] if spec.has_location else []
    places = spec.submodule_search_locations or file
    return [Path(place) for place in places if place and is_local_path(place)]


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


def uninstalled_code() -> list[str]:
    """Lists the local files and package folders in use, which other nodes may lack."""
    used = [name for name in sys.modules.copy() if is_plugged_in(name)]
    tops = {name.partition(".")[0] for name in _with_imports(dict(_local_files(used)))}
    return [str(place.resolve()) for top in sorted(tops) for place in _local_places(top)]
