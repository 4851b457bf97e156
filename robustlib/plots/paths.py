"""Where a policy goes when it is left alone."""

from itertools import cycle
from math import prod
from typing import Any

import numpy as np

from ..problems.intentions import Intentions
from ..problems.mdp import MDP
from ..problems.policy import Policy


def chosen(world: MDP, policy: Any) -> np.ndarray:
    """A mask (time, S, A) of one policy's actions, or of a table's largest. The team had the last step."""
    if np.ndim(policy) == 2 and not isinstance(policy, Policy):
        scores = np.where(world.available, policy, np.nan).T
        return np.isclose(scores, np.fmax.reduce(scores), rtol=1e-9, atol=0).T[None]
    intentions = Intentions(policy, world, horizon=1)
    trials = prod(intentions.trials)
    if trials > 1:
        raise ValueError(f"this policy holds {trials} trials: choose one, as in policy[0]")
    return intentions.probabilities(0)[:, 0] > 0


def path(world: MDP, policy: Any) -> list[int]:
    """The states visited if nobody attacks and each move has its likeliest outcome, until the end or a repeat."""
    plan = chosen(world, policy)
    stationary = len(plan) == 1
    s = int(world.start.argmax())
    states = [s]
    ends = world.terminal[s]
    for actions in cycle(plan) if stationary else plan:
        if ends or (stationary and states.count(s) > 1):
            break
        _, s, _, ends = max(world.outcomes(s, actions[s].argmax()))
        states.append(s)
    return states


def outcome(world: MDP, states: list[int]) -> str:
    """How a `path` ends, in words: "9 steps", "drowns at step 3" or "never arrives"."""
    steps = len(states) - 1
    if world.failure[states[-1]]:
        return f"{'drowns' if 'P' in getattr(world, 'grid', '') else 'fails'} at step {steps}"
    return f"{steps} step{'s' * (steps != 1)}" if world.terminal[states[-1]] else "never arrives"
