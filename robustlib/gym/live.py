"""Open an environment, number its actions and states, and step it."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from ..checks import fits
from ..problems.labels import Labels, Names
from ..problems.mdp import CUT, ENDS, FAILS, GOES_ON
from .numbering import JOINT, MASK, Numbering, layout, unmasked
from .teams import Team

_in_use: dict[int, "Live"] = {}


def opened(given: Any) -> gymnasium.Env:
    """The environment for an id, a `gymnasium.Env` or a PettingZoo parallel environment."""
    if isinstance(given, str):
        return gymnasium.make(given)
    if isinstance(given, gymnasium.Env):
        return given
    if hasattr(given, "possible_agents") and not hasattr(given, "agent_iter"):
        return Team(given)
    raise TypeError(
        "expected a gymnasium.Env (not a vector of them, nor an old Gym's), its id, "
        f"or a PettingZoo parallel_env, but got {given!r}"
    )


def layers(env: Any) -> list:
    """An environment's wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


class Live(gymnasium.Wrapper):
    """An environment as every learner and attacker here steps it: `reset`, and then `play` the numbers of actions.

    It keeps track of the episode: the `time`, the `total` reward, what was last `seen`, its `info`, the actions that
    are `allowed` now as (A,) booleans, and its `ending`, which is GOES_ON, ENDS, FAILS or CUT.
    """

    horizon: int | None = None  # the step at which an episode ends, whatever the environment says
    ending = CUT

    def __init__(self, given: Any) -> None:
        super().__init__(opened(given))
        self.given = given
        self.actions = actions = Numbering(self.action_space)
        fits("this action space", 200, joint_actions=actions.size)
        self.everything = np.ones(actions.size, bool)
        self._elements: dict = {}
        limits = (vars(layer).get("_max_episode_steps") for layer in layers(self))
        self.limit = min(filter(None, limits), default=None)  # the step at which it truncates an episode

    @cached_property
    def states(self) -> Numbering:
        """The numbers of the observations, or a TypeError."""
        return Numbering(self.env.observation_space)

    @cached_property
    def labels(self) -> Labels:
        """Its states and actions. Each component of an action is an agent, named by its key if it has one."""
        try:
            states: Names = self.states
        except TypeError:  # a network or a function needs no numbers for its observations
            states = Names([], layout(self.observation_space, []))
        form = self.actions.form
        named = isinstance(form, dict) and not any(form.values())
        return Labels(states, self.actions, tuple(form if named else range(len(self.actions.shape))))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        self.seen, self.info = self.env.reset(seed=seed, options=options)
        self.time = 0
        self.total = 0.0
        self.ending = GOES_ON
        self._read_mask()
        return self.observation(), self.info

    def play(self, x: int) -> float:
        """Execute joint action number x, and give the reward."""
        seen, reward, terminated, truncated, self.info = self.env.step(self.action(x))
        reward = float(reward)
        if not math.isfinite(reward):
            raise ValueError(f"state {self.seen}, action {x}: the reward is {reward}")
        self.seen = seen
        self.time += 1
        self.total += reward
        if terminated:
            self.ending = FAILS if self.info.get("failure") else ENDS
        elif self.time == self.horizon:
            self.ending = ENDS
        elif truncated:
            self.ending = CUT
        self._read_mask()
        return reward

    def observation(self) -> Any:
        """What an agent outside is shown."""
        return self.seen

    def action(self, x: int) -> Any:
        """What the environment takes for joint action number x. It is a copy, which the environment may change."""
        if x not in self._elements:
            self._elements[x] = self.actions.element(x)
        element = self._elements[x]
        return element if type(element) is int else copy.copy(element)

    def _read_mask(self) -> None:
        self.allowed = self.everything
        mask = self.info.get(JOINT, self.info.get(MASK))
        if mask is None or self.ending > GOES_ON:
            return
        allowed = unmasked(self.actions, mask)
        if True in allowed.data:  # several times quicker than `any`
            self.allowed = allowed
        elif not self.ending:
            raise ValueError(f"the action_mask for observation {self.seen!r} allows nothing, yet the episode goes on")

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Sole use of the environment, which is closed afterwards if it was made here."""
        key = id(getattr(self.given, "unwrapped", self))
        if _in_use.setdefault(key, self) is not self:
            raise RuntimeError("another run is using this environment: give each its own, or pass the id")
        try:
            yield
        finally:
            del _in_use[key]
            if isinstance(self.given, str):
                self.close()
