"""What a controller does with the action that the team intends (chapter 04).

`q` is one state's Q-values, with NaN for an unavailable action. Its entries are *moves*: the joint actions, or, if
control has memory, one row of them after another, for each controller that may go on record as the last.
"""

import math
from typing import NamedTuple

import numpy as np

from .._jit import inline


class Situation(NamedTuple):
    """A control model in one state, after one last controller. a is an intention, k a controller, j its choice."""

    chance: np.ndarray  # [a, k]: the chance that k has this step. In the paper it is (1 − κ, κ/2, κ/2)
    choices: np.ndarray  # [k]: how many choices k has. The team has one, which is to do as intended
    moves: np.ndarray  # [k, a, j]: the move that choice j makes of a
    worst: np.ndarray  # [k]: whether k takes the choice with the lowest Q
    odds: np.ndarray  # [a, k, j]: otherwise, how often it makes each choice
    row: int  # where the second controller's row of `q` begins; 0 in the paper, where control has no memory


@inline
def untouched(control: Situation, a: int, k: int) -> int:
    """The move that is made when controller k lets a through."""
    return k * control.row + a


@inline
def worst_case(q: np.ndarray, control: Situation, a: int, k: int) -> float:
    """The min in equation 5: the lowest Q that controller k can make of a."""
    lowest = q[untouched(control, a, k)]
    for j in range(control.choices[k]):
        value = q[control.moves[k, a, j]]
        if value < lowest:
            lowest = value
    return lowest


@inline
def odds(q: np.ndarray, control: Situation, a: int, k: int, j: int, limit: float) -> float:
    """How often k makes choice j, up to a factor: never if its move is unavailable, or worth more than `limit`."""
    return control.odds[a, k, j] if q[control.moves[k, a, j]] <= limit else 0.0


@inline
def leaning(q: np.ndarray, control: Situation, a: int, k: int) -> tuple[float, float]:
    """The highest Q that controller k will put up with, and the total odds of the choices within that limit."""
    limit = worst_case(q, control, a, k) if control.worst[k] else math.inf
    total = 0.0
    for j in range(control.choices[k]):
        total += odds(q, control, a, k, j, limit)
    return limit, total


@inline
def answer(q: np.ndarray, control: Situation, a: int, k: int) -> float:
    """What intention a is worth when controller k has the step. With no choice left, k lets it through."""
    if control.worst[k] or control.choices[k] == 1:
        return worst_case(q, control, a, k)
    value = total = 0.0
    for j in range(control.choices[k]):
        weight = odds(q, control, a, k, j, math.inf)
        if weight > 0:
            value += weight * q[control.moves[k, a, j]]
            total += weight
    return value / total if total > 0 else q[untouched(control, a, k)]


@inline
def reply(q: np.ndarray, control: Situation, a: int, k: int, share: float, executed: np.ndarray) -> None:
    """The same answer as probabilities: spread `share` over the moves that k makes of a, adding to `executed`."""
    limit, total = leaning(q, control, a, k)
    if total == 0:
        executed[untouched(control, a, k)] += share
        return
    for j in range(control.choices[k]):
        executed[control.moves[k, a, j]] += share * odds(q, control, a, k, j, limit) / total


@inline
def spread(q: np.ndarray, control: Situation, a: int, share: float, executed: np.ndarray) -> None:
    """Add `share` of intention a to `executed`, over the moves that all the controllers make of it."""
    for k in range(len(control.choices)):
        if control.chance[a, k] > 0:
            reply(q, control, a, k, share * control.chance[a, k], executed)
