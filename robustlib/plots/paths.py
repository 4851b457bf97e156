"""Where a policy goes when it is left alone."""

from itertools import cycle
from typing import Any

import numpy as np

from ..problems.mdp import MDP


def chosen(world: MDP, policy: Any, ties: bool) -> np.ndarray:
    """A mask (time, S, A) of one policy's actions. Where it has memory, the team had the last step."""
    axes = getattr(policy, "axes", ())
    if "trial" in axes and len(policy) > 1:
        raise ValueError(f"this policy holds {len(policy)} trials: choose one, as in policy[0]")
    if not axes and np.ndim(policy) == 2:
        scores = np.where(world.available, policy, np.nan).T
        return np.isclose(scores, np.fmax.reduce(scores), rtol=1e-9, atol=0).T[None]
    mask = getattr(policy, "ties", None)
    if mask is None or not ties:
        mask = np.equal.outer(policy, range(world.n_actions))
    if "last" in axes:
        mask = mask[..., 0, :, :]
    if mask.shape[-2:] != world.available.shape or not mask.any(axis=-1)[..., ~world.terminal].all():
        raise ValueError(f"policy must give one of its actions for each state of {world!r}")
    return mask.reshape(-1, *mask.shape[-2:])


def path(world: MDP, policy: Any) -> list[int]:
    """The states visited if nobody attacks and each move has its likeliest outcome, until the end or a repeat."""
    plan = chosen(world, policy, ties=False)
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
