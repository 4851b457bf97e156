"""Turn a reader's function, with the plain functions that it calls, into a C function that the loop can call."""

import copy
import inspect
import math
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np

from .._digest import digest, globals_read

_compiled: dict[str, Any] = {}  # by a digest of all that the code reads; None where Numba refused


def translate(function: Any, shape: tuple[int, ...], parameters: dict[str, Any]) -> tuple[int, np.ndarray]:
    """The address of `Rule.apply` in machine code, and the array `p` of those parameters that are numbers.

    All else is compiled in. If Numba refuses, this raises an error.
    """
    scope = {"function": function}
    arguments = ""
    p = np.zeros(len(parameters) + 1)  # never empty
    for i, (name, x) in enumerate(sorted(parameters.items())):
        if isinstance(x, np.generic):
            x = x.item()
        if type(x) in (bool, int, float):
            arguments += f", {name}={type(x).__name__}(p[{i}])"
            p[i] = x
        else:
            arguments += f", {name}=_{name}"
            scope[f"_{name}"] = x
    key = digest(arguments, scope, shape)
    if key not in _compiled:
        rule = eval(f"lambda q, p: function(q{arguments})", scope)  # Numba cannot call function(q, **parameters)
        _compiled.setdefault(key, _compile(rule, shape))  # another thread may have been quicker, and be using its own
    return _compiled[key].address, p


def _compile(rule: Any, shape: tuple[int, ...]) -> Any:
    """A C function that writes the scores and gives V, or NaN for any fault. None if Numba refuses."""
    A = math.prod(shape)
    pointer = numba.types.CPointer(numba.float64)

    def callback(q: Any, score: Any, p: Any) -> float:
        for a in range(A):  # the function gets this copy, which it may change
            score[a] = q[a]
        try:
            result = rule(numba.carray(score, shape), p)
            if not gives_scores:
                for a in range(A):
                    score[a] = q[a]
                return float(result)
        except Exception:
            return math.nan
        v = -math.inf if result.shape == shape else math.nan
        for a, value in enumerate(result.ravel()[:A]):
            score[a] = value + 0 * q[a]  # NaN where unavailable
            if not math.isnan(q[a]):
                v = np.maximum(v, value)
        return v

    with suppress(Exception):
        rule = _jit(rule, {})
        rule.compile((numba.typeof(np.zeros(shape)), pointer))
        gives_scores = isinstance(rule.nopython_signatures[0].return_type, numba.types.Array)
        return numba.cfunc(numba.float64(pointer, pointer, pointer))(callback)


def _jit(x: Any, done: dict[Any, Any]) -> Any:
    """A compiled copy of a plain function, which calls compiled copies of the plain functions that it reads."""
    x = getattr(x, "py_func", x)
    if isinstance(x, np.ndarray | tuple):
        return copy.deepcopy(x)  # Numba would go on reading a view, or a large array, at its address
    if not isinstance(x, FunctionType) or str(x.__module__).partition(".")[0] in ("numpy", "numba"):
        return x
    if x not in done:
        code = x.__code__  # Numba has no keyword-only arguments
        code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
        parameters = inspect.signature(x, follow_wrapped=False).parameters
        defaults = tuple(parameters[name].default for name in code.co_varnames[: code.co_argcount])
        cells = tuple(CellType() for _ in code.co_freevars)
        twin = FunctionType(code, {}, argdefs=defaults, closure=cells)
        done[x] = numba.njit(twin, boundscheck=True, forceinline=True)
        for name, each in globals_read(x).items():
            twin.__globals__[name] = _jit(each, done)
        for cell, original in zip(cells, x.__closure__ or ()):
            cell.cell_contents = _jit(original.cell_contents, done)
    return done[x]
