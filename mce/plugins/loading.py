"""Loads users' classes and functions by an import path, or by a name that `register` gave."""

import contextlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from torch import nn

from mce.errors import InputError
from mce.plugins.failures import users_code
from mce.plugins.files import code_hash, note_version, unwrap_partial
from mce.plugins.fingerprints import fingerprint, import_path
from mce.plugins.modules import plug_in

T = TypeVar("T")
Function = Callable[..., object]
REGISTERED = re.compile(r"function:(\w+)_[0-9a-f]{12}")
_functions: dict[str, Function] = {}


def is_import_path(text: str) -> bool:
    """Tells whether a text has the form `package.module:name`, as a registered name does too."""
    return re.fullmatch(r"[\w.]+:\w+", text) is not None


def is_registered_name(text: str) -> bool:
    return REGISTERED.fullmatch(text) is not None


def register(function: Function) -> str:
    """Returns the name by which settings refer to a function or a class.

    One that can be imported gets its import path. A notebook's, a closure or a `functools.partial`
    gets a name that ends in a hash of its source and of what that uses.

    >>> import functools, torch
    >>> plain = register(functools.partial(torch.nn.Linear, bias=False))
    >>> load_function(plain)(3, 2)
    Linear(in_features=3, out_features=2, bias=False)
    >>> plain == register(functools.partial(torch.nn.Linear, bias=True))
    False
    """
    name = _name_of(function)
    if is_registered_name(name):
        _functions[name] = function
    return name


def registered() -> dict[str, Function]:
    """Returns the functions that another process cannot import, for it to `adopt`."""
    return dict(_functions)


def adopt(functions: Mapping[str, Function]) -> None:
    _functions.update(functions)


@contextlib.contextmanager
def bound(functions: Mapping[str, Function]) -> Iterator[None]:
    """Lets these stored names stand for these functions for a while, whatever their source."""
    before = {name: _functions[name] for name in functions if name in _functions}
    _functions.update(functions)
    try:
        yield
    finally:
        for name in functions:
            del _functions[name]
        _functions.update(before)


def differs(name: str, function: Function) -> bool:
    """Tells whether the function, as it is now, is not the one that was given this name."""
    try:
        return _name_of(function) != name
    except InputError:
        return True


def load_class(path: str, base: type[T]) -> type[T]:
    """Imports the subclass of `base` at `package.module:Name`."""
    found = _import(path)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path!r} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def load_named(package: str, name: str, base: type[T]) -> type[T]:
    """Finds the subclass of `base` that a package's module defines, or a user's `module:Name`."""
    if is_import_path(name):
        return load_class(name, base)
    module = importlib.import_module(f"{package}.{name}")
    classes = (cls for cls in vars(module).values() if isinstance(cls, type))
    return next(c for c in classes if issubclass(c, base) and c.__module__ == module.__name__)


def load_function(name: str) -> Function:
    if name in _functions:
        return _functions[name]
    match = REGISTERED.fullmatch(name)
    if match:
        raise InputError(
            f"{name} was a function in a notebook or a script, and mce stores no code. Define it "
            f"again in Python and pass it, as in mce.load(out, model={match[1]}), or as low_model= "
            "if it was the low-capacity model."
        )
    found = _import(name)
    if not callable(found):
        raise InputError(f"{name!r} must be a function or a class, not a {type(found).__name__}.")
    return found


def build_model(name: str, inputs: int, classes: int) -> nn.Module:
    """Calls the user's function of this name, which must return a module."""
    function = load_function(name)
    try:
        inspect.signature(function).bind(inputs, classes)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called with two arguments ({error}). Write it as "
            "def build(inputs, classes), and fix any others with functools.partial."
        ) from None
    with users_code(f"Building {name}"):
        return require_module(function(inputs, classes), name)


def require_module(found: object, builder: str) -> nn.Module:
    if not isinstance(found, nn.Module):
        what = "None" if found is None else f"a {type(found).__name__}"
        raise InputError(f"{builder} returned {what}. It must end by returning a torch.nn.Module.")
    return found


def functions_hash(*names: str) -> str:
    """Hashes these functions' files. A registered function's hash is in its name already."""
    return code_hash(*(load_function(name) for name in names if not is_registered_name(name)))


def _name_of(function: Function) -> str:
    if isinstance(function, nn.Module) or not callable(function):
        raise InputError(
            f"Give a function that builds the model, not a {type(function).__name__}, since each "
            "run needs a new one: def build(inputs, classes): return ..."
        )
    path = import_path(function)
    if path is not None:
        return path
    inner = unwrap_partial(function)
    title = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
    return f"function:{title}_{fingerprint(function)[:12]}"


def _import(path: str) -> object:
    """The working folder is searched last, so that a file there hides nothing installed."""
    module, _, name = path.partition(":")
    fix = "Write it as package.module:name, and install the module or run from its folder."
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    plug_in(module)
    try:
        with users_code(f"Importing {module}"):
            imported = importlib.import_module(module)
        found = getattr(imported, name)
    except InputError:
        raise
    except SyntaxError as error:  # none of the file has run, so it has no frame
        where = "".join(traceback.format_exception_only(error)).rstrip()
        raise InputError(f"Importing {module} failed.\n{where}") from error
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load {path!r}: {error}. {fix}") from error
    note_version(module)
    return found
