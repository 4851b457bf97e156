"""A reader's own V, run inside the compiled learning loop (chapters 05 and 06, and docs/rules.md)."""

import ctypes
import inspect
import math
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from .._jit import address_of, c_function
from .._threads import budgets
from ..problems.labels import Labels
from .algorithms import Algorithm
from .translation import translate
from .trial import Job, Trial

T = TypeVar("T")
_unfaithful: set[int] = set()  # the addresses of compiled rules that differ from their Python
_errors: dict[int, BaseException] = {}  # the first that a rule in Python has raised, by its address


class Miscompiled(Exception):
    """A compiled rule has given another answer than its Python function, and will run as Python from now on."""


def faithfully(work: Callable[[], T]) -> T:
    """Do the work, and do it again if its rule turns out to have been compiled wrongly."""
    with suppress(Miscompiled):
        return work()
    return work()


def as_algorithm(given: Any) -> Algorithm:
    if isinstance(given, Algorithm):
        return given
    if isinstance(given, type) or not callable(given):
        raise TypeError(f"expected an algorithm such as rl.QLearning() or rl.QKappa(0.1), not {given!r}")
    return Rule(given)


class Rule(Algorithm):
    """Learn by equation 1 with V(s) = function(q, **parameters), acting ε-greedily on Q.

    `q` is a copy of one state's Q-values, with an axis per agent and NaN for an unavailable action. The function may
    instead return a score for each action, shaped like `q`: the team then intends the best score, and V is that score.
    Parameters that are numbers can change without a new compilation.
    """

    def __init__(self, function: Callable[..., Any], /, **parameters: Any) -> None:
        if isinstance(function, partial) and not function.args:
            parameters = function.keywords | parameters
            function = function.func
        self.function: Any = getattr(function, "py_func", function)
        self.parameters = parameters
        self.name = getattr(function, "__name__", "rule").strip("<>")
        if not callable(function) or not all(name.isidentifier() for name in parameters):
            raise TypeError(f"a rule is a function of one state's Q-values, with named parameters, not {function!r}")
        if isinstance(self.function, FunctionType):
            try:
                inspect.signature(self.function).bind("q", **parameters)
            except TypeError as error:
                raise TypeError(f"{self.name}: {error}. Pass parameters as rl.Rule(function, name=value)") from None

    def apply(self, q: np.ndarray) -> tuple[np.ndarray, float]:
        """The scores and V, by the Python function."""
        result = self.function(q.copy(), **self.parameters)
        v = np.asarray(result)
        if v.dtype.kind not in "biuf" or v.shape not in [(), q.shape]:
            got = f"an array of shape {v.shape}" if v.ndim else repr(result)
            raise TypeError(f"{self.name} returned {got}, but a rule returns one number, or scores of shape {q.shape}")
        score = q
        if v.ndim:
            score = v + 0 * q  # NaN where unavailable
            v = v[~np.isnan(q)].max()
        if not math.isfinite(v):
            hint = ". NaN marks an unavailable action, which np.nanmax and np.nanmin skip" if np.isnan(q).any() else ""
            raise FloatingPointError(f"{self} gave {v}{hint}")
        return score, float(v)

    def job(self, labels: Labels, *more: Any, **settings: Any) -> Job:
        job = super().job(labels, *more, **settings)._replace(credits_executed=True)
        shape = labels.actions.shape
        random = np.random.default_rng(0)
        probes = [random.normal(0, scale, shape) for scale in (0, 1, 1, 10, 100, 1000)]
        with suppress(Exception):  # Numba has many ways to refuse; a real fault will show again in Python
            address, parameters = translate(self.function, shape, self.parameters)
            return self._checked(job._replace(rule=address, parameters=parameters), probes)
        with suppress(Exception):
            self.apply(probes[0])  # if this fails, the reader has more to worry about
            print(f"Numba cannot compile {self.name} faithfully, so it runs as plain Python, slowly.", file=sys.stderr)
        return self._interpreted(job, labels)

    def _checked(self, job: Job, rows: Any) -> Job:
        """The job, if its compiled rule agrees with the function on these Q-values: Numba makes 0 of 10**-1."""
        for q in rows:
            score = q.copy()
            v = c_function(3)(job.rule)(q.ctypes.data, score.ctypes.data, job.parameters.ctypes.data)
            agree = not math.isfinite(v)  # if the function fails
            with suppress(Exception), np.errstate(all="ignore"):
                expected = np.append(*self.apply(q))
                agree = np.allclose(np.append(score, v), expected, 1e-7, 1e-12 * np.nanmax(abs(q)), equal_nan=True)
            if not agree or job.rule in _unfaithful:
                _unfaithful.add(job.rule)
                raise Miscompiled
        return job

    def _interpreted(self, job: Job, labels: Labels) -> Job:
        """The job, with a rule that calls back into Python."""
        row = (ctypes.c_double * labels.actions.size).from_address

        @c_function(3)
        def callback(q: int, score: int, _: int) -> float:
            try:
                next(budgets())  # raises once the run has been cancelled
                scores, v = self.apply(np.asarray(row(q)).reshape(labels.actions.shape))
                np.asarray(row(score))[:] = scores.ravel()
                return v
            except BaseException as error:  # it cannot pass through compiled code
                _errors.setdefault(address, error)
                return math.nan

        address = address_of(callback)
        none = np.zeros(0)
        weakref.finalize(none, _errors.pop, address, callback)  # it also keeps the callback alive as long as the job
        return job._replace(rule=address, parameters=none)

    def audit(self, job: Job, labels: Labels, trials: Trial) -> None:
        rows = trials.q.reshape(-1, *labels.actions.shape)
        state = trials.broken.item() - 1
        if job.parameters.size:  # a rule in Python is given none
            stride = 1 + len(rows) // 100
            self._checked(job, rows[state::-stride])  # about 100 states, back from the broken one or the last
        if state >= 0:
            try:
                if job.rule in _errors:
                    raise _errors.pop(job.rule)
                with np.errstate(all="ignore", divide="raise"):  # compiled code keeps no traceback, so go again
                    self.apply(rows[state])
            except Exception as fault:
                fault.add_note(f"{self} failed in state {state % labels.states.size}, where q = {rows[state].tolist()}")
                raise
        super().audit(job, labels, trials)

    def __repr__(self) -> str:
        return f"Rule({', '.join([self.name, *(f'{name}={x}' for name, x in self.parameters.items())])})"
