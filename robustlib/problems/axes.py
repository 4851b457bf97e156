"""The sizes of a problem, and the axes of the results that users see."""

import math
from typing import Any, NamedTuple

import numpy as np

from .labels import Labels


class Sizes(NamedTuple):
    """All that a control model needs to know of a problem. An `MDP` has the same attributes."""

    n_states: int
    actions: tuple[int, ...]  # how many each agent has
    labels: Labels | None = None  # if the agents have names

    @property
    def n_actions(self) -> int:
        return math.prod(self.actions)

    @property
    def agents(self) -> range:
        return range(len(self.actions))

    @property
    def states(self) -> Any:
        return self.labels and self.labels.states


def axes(*, trials: bool, time: bool, memory: bool) -> tuple[str, ...]:
    """The names of the axes that are present, in their fixed order."""
    return ("trial",) * trials + ("time",) * time + ("last",) * memory + ("state",)


def arranged(array: np.ndarray, M: int) -> np.ndarray:
    """From (..., S, M·n) to the axes that users see, (..., [M,] S, n)."""
    return array if M == 1 else array.reshape(*array.shape[:-1], M, -1).swapaxes(-2, -3)
