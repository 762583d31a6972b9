"""Hashes any object by its value, such as a notebook's function with everything that it uses.

A fingerprint is the same after a cell is run again or the process restarts, so it holds no address
or line number. Code that can be imported counts by its name and by the local files that it imports.
"""

import ast
import copyreg
import dis
import enum
import functools
import hashlib
import inspect
import linecache
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from mce.errors import InputError
from mce.plugins.files import module_hash
from mce.plugins.modules import is_local

PLAIN = (type(None), bool, int, float, str)
# What Python keeps in a class for itself, some of it only after the first instance is copied.
BOOKKEEPING = re.compile(
    r"__(module|doc|dict|weakref|annotations|annotate_func|annotations_cache|firstlineno|slotnames"
    r"|static_attributes|orig_bases|parameters|type_params|dataclass_\w+|abstractmethods"
    r"|classdictcell)__|_abc_impl"
)


def fingerprint(value: object) -> str:
    """Returns 16 hex digits that change with an object's class, its options or its code.

    >>> from optuna.samplers import TPESampler
    >>> fingerprint(TPESampler(seed=1)) == fingerprint(TPESampler(seed=1))
    True
    >>> fingerprint(TPESampler(seed=1)) == fingerprint(TPESampler(seed=2))
    False
    """
    return _digest(value, ())[:16]


def import_path(thing: object) -> str | None:
    """Returns `package.module:name`, if another process would find the same object there."""
    module, name = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str)) or module == "__main__":
        return None
    if not all(map(str.isidentifier, module.split("."))):  # as for a script that runpy runs
        return None
    found = sys.modules.get(module)
    if getattr(found, "__file__", None) is None or getattr(found, name, None) is not thing:
        return None
    return f"{module}:{name}"


def _digest(value: object, holders: tuple[int, ...]) -> str:
    """`holders` are the ids of the objects through which this one was reached."""
    if type(value) in PLAIN:
        content = repr(value).encode()
    elif type(value) is bytes:
        content = b"bytes" + value
    elif id(value) in holders:  # it refers to itself, as a recursive function does
        content = b"holder %d" % holders[::-1].index(id(value))
    else:
        digests = [_digest(part, (*holders, id(value))) for part in _parts(value)]
        if isinstance(value, set | frozenset):
            digests.sort()
        content = " ".join([type(value).__name__, *digests]).encode()
    return hashlib.sha256(content).hexdigest()


def _parts(value: Any) -> list[object]:
    """Takes an object apart, as pickle would unless that loses code or keeps an address."""
    if type(value) in (tuple, list) or isinstance(value, set | frozenset):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if path := import_path(value):
        return [path, module_hash(value.__module__)]
    match value:
        case types.ModuleType():
            return [value.__name__, module_hash(value.__name__)]
        case types.FunctionType():
            return _function_parts(value)
        case types.CodeType():
            return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
        case type() if not is_local(value.__module__):
            return [value.__module__, value.__qualname__]
        case type():
            members = {k: v for k, v in vars(value).items() if not BOOKKEEPING.fullmatch(k)}
            return [value.__name__, value.__bases__, members]
        case enum.Enum():
            return [type(value), value.name, value.value]
        case torch.Tensor():
            flat = value.detach().cpu().to_dense().flatten().contiguous()
            return [value.dtype, value.shape, flat.view(torch.uint8).numpy().tobytes()]
        case property():
            return [value.fget, value.fset]
        case functools.cached_property():
            return [value.func]
    if inspect.isroutine(value) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"mce cannot tell when a {type(value).__name__} changes, so it might reuse stale runs. "
            "Create it inside the function that uses it."
        ) from error
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _function_parts(function: types.FunctionType) -> list[object]:
    """Only the variables that it reads count, so the rest of its script may change."""
    code, scope = function.__code__, function.__globals__
    module, wrapped = scope.get("__name__") or "__main__", getattr(function, "__wrapped__", None)
    if not is_local(module) and (wrapped or not code.co_freevars):
        return [module, code.co_qualname, wrapped]  # a library's method or decorator
    steps = [step for part in _nested(code) for step in dis.get_instructions(part)]
    read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    used = {name: scope[name] for name in read if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():
            used[name] = cell.cell_contents
    attributes = sorted({name for part in _nested(code) for name in part.co_names})
    for name, value in list(used.items()):
        if isinstance(value, torch.nn.Module):
            raise InputError(
                f"{function.__name__} uses {name}, a {type(value).__name__}, which runs would "
                "share. Build it inside the function, so that each run starts with a new one."
            )
        if isinstance(value, types.ModuleType) and is_local(value.__name__):
            # A notebook may have set these, as in `config.WIDTH = 8`, so the file does not tell.
            constants = {key: vars(value).get(key) for key in attributes}
            used |= {
                f"{name}.{k}": v for k, v in constants.items() if v is not None and type(v) in PLAIN
            }
    for step in steps:
        if step.opname == "IMPORT_NAME":
            used[f"import {step.argval}"] = module_hash(step.argval, attributes)
    own = {name: value for name, value in vars(function).items() if not name.startswith("__")}
    return [_source(code) or code, function.__defaults__, function.__kwdefaults__, own, used]


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _source(code: types.CodeType) -> str | None:
    """Returns a function's text without comments, unless Python lacks it or a line has two.

    Its bytecode would differ between a notebook and a script, and between versions of Python.
    """
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
    ]
    return ast.unparse(found[0]) if len(found) == 1 else None
