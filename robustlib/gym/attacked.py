"""Any environment under a control model."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np

from .._jit import kernel
from ..binding import Binding, Model
from ..checks import floats, whole
from ..method.control import Threat
from ..problems.mdp import CUT, GOES_ON
from ..sampling import draw, interfere, situation
from .live import Live


@kernel
def _interfere(q: np.ndarray, model: Model, s: int, last: int, a: int, u: float, v: float) -> tuple:
    return interfere(q, situation(model, s, last), a, u, v)


class Attacked(Live, gymnasium.utils.RecordConstructorArgs):
    """A wrapper whose `step` takes the intended action, and executes what the control model makes of it.

    `env` is a Gymnasium environment with discrete actions, its id, or a PettingZoo parallel environment. A worst-case
    controller minimises `q(observation)`: one value for each joint action, or a row of them for each controller.
    Attackers obey info["action_mask"]. A step adds `intended`, `controller`, `executed` and `last` (σ) to `info`.
    `reset(seed=...)` seeds the attacks too, apart from the environment's own random numbers.
    """

    def __init__(self, env: Any, control: Threat | None, q: Callable | None = None) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, control=control, q=q, _disable_deepcopy=True)
        super().__init__(env)
        self.model = Binding(control, self.labels, self.horizon or self.limit).timeline
        if self.model.contested and not callable(q):
            raise TypeError(
                "a worst-case attacker needs q=, a function from an observation to the Q-values that it minimises. "
                "One that plays 'random' or 'flip' needs none."
            )
        self.q: Any = q
        self.rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])
        self.last = 0
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple:
        if self.ending:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset()")
        a = self.number(action)
        x = self.attack(a)
        reward = self.play(x)
        info = dict(self.info, intended=a, controller=self.controller, executed=x, last=self.last)
        return self.observation(), reward, self.ending > GOES_ON, self.ending == CUT, info

    def number(self, action: Any) -> int:
        """The number of a joint action, which several agents may also give as it is."""
        if self.actions.form and isinstance(action, Integral):
            return whole("a joint action", action, most=self.actions.size - 1)
        return self.actions.number(action)

    def any_action(self) -> int:
        """A uniformly drawn action of those allowed."""
        [choices] = self.allowed.nonzero()
        return choices.item(self.rng.integers(len(choices)))

    def attack(self, a: int) -> int:
        """Draw this step's `controller`, and the σ that is `last` after it. Give what it makes of intention a."""
        model = self.model
        T, S, M, intentions, K = model.chance.shape
        chance = model.chance[self.time % T]
        s = self.states.number(self.seen) if S * len(model.weights) > 1 else 0
        last = self.last % M
        u = self.rng.random()
        self.controller = self.last = k = draw(chance[s % S, last, a % intentions].tolist(), u)
        if model.choices[k] == 1:  # most steps are the team's, and need no Q
            return a
        values = floats("q(observation)", self.q(self.seen) if model.worst[k] else self.allowed)
        A = len(self.allowed)
        rows = np.where(self.allowed, np.resize(values.reshape(-1, A), (K, A)), np.nan)
        q = rows.ravel() if M > 1 else rows[k]
        _, heir, x = _interfere(q, model._replace(chance=chance), s, last, a, u, self.rng.random())
        if M > 1:
            self.last = heir
        return x
