"""Read the arrays or the columns that describe a problem into one list of outcomes."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..checks import first, fits, floats, whole


class Outcomes(NamedTuple):
    """What an `MDP` is built from. Its indices are in range, and the rest is still to be checked."""

    shape: tuple[int, int]  # (S, A)
    columns: Any  # row, probability, next state, reward and ends, each with one entry for each outcome
    worth: Any = 0  # of each state, should it be terminal


def check_size(outcomes: int, **times: int) -> None:
    """Refuse a table that would not fit in memory. One that fits can be counted in 32 bits."""
    fits("this problem", 150, outcomes=outcomes, **times)


def read_arrays(P: Any, R: Any) -> Outcomes:
    """From the P and R that `MDP` takes."""
    from scipy.sparse import coo_array, issparse

    P = coo_array(P) if issparse(P) else floats("P", P)
    R = coo_array(R) if issparse(R) else floats("R", R)
    S = max([1, *P.shape[-1:]])
    A = math.prod(P.shape) // S**2
    flat = (S * A, S)
    shapes = [(S, A, S), (S, A), (S,)]
    for name, each, dense in [("P", P, shapes[:1]), ("R", R, shapes)]:
        if not A or each.shape not in ([flat] if issparse(each) else dense):
            raise ValueError(
                f"{name} cannot have shape {each.shape}. For S states and A actions, P is (S, A, S), R is that, "
                "(S, A) or (S,), and either may be sparse (S·A, S)"
            )
    P = coo_array(P.reshape(flat))
    check_size(max(P.nnz, S * A))
    P = P.tocsr().tocoo()  # adds up duplicates
    row, after = P.coords
    if issparse(R):
        merged = R.tocsr()
        if merged.nnz < R.nnz:
            raise ValueError("R lists an entry twice, and the rewards would add up: use MDP.from_outcomes instead")
        reward = merged[row, after] if P.nnz else []
    else:
        reward = R[(*divmod(row, A), after)[: R.ndim]]
    return Outcomes((S, A), floats("P and R", [row, P.data, after, reward, 0 * row]), R if R.ndim == 1 else 0)


def read_columns(shape: Any, *columns: Any) -> Outcomes:
    """From the five columns that `MDP.from_outcomes` takes."""
    S, A = (whole("each entry of shape", n, 1) for n in np.ravel(shape))
    table = floats("the five columns", columns).reshape(5, -1)
    check_size(max(table.shape[1], S * A))
    for name, column, most in zip(["row", "after", "ends"], table[::2], [S * A - 1, S - 1, 2]):
        wrong = column != column.clip(0, most).round()
        if wrong.any():
            raise ValueError(f"{name}[{first(wrong)}] must be a whole number from 0 to {most}")
    return Outcomes((S, A), table)
