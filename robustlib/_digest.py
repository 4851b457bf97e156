"""A hash of data and code, by which compiled rules and a sweep's finished work are filed.

A pickle's bytes will not do: they hold file names and line numbers, and depend on which equal values are one object.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

# The code of these is known by its version, or by `fingerprint`. All other code is the reader's.
KNOWN = {*sys.stdlib_module_names, "numpy", "numba", "scipy", "pandas", "gymnasium", "pettingzoo", __package__}


def digest(*things: Any) -> str:
    """A hash of data and code, which is the same in every process: it holds no address, file name or line number."""
    seen: dict[int, tuple] = {}
    mentioned = set()
    members = {}  # of the reader's modules, of which only those that are mentioned count

    def describe(x: Any) -> Any:
        if type(x) in (NoneType, bool, int, float, str, bytes):
            mentioned.add(x)
            return x
        if (type(x) is np.ndarray or isinstance(x, np.generic)) and not x.dtype.hasobject:
            return x.dtype.descr, x.shape, hashlib.sha256(x.tobytes()).digest()
        if id(x) in seen:
            return seen[id(x)][:2]
        seen[id(x)] = "again", len(seen), x
        parts = list(map(describe, _parts(x)))
        if isinstance(x, ModuleType):
            if not _known(x.__name__):
                members.update({(name, x.__name__): each for name, each in _members(x)})
        elif not callable(x):
            del seen[id(x)]  # for data, a copy must hash as the original does
        return type(x).__name__, sorted(parts, key=repr) if isinstance(x, set | frozenset) else parts

    whole = [describe(things)]
    while named := {key: members.pop(key) for key in list(members) if key[0] in mentioned}:
        whole.append(describe(named))
    return hashlib.sha256(repr(whole).encode()).hexdigest()


def _known(module: str | None) -> bool:
    """Whether a module is one of KNOWN, or inside one."""
    return str(module).partition(".")[0] in KNOWN


def _members(x: Any) -> list[tuple]:
    """What a module or a class defines, by name, without Python's own bookkeeping."""
    return sorted(
        (name, each) for name, each in vars(x).items() if callable(each) or not name.startswith(("__", "_abc"))
    )


def _parts(x: Any) -> Any:
    """All that x's behaviour depends on."""
    if type(x) in (list, tuple, set, frozenset):
        return x
    if type(x) in (dict, MappingProxyType):
        return x.items()
    if isinstance(x, CodeType):
        return x.co_code, x.co_consts, x.co_names, x.co_varnames, x.co_argcount, x.co_exceptiontable
    if isinstance(x, FunctionType):
        own = (
            x.__code__,
            x.__defaults__,
            x.__kwdefaults__,
            vars(x),
            [cell.cell_contents for cell in x.__closure__ or ()],
        )
        if _known(x.__globals__.get("__name__")):
            return own, x.__module__
        return own, globals_read(x), *map(import_module, _arguments(x.__code__, "IMPORT_NAME"))
    if isinstance(x, type) and not _known(x.__module__):
        return x.__bases__, _members(x)
    if isinstance(x, type | ModuleType | np.ufunc):
        return getattr(x, "__module__", None), x.__name__
    if isinstance(x, MethodType | property | cached_property):
        return [getattr(x, name, None) for name in ("fget", "func", "__func__", "__self__")]
    if _known(type(x).__module__) and hasattr(x, "__wrapped__"):  # compiled, cached, or a static or class method
        return [x.__wrapped__]
    return [list(part) if isinstance(part, Iterator) else part for part in x.__reduce_ex__(4)]  # as pickle rebuilds it


def globals_read(function: FunctionType) -> dict[str, Any]:
    """The global variables that a function reads."""
    scope = function.__globals__
    return {name: scope[name] for name in _arguments(function.__code__, "LOAD_GLOBAL") if name in scope}


def _arguments(code: CodeType, operation: str) -> Iterator[str]:
    """The names that this operation is applied to, in inner functions too."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == operation:
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _arguments(instruction.argval, operation)
