"""Checks on what users pass in. Compiled loops trust their input, so everything passes through here first."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

MEMORY_LIMIT = 8 * 2**30  # bytes that one job may ask for; raise it on a machine that has more
ROUNDING = 1e-5  # how far from 1 a sum of probabilities may be: enough for float32


def first(wrong: Any) -> Any:
    """The index of a mask's first True, for the message in `if wrong.any(): raise ...`. A tuple for several axes."""
    index = np.argwhere(wrong)[0].tolist()
    return index[0] if len(index) == 1 else tuple(index)


def whole(name: str, value: Any, least: int = 0, most: int = 2**62) -> int:
    """`value` as an int. A float that is whole, such as 5e4, will do."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= float(value) or float(value) % 1:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    if most < value:  # type: ignore[operator]
        raise ValueError(f"{name} must be at most {most:,}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def fraction(name: str, value: Any) -> float:
    """`value` as a float from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def floats(name: str, value: Any) -> np.ndarray:
    """`value` as an array of real numbers."""
    try:
        return np.asarray(value).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers, in rows of equal length") from error


def fractions(name: str, value: Any, n_states: int | None = None) -> Any:
    """A probability as a float, or one for each state as a new vector."""
    array = floats(name, value)
    if not array.ndim:
        return fraction(name, array.item())
    if array.shape != (n_states or array.size or 1,):
        raise ValueError(f"{name} must be a number or {n_states or 'S'} numbers, one per state; got {array.shape}")
    for s in (array.argmin(), array.argmax()):
        fraction(f"{name}[{s}]", array.item(s))
    return array.copy()


def distributions(array: np.ndarray, where: Callable[..., str]) -> np.ndarray:
    """Probabilities along the last axis, rescaled to sum to exactly 1. `where(*index)` names a faulty row."""
    total = array.sum(axis=-1, keepdims=True)
    wrong = ~(array >= 0) | (abs(total - 1) > ROUNDING)
    if wrong.any():
        *index, _ = np.argwhere(wrong)[0].tolist()
        row = array[*index]
        raise ValueError(
            f"{where(*index)}: the probabilities sum to {row.sum():g}, and the least is {row.min():g}. "
            "They must sum to 1, with none below 0"
        )
    return array / total


def fits(what: str, bytes_each: float = 8, **sizes: int) -> None:
    """Refuse a job whose arrays would pass MEMORY_LIMIT, before any of them is made."""
    needed = bytes_each * math.prod(map(int, sizes.values()))
    if needed > MEMORY_LIMIT:
        factors = " × ".join(f"{size:,} {name.replace('_', ' ')}" for name, size in sizes.items())
        raise MemoryError(
            f"{what} needs about {needed / 2**30:,.1f} GiB ({factors}), and the limit is {MEMORY_LIMIT / 2**30:g} GiB. "
            "Make the job smaller, or raise robustlib.checks.MEMORY_LIMIT."
        )
