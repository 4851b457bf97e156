"""`simulate` on a live environment: test episodes, stepped by Python through `Attacked`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from .._threads import budgets
from ..binding import Binding
from ..checks import fits, whole
from ..exact.simulation import Simulation
from ..method.control import Threat
from ..problems.labels import Labels, Names
from ..problems.mdp import CUT, FAILS
from ..problems.policy import UNKNOWN, Policy, without_exploration
from ..sampling import first_key
from .attacked import Attacked
from .live import Live

LONGEST = 100_000  # steps after which an episode without a limit is given up as endless


class LiveSimulation(np.recarray):
    """What `simulate` gives for an environment: `returns`, `lengths`, `failed`, `unfinished`, ([trials,] episodes).

    Returns are undiscounted. An episode fails if it terminates with info["failure"] true, and is unfinished if the
    horizon or the environment cuts it short.
    """

    __repr__ = Simulation.__repr__  # type: ignore[assignment]


def _fitted(policy: Any, live: Live) -> tuple[Any, tuple[int, ...]]:
    """A table or deep run whose `act` gives a joint action's number, and its trials' shape. A function is left so."""
    policy = getattr(policy, "policy", policy)
    if isinstance(policy, Sequence | np.ndarray):
        policy = Policy(np.ravel(policy), ("state",))
    if not hasattr(policy, "labels"):
        return policy, ()
    states, actions, agents = policy.labels
    A = live.actions.size
    if math.prod(states.shape) != math.prod(live.labels.states.shape) or actions.size not in (A, UNKNOWN):
        raise ValueError(f"{policy} is for another problem: its states or actions are not those of {live.env}")
    if callable(policy):  # a deep run
        trials = (len(policy.networks),)
    else:
        trials = policy.shape[: policy.axes.count("trial")]
        states = live.states  # a solution knows them only by number
    return replace(policy, labels=Labels(states, Names([range(A)]), agents)), trials


def simulate_live(
    given: Any, policy: Any, control: Threat | None, *, episodes: int, seed: int, horizon: int | None, q: Any
) -> LiveSimulation:
    """`simulate`, once `episodes` and `seed` are checked."""
    live = Live(given)
    policy, keeps = without_exploration(policy)
    if q is None and hasattr(policy, "q"):
        q = policy
    policy, trials = _fitted(policy, live)

    def learned(seen: Any) -> np.ndarray:
        """The Q-values that a run or a solution has for this moment."""
        if callable(q.q):  # a deep run
            return q.q(seen)[trial]
        now = {"trial": trial, "time": env.time, "last": slice(None), "state": env.states.number(seen)}
        return q.q[tuple(map(now.get, q.policy.axes))]

    def intended() -> int:
        if env.rng.random() > keeps:
            return env.any_action()
        if not hasattr(policy, "labels"):
            return env.number(policy(env.seen))
        if callable(policy):  # a deep run
            return policy.act(env.seen, trial=trial, last=env.last, mask=env.allowed)
        a = policy.act(env.seen, trial=trial, time=env.time, last=env.last)
        return a if env.allowed[a] else env.any_action()  # a table cannot know the mask of an unseen state

    limited = live.env if horizon is None else TimeLimit(live.env, whole("horizon", horizon, 1))
    env = Attacked(limited, control, learned if hasattr(q, "q") else q)
    if hasattr(policy, "labels"):
        Binding(control, env.labels, env.limit, policy.memory)  # σ must mean the same to both
    fits("this simulation", 20, trials=math.prod(trials), episodes=episodes)
    played = LiveSimulation((*trials, episodes), formats="f8,i8,?,?", names="returns,lengths,failed,unfinished")
    with live.borrowed():
        for i, _ in zip(range(played.size), budgets()):
            trial, episode = divmod(i, episodes)
            env.reset(seed=(int(first_key(seed, trial)) + episode) % 2**31)
            while not env.ending:
                env.play(env.attack(intended()))
                if env.time == LONGEST and not env.limit:
                    raise ValueError(f"an episode has not ended after {LONGEST:,} steps: give a horizon")
            played.flat[i] = env.total, env.time, env.ending == FAILS, env.ending == CUT
    return played
