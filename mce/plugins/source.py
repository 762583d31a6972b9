"""A hash of a function that has no file of its own, and of everything that it uses.

It is the same after a cell is run again or the kernel restarts, so it holds no address, cell number
or line number. Comments and layout do not count.
"""

import ast
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import linecache
import logging
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

import numpy as np
import torch

from mce.errors import InputError
from mce.plugins.modules import is_local, note_version, place_of, plug_in, require_unedited

# Values whose `repr` says all there is to say.
PLAIN = (
    *(type(None), type(...), bool, int, float, complex, str, bytes, range, slice, PurePath),
    *(re.Pattern, np.dtype, np.generic, np.ufunc, torch.dtype, torch.device),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
)
# What Python keeps in a class for itself, some of it only after the first instance is copied.
BOOKKEEPING = re.compile(
    r"__(module|doc|dict|weakref|annotations|annotate_func|annotations_cache|firstlineno|slotnames"
    r"|static_attributes|orig_bases|parameters|type_params|dataclass_\w+|abstractmethods"
    r"|classdictcell)__"
    r"|_abc_impl|_[a-z0-9_]*[a-z]_"
)


def source_hash(function: object, name: str) -> str:
    """`name` is for the message, if the function uses something that cannot be hashed."""
    return hashlib.sha256(_Describer(name).describe(function, name).encode()).hexdigest()


def import_path(thing: object) -> str | None:
    """`package.module:name`, if another process would find the same function or class there."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", "")
    if module is None or module == "__main__":
        return None
    found = sys.modules.get(module)
    if getattr(found, "__file__", None) is None or getattr(found, name, None) is not thing:
        return None
    return f"{module}:{name}"


def unwrap_partial(function: object) -> object:
    while isinstance(function, functools.partial):
        function = function.func
    return function


class _Describer:
    """Writes a value out as text. `name` is always the variable in which it was found."""

    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.unfinished: list[int] = []

    def describe(self, value: object, name: str) -> str:
        if id(value) in self.unfinished:  # it refers to itself, as a recursive function does
            return f"again {getattr(value, '__qualname__', '')}"
        self.unfinished.append(id(value))
        text = self._data(value, name) or self._code(value, name) or self._instance(value, name)
        self.unfinished.pop()
        return text

    def _all(self, values: Mapping[str, object]) -> str:
        return ", ".join(f"{name}={self.describe(value, name)}" for name, value in values.items())

    def _data(self, value: object, name: str) -> str | None:
        if isinstance(value, enum.Enum):
            return f"{self.describe(type(value), name)}.{value.name}"
        if isinstance(value, PLAIN):
            return repr(value)
        if isinstance(value, logging.Logger):
            return "a logger"
        if isinstance(value, torch.Tensor):
            content = (
                value.detach().cpu().to_dense().flatten().contiguous().view(torch.uint8).numpy()
            )
            return f"tensor({value.dtype}, {value.shape}, {self.describe(content, name)})"
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest = hashlib.sha256(value.tobytes()).hexdigest()
            return f"array({value.dtype}, {value.shape}, {digest})"
        if isinstance(value, set | frozenset):
            items = sorted(self.describe(item, name) for item in value)
        elif isinstance(value, dict):
            items = [self.describe(item, name) for item in value.items()]
        elif isinstance(value, tuple | list):
            items = [self.describe(item, name) for item in value]
        else:
            return None
        return f"{self.describe(type(value), name)}({', '.join(items)})"

    def _code(self, value: object, name: str) -> str | None:
        if isinstance(value, types.ModuleType):
            return _module(value.__name__)
        if isinstance(value, types.CodeType):
            constants = self.describe(value.co_consts, name)
            return (
                f"code({value.co_code.hex()}, {value.co_names}, {value.co_varnames}, {constants})"
            )
        path = import_path(value)
        if path is not None:
            return f"{path} of {_module(path.partition(':')[0])}"
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.BuiltinFunctionType):
            owner = value.__self__  # the list, for a list's `append`
            owner = None if isinstance(owner, types.ModuleType) else owner
            return f"{value.__module__}.{value.__qualname__} of {self.describe(owner, name)}"
        parts = _wrapped_by(value)
        return None if parts is None else f"{type(value).__name__}{self.describe(parts, name)}"

    def _function(self, function: types.FunctionType) -> str:
        code, scope = function.__code__, function.__globals__
        module = scope.get("__name__") or "__main__"
        wrapped = getattr(function, "__wrapped__", None)
        if not is_local(module) and (wrapped or not code.co_freevars):
            # A library's method, or its decorator around a user's function.
            return f"{module}.{code.co_qualname}({self.describe(wrapped, function.__name__)})"
        used = {name: scope[name] for name in sorted(_global_names(code)) if name in scope}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != types.CellType():
                used[name] = cell.cell_contents
        for name, value in list(used.items()):
            if isinstance(value, types.ModuleType) and is_local(value.__name__):
                used |= _constants_read(code, name, value)
        used |= {name: value for name, value in vars(function).items() if name[:2] != "__"}
        arguments = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        source = _source(code) or self.describe(code, function.__name__)
        return f"{source} with {self._all(defaults)} using {self._all(used)}"

    def _class(self, cls: type) -> str:
        """By its members, since a notebook keeps no note of the cell that defined a class."""
        if not is_local(cls.__module__):
            return f"{cls.__module__}.{cls.__qualname__}"
        members = {
            name: value
            for name, value in vars(cls).items()
            if not BOOKKEEPING.fullmatch(name) and not _is_generated(value)
        }
        if issubclass(cls, enum.Enum):
            members |= {name: member.value for name, member in cls.__members__.items()}
        if dataclasses.is_dataclass(cls):
            for field in dataclasses.fields(cls):
                defaults = (field.default, field.default_factory)
                members[field.name] = [each for each in defaults if each is not dataclasses.MISSING]
        bases = self.describe(cls.__bases__, cls.__name__)
        return f"class {cls.__name__}{bases}: {self._all(members)}"

    def _instance(self, value: object, name: str) -> str:
        """Of a class that only holds values, such as a user's own or `argparse.Namespace`."""
        kind = type(value)
        fields = None
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            fields |= getattr(value, "__dict__", {})
        elif kind.__name__ in ("Namespace", "SimpleNamespace") or _is_wholly_users(kind):
            fields = getattr(value, "__dict__", None)
        if fields is not None:
            return f"{self.describe(kind, name)}({self._all(fields)})"
        fix = (
            "Create it inside the function, or put what the function needs of it in a variable "
            "that holds a number, text, a list or an array."
        )
        if isinstance(value, torch.nn.Module):
            fix = "Build it inside the function, so that each run starts with a new one."
        raise InputError(
            f"{self.subject} uses {name}, a {kind.__name__}, and mce cannot tell when that "
            f"changes, so it might reuse stale runs. {fix}"
        )


def _module(name: str) -> str:
    """A library counts by its name, and a user's module or package by its files too."""
    place = place_of(name) if name in sys.modules else None
    if name == "__main__" or place is None or not is_local(name):
        return name
    plug_in(name)
    note_version(name)
    require_unedited(name)
    files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return f"{name} {hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()}"


def _constants_read(code: types.CodeType, name: str, module: types.ModuleType) -> dict[str, object]:
    """A notebook may have set them, as in `config.WIDTH = 8`, so the file does not tell."""
    read = sorted({attribute for part in _nested(code) for attribute in part.co_names})
    values = {f"{name}.{attribute}": vars(module).get(attribute) for attribute in read}
    return {key: value for key, value in values.items() if isinstance(value, PLAIN)}


def _wrapped_by(value: object) -> tuple[object, ...] | None:
    """What a partial, a method, a property or a cached function consists of."""
    if isinstance(value, functools.partial | functools.partialmethod):
        return value.func, value.args, dict(sorted(value.keywords.items()))
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if inspect.isroutine(value) and hasattr(value, "__wrapped__"):
        return (value.__wrapped__,)
    return None


def _is_wholly_users(cls: type) -> bool:
    return all(is_local(base.__module__) for base in cls.__mro__ if base is not object)


def _is_generated(member: object) -> bool:
    """Whether a dataclass or a named tuple made this member from its fields."""
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    if not isinstance(member, types.FunctionType):
        return inspect.isdatadescriptor(member) and not isinstance(member, property)
    function = inspect.unwrap(member)
    module = function.__globals__.get("__name__", "")
    generated = function.__code__.co_qualname.startswith("__create_fn__")
    return generated or module.startswith("namedtuple_") or module in ("collections", "dataclasses")


def _global_names(code: types.CodeType) -> set[str]:
    return {
        instruction.argval
        for part in _nested(code)
        for instruction in dis.get_instructions(part)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _source(code: types.CodeType) -> str | None:
    """None if Python has not kept it, as at its own prompt, or if one line has two lambdas."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            first = [*getattr(node, "decorator_list", []), node][0]
            name = getattr(node, "name", "<lambda>")
            if name == code.co_name and first.lineno == code.co_firstlineno:
                found.append(node)
    return ast.unparse(found[0]) if len(found) == 1 else None
