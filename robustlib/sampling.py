"""Random draws inside compiled loops: of start states, outcomes, and what a controller does.

There is no generator to carry about. Each step has a 64-bit key, and `uniform(key, n)` is that step's n-th number.
"""

from typing import Any

import numpy as np

from ._jit import broadcast, inline
from .binding import Model
from .method.controllers import Situation, leaning, odds, untouched
from .problems.mdp import Table

STRIDE = np.uint64(0x9E3779B97F4A7C15)  # from one step's key to the next


def first_key(seed: int, trial: int) -> np.uint64:
    """The key with which a trial begins."""
    return np.random.SeedSequence(seed, spawn_key=(trial,)).generate_state(1, np.uint64)[0]


@inline
def uniform(key: np.uint64, n: int | np.integer) -> Any:
    """A number in [0, 1), by SplitMix64 (Steele, Lea and Flood, Fast splittable pseudorandom number generators)."""
    z = key + np.uint64(n) * np.uint64(0xD1342543DE82EF95)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(z >> np.uint64(11)) * 2.0**-53


@inline
def bisect(cumulative: np.ndarray, first: Any, n: Any, u: float) -> Any:
    """The first of n entries, from `first` on, that is above u; or else the last."""
    while n > 8:
        half = n >> 1
        if cumulative[first + half - 1] <= u:
            first = np.uint32(first + half)
        n -= half
    passed = 0
    for i in range(n - 1):  # among a few, counting beats jumping about
        passed += cumulative[np.uint32(first + i)] <= u
    return np.uint32(first + passed)


@inline
def start_state(table: Table, u: float) -> Any:
    """The state in which an episode begins."""
    return table.starts[bisect(table.starts_cumulative, np.uint32(0), len(table.starts), u)]


@inline
def outcome(table: Table, s: Any, x: Any, u: float) -> Any:
    """The entry of the table's `reward`, `after` and `ends` that follows from executing an available action."""
    row = np.uint32(s * table.n_actions + x)
    if table.certain:
        return row
    return bisect(table.cumulative, table.first[row], np.int64(table.first[row + 1] - table.first[row]), u)


@inline
def draw(chances: np.ndarray, u: float) -> int:
    """An index, by its chance. Rounding never gives one whose chance is 0."""
    drawn = 0
    for i in range(len(chances)):
        if chances[i] > 0 and u >= 0:
            drawn = i
        u -= chances[i]
    return drawn


@inline
def situation(model: Model, s: Any, last: Any) -> Situation:
    """The model in one state. Nothing is copied."""
    K, A, J = model.moves.shape
    chance = broadcast(model.chance[s * (len(model.chance) > 1), last], (A, K))
    weights = broadcast(model.weights[s * (len(model.weights) > 1)], (A, K, J))
    return Situation(chance, model.choices, model.moves, model.worst, weights, A * (model.chance.shape[1] > 1))


@inline
def interfere(q: np.ndarray, control: Situation, a: Any, u: float, v: float) -> tuple[int, int, int]:
    """One draw from the sum that `worth` takes: who has control, the σ′ on record, and the executed action."""
    k = draw(control.chance[a], u)
    limit, total = leaning(q, control, a, k)
    move = untouched(control, a, k)
    left = v * total
    for j in range(control.choices[k]):
        weight = odds(q, control, a, k, j, limit)
        if weight > 0 and left >= 0:
            move = control.moves[k, a, j]
        left -= weight
    last, executed = divmod(move, len(control.chance))
    return k, last, executed
