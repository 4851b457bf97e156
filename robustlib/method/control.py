"""Who has control: controllers, and the control transition function C (chapter 04).

A `Control` describes a threat in the user's terms. `robustlib.binding` checks it against one problem, and turns it
into the arrays that the backup sees. There are K controllers.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import distributions, floats
from ..problems.labels import Labels


@dataclass(frozen=True, eq=False)
class Controller:
    """Someone who sees the intended action, and replaces the parts of the `agents` that it has seized.

    `agents` is one agent or several, by number or name. With `picks_victim` it seizes only one of them each time,
    and "any" is short for picking among them all.

    It `plays` "worst", "random", "flip" (anything but what was intended), an integer (stuck on that action), or a
    policy: (S,) actions, (S, J) probabilities, or (S, A, J) if it reacts to the intention. Its J choices are the
    joint actions of its agents; if it picks, the first agent's actions, then the second's, and so on.

    If it changes the action, controller number `hands_over` goes on record as the last to have had control.
    """

    agents: Any = ()
    plays: Any = "worst"
    hands_over: int | None = None
    picks_victim: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.plays, str) and self.plays not in ("worst", "random", "flip"):
            raise ValueError(f"plays must be 'worst', 'random', 'flip', an action or a policy, not {self.plays!r}")
        if not np.size(self.agents) and self.style != "random":
            raise ValueError("this controller seizes nobody: name its agents, as in Controller(0), or use rl.TEAM")

    @property
    def style(self) -> Any:
        """What it plays, in a word or a number."""
        return "a policy" if np.ndim(self.plays) else self.plays

    def __repr__(self) -> str:
        return f"Controller({self.agents!r}, plays={self.style!r})" if np.size(self.agents) else "TEAM"


TEAM = Controller((), "random")  # it seizes nobody, so its one choice is the intended action


class Threat(ABC):
    """A control model. Some can be spelt out only when the problem, with its agents and states, is known."""

    @abstractmethod
    def expand(self, labels: Labels) -> "Control":
        """The same model in full."""


class Control(Threat):
    """Controllers, `TEAM` first, and the chance that each has the next step.

    `transition` is K probabilities; or a (K, K) matrix from the last controller to the next; or a function that
    returns K probabilities, and takes any of `last`, `state`, `action` (the intended one) and `time`, by name; or
    an array (S|1, K|1, A|1, K), indexed by state, last controller and intended action.
    """

    def __init__(self, controllers: Sequence[Controller], transition: Any) -> None:
        self.controllers = listed = list(controllers)
        if not listed or not all(isinstance(each, Controller) for each in listed):
            raise ValueError("controllers must be a list such as [rl.TEAM, rl.Controller(0)]")
        if np.size(listed[0].agents) and listed[0].hands_over is None:
            raise ValueError("the first controller must be rl.TEAM: an episode begins as if it had just had control")
        if not callable(transition):
            chances = np.atleast_1d(floats("transition", transition))
            transition = distributions(chances, lambda *row: f"transition{list(row) or ''}")
        self.transition = transition

    def expand(self, labels: Labels) -> "Control":
        return self

    def __repr__(self) -> str:
        return f"Control({self.controllers})"


NOBODY = Control([TEAM], [1])
