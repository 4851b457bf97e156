"""The axes of a sweep's grid: what each may be given, and how its values are checked and shown."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from numbers import Real
from typing import Any

from ..checks import fraction, whole
from ..method.threats import attack
from ..training.algorithms import Robust
from ..training.rules import as_algorithm
from ..training.schedules import Schedule


@dataclass(frozen=True, eq=False)
class PerThreat:
    """An algorithm that `sweep` makes anew for each threat: `PerThreat(lambda threat: rl.QKappa(threat.p / 2))`."""

    make: Callable


def axis(name: str, given: Any) -> Collection:
    """Each (name, label, value) of one value, a list or a dict. Outside a dict, only problems have labels: 0, 1, …"""
    if isinstance(given, str | Schedule) or not isinstance(given, Iterable):
        given = [given]
    pairs: Iterable = enumerate(given) if name == "problem" else zip(repeat(None), given)
    if isinstance(given, Mapping):
        pairs = given.items()
    entries = dict.fromkeys((name, label, _checked(name, value)) for label, value in pairs)
    if not entries:
        raise ValueError(f"the sweep has no value for {name}")
    return entries


def _checked(name: str, value: Any) -> Any:
    """A value of an axis, checked now and not an hour into the work."""
    match name, value:
        case ("horizon" | "max_steps", None) | ("alpha" | "epsilon", Schedule()):
            return value
        case "horizon" | "max_steps", _:
            return whole(name, value, 1)
        case "alpha" | "epsilon" | "test_epsilon", _:
            return fraction(name, value)
        case "attacked", _ if value not in (False, True):
            raise ValueError(f"attacked must be True or False, not {value!r}")
        case "threat", Real():
            return attack(value)
        case "algorithm", _:
            return cache(_maker(value))
    return value


def _maker(given: Any) -> Callable:
    """From a threat to the algorithm that is tested under it."""
    if isinstance(given, PerThreat):
        return lambda threat: as_algorithm(given.make(threat))
    if isinstance(given, type) and issubclass(given, Robust):
        return partial(_matched, given)
    algorithm = as_algorithm(given)
    return lambda _: algorithm


def _matched(kind: type, threat: Any) -> Any:
    p = _rate(threat)
    if math.isnan(p):
        raise ValueError(f"{threat} has no single p to use as κ: give PerThreat(rl.{kind.__name__}) instead")
    return kind(p)


def described(algorithm: Any, threat: Any, **settings: Any) -> dict:
    """The columns that say what was run, where no dict has labelled it."""
    rule = getattr(algorithm, "algorithm", algorithm)
    kappa = _rate(algorithm.control, getattr(rule, "parameters", {}).get("kappa", 0))
    row = dict(problem=None, algorithm=algorithm.name, kappa=kappa, threat=str(threat or "no attack"), p=_rate(threat))
    for name, value in settings.items():
        row[name] = str(value) if isinstance(value, Schedule) else value
        if value is None:  # which groupby would drop
            row[name] = "none"
    return row


def _rate(control: Any, without: Any = 0) -> float:
    """The probability of attack, if the control model has just one."""
    p = getattr(control, "p", None) if control else without
    return float(p) if isinstance(p, Real) else math.nan
