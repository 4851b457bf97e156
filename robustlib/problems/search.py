"""Find the states and outcomes of a problem that is written as a step function (chapter 13)."""

from array import array
from collections.abc import Callable
from enum import StrEnum
from itertools import islice
from sys import getsizeof
from typing import Any

import numpy as np

from ..checks import whole
from .labels import labelled
from .outcomes import Outcomes


class End(StrEnum):
    """The two states in which an episode ends."""

    DONE = "rl.DONE"
    FAILED = "rl.FAILED"

    __repr__ = StrEnum.__str__


DONE, FAILED = End


def search(step: Callable, start: Any, actions: Any, most: int) -> tuple[Outcomes, dict]:
    """Breadth first from `start`. Gives the outcomes, and the keywords for `MDP`."""
    choices = labelled([start], actions).actions
    A = whole("the number of joint actions (see max_outcomes)", choices.size, most=most)
    joint = list(choices)
    states = [start]
    numbers = {start: 0}
    found = array("d")
    memory = 0  # states that grow for ever, such as a history, would fill it long before they were too many
    for s, state in enumerate(states):  # the list grows as we go
        memory += getsizeof(state)
        for row, action in enumerate(() if isinstance(state, End) else joint, s * A):
            try:
                for probability, after, reward in islice(step(state, action) or (), most + 1):
                    number = numbers.setdefault(after, len(states)) if probability else s
                    if number == len(states):
                        states.append(after)
                    found.extend((row, probability, number, reward, 0))
            except Exception as error:
                error.add_note(f"In step({state!r}, {action!r}), which must yield (probability, next state, reward).")
                raise
            if max(len(found) // 5, row, memory // 200) > most:
                raise ValueError(
                    f"the states seem endless: step({state!r:.200}, {action!r}) is still not the last. "
                    f"Cap or round what keeps changing. For a large problem, raise max_outcomes from {most:,}"
                )
    columns = np.reshape(found, (-1, 5)).T
    available = np.zeros((len(states), A), bool)
    available.flat[columns[0].astype(int)] = True
    return Outcomes(available.shape, columns), dict(
        terminal=numbers.get(DONE, ()),
        failure=numbers.get(FAILED, ()),
        available=available,
        labels=labelled(states, actions),
    )
