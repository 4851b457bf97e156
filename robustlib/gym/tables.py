"""Gymnasium's tables as our problems, and our problems as Gymnasium environments (chapter 13)."""

import math
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from ..checks import first, whole
from ..exact.planning import solve
from ..method.control import Threat
from ..problems.mdp import ENDS, FAILS, MDP, state_mask, step_limit
from ..sampling import outcome, start_state
from .attacked import Attacked
from .live import layers, opened
from .numbering import JOINT, MASK, Numbering

# The wrappers that leave an environment's table true.
HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)
ADVICE = "Wrap it in a gymnasium.Wrapper with a true P, or use rl.learn(env, algorithm, gamma=...), which needs none"


def _redefines(env: Any, method: str) -> bool:
    """Whether a method replaces an inherited one, about which the table may have been written."""
    owners = [each for each in [env, *type(env).mro()] if method in vars(each)]
    return sum(each.__module__ != "gymnasium.core" for each in owners) > 1


def _publisher(given: Any) -> Any:
    """The outermost layer of an environment that has a table, if nothing makes that table untrue."""
    for env in layers(opened(given)):
        if hasattr(env, "P"):
            break
        if type(env) not in HARMLESS:
            raise ValueError(f"{type(env).__name__} publishes no table P. {ADVICE}")
    if _redefines(env, "step"):
        raise ValueError(f"the table knows nothing of the new `step` of {env}. {ADVICE}")
    if getattr(env, "fickle_passenger", False):
        raise ValueError(f"the table knows nothing of the fickle passenger. {ADVICE}")
    return env


def from_gymnasium(
    env_or_id: Any, *, gamma: float, start: Any = None, failure: Any = None, available: Any = None
) -> MDP:
    """The problem of an environment, or wrapper, whose `P[s][a]` lists (probability, next state, reward, terminated).

    `start` defaults to its `initial_state_distrib`. An episode that ends in a `failure` state fails; the default is
    FrozenLake's holes. Every action is available unless `available`, an (S, A) mask, says otherwise. A time limit is
    no part of the table: give `solve` and `evaluate` a `horizon`.
    """
    env = _publisher(env_or_id)
    if start is None:
        if _redefines(env, "reset") or not hasattr(env, "initial_state_distrib"):
            raise ValueError(f"{env} has no initial_state_distrib for its reset: say where episodes begin, with start=")
        start = env.initial_state_distrib
    states = Numbering(env.observation_space)
    actions = Numbering(env.action_space)
    S = states.size
    if failure is None:
        failure = np.ravel(env.desc) == b"H" if isinstance(env, FrozenLakeEnv) else ()
    failure = state_mask("failure", failure, S)
    listed = []
    acts, goes_on, ends = np.zeros((3, S), bool)  # whether a state has outcomes, and how it can be entered
    for s, state in enumerate(states):
        try:
            for row, action in enumerate(actions if len(env.P[state]) else (), s * actions.size):
                for probability, after, reward, terminated in env.P[state][action]:
                    after = states.number(after)
                    acts[s] = True
                    (ends if terminated else goes_on)[after] |= probability != 0
                    listed.append((row, probability, after, reward, terminated and ENDS + failure[after]))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"P[{state}][a] must list (probability, next state, reward, terminated)") from error
    wrong = failure & acts & ~ends
    if wrong.any():
        raise ValueError(f"failure lists state {first(wrong)}, but no episode ends there")
    begins = np.not_equal(start, 0) if np.shape(start) == (S,) else np.isin(range(S), start)
    # A state is terminal if the episode ends whenever it is entered: CliffWalking's table goes on from its goal.
    terminal = ends & ~goes_on & ~begins | ~acts
    return MDP.from_outcomes(
        (S, actions.size),
        *np.reshape(listed, (-1, 5)).T,
        gamma=gamma,
        start=start,
        terminal=terminal,
        failure=failure & terminal,
        available=available,
    )


def _space(shape: Any, flat: bool) -> Any:
    return spaces.MultiDiscrete(shape) if len(shape) > 1 and not flat else spaces.Discrete(math.prod(shape))


class TableEnv(gymnasium.Env):
    """A problem as an environment, with nobody attacking. Its `step` takes the number of an available action."""

    def __init__(self, problem: MDP, flat: bool) -> None:
        self.table = problem.table
        self.observation_space = spaces.Discrete(problem.n_states)
        self.action_space = _space(problem.actions, flat)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.state = int(start_state(self.table, self.np_random.random()))
        return self.state, {}

    def step(self, x: int) -> tuple:
        table = self.table
        i = outcome(table, self.state, x, self.np_random.random())
        self.state = table.after.item(i)
        ends = table.ends.item(i)
        return self.state, table.reward[i], ends, False, {"failure": ends == FAILS}


class AttackedTable(Attacked):
    """What `to_gymnasium` gives: `Attacked`, showing the time, σ and masks, and with the exact Q for its attacker."""

    # Its attacks are part of the world, and not a wrapper that one might take off. So the world's one generator
    # holds all that a run needs to carry on.
    spec: Any = None
    unwrapped = property(lambda self: self)
    rng = _np_random = Attacked.np_random

    def __init__(
        self, problem: MDP, control: Threat | None, horizon: int | None, max_steps: int, flat: bool, **_: Any
    ) -> None:
        self.labels = problem.labels
        self.horizon = horizon
        super().__init__(wrappers.TimeLimit(TableEnv(problem, flat), max_steps), control, q=self._best)
        if self.model.contested:
            self.best = solve(problem, control, horizon=horizon).q
        M = self.model.chance.shape[2]
        self.sizes = horizon or 1, M, problem.n_states
        self.shown = [bool(horizon), M > 1, True]
        self.observation_space = _space(np.compress(self.shown, self.sizes), flat)
        shape = self.actions.shape
        self.joint = joint = problem.available.reshape(-1, *shape).view("i1")
        # What each agent may do in some available joint action.
        self.masks = [joint.swapaxes(1, i).reshape(len(joint), n, -1).max(2) for i, n in enumerate(shape, 1)]

    def observation(self) -> Any:
        T, M, S = self.sizes
        time = min(self.time, T - 1)
        if self.observation_space.shape:
            return np.array([time, self.last, self.seen])[self.shown]
        return (time * M + self.last % M) * S + self.seen

    def action(self, x: int) -> int:
        return x

    def number(self, action: Any) -> int:
        a = super().number(action)
        return a if self.allowed[a] else self.any_action()

    def _read_mask(self) -> None:
        joint = self.joint[self.seen]
        masks = [each[self.seen].copy() for each in self.masks]
        self.allowed = joint.ravel()
        self.info |= {JOINT: joint.copy(), MASK: tuple(masks) if masks[1:] else masks[0]}

    def _best(self, state: int) -> np.ndarray:
        return (self.best[self.time] if self.horizon else self.best)[..., state, :]


def to_gymnasium(
    problem: MDP,
    control: Threat | None = None,
    *,
    horizon: int | None = None,
    max_steps: int | None = None,
    flat: bool = False,
) -> Attacked:
    """A problem under a control model, as an environment. Its `step` takes the intended action.

    The observation is the state, or ([time,] [last controller,] state) with a `horizon` or if C has memory, which
    indexes the policy of `solve`. Several agents have a MultiDiscrete action, and the number of a joint action is
    accepted too; `flat` makes both spaces Discrete. The horizon terminates, and `max_steps` truncates as in `learn`.

    A worst-case attacker minimises the Q of `solve`: it expects the team to play as well as it can from then on.
    An unavailable action gives way to a uniformly drawn available one. info["action_mask"] suits
    `action_space.sample`, and info["joint_action_mask"] has an axis for each component of the action. A terminal
    state's R[s], times γ, is paid on entering it.
    """
    if not isinstance(problem, MDP):
        raise TypeError(f"problem must be an MDP, not {problem!r}")
    horizon = None if horizon is None else whole("horizon", horizon, 1)
    max_steps = step_limit(problem.n_states, horizon if max_steps is None else max_steps)
    make = partial(AttackedTable, problem, control, horizon, max_steps, flat)
    env = make()
    env.spec = gymnasium.envs.registration.EnvSpec("robustlib/Problem-v0", make)  # so that gymnasium.make can copy it
    return env
