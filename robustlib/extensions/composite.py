"""The paper's composite policy π̃: how often each move is made, once the team's intention has met the controllers."""

import math

import numpy as np

from .._jit import inline
from ..method.controllers import Situation, reply, untouched
from ..method.policies import EpsilonGreedy, probability
from ..method.values import expected


@inline
def compose(
    q: np.ndarray, control: Situation, policy: EpsilonGreedy, first: int, blind: bool, executed: np.ndarray
) -> None:
    """Fill `executed` with the part of π̃ that is due to the controllers from `first` on.

    A worst-case attacker that is `blind` must choose before the team's draw, as in equation 6.
    Action x is executed by the moves `executed[x::A]`: one for each controller that may go on record.
    """
    executed[:] = 0
    for k in range(first, len(control.choices)):
        commits = blind and control.worst[k]
        choice = 0
        for j in range(control.choices[k] if commits else 0):
            if expected(q, control, policy, k, j) < expected(q, control, policy, k, choice):
                choice = j
        for a in range(len(policy.score)):
            share = probability(policy, a) * control.chance[a, k]
            if share > 0 and commits:
                move = control.moves[k, a, choice]
                executed[untouched(control, a, k) if math.isnan(q[move]) else move] += share
            elif share > 0:
                reply(q, control, a, k, share, executed)
