"""`solve`: the most that any policy can get, by dynamic programming on the one backup (chapters 02 and 11)."""

import numpy as np

from ..method.control import Threat
from ..problems.mdp import MDP
from ..problems.policy import Policy
from .evaluation import Evaluation
from .iteration import settle
from .match import BEST, Match


class Solution(Evaluation):
    """What `solve` gives: the best `policy`, `q`, and all that `evaluate` would say of that policy.

    `q` is ([time,] [controller,] S, A): the value of executing each action, and −inf where it is unavailable.
    """

    def __init__(self, match: Match) -> None:
        v, q, score, best, error, _, self._traps = settle(match.game, match.horizon)
        self._match = match
        values = match.shown(match.bounded(v))
        self.values = values[..., 0]
        self.value = match.at_start(v)
        actions = match.shown(best)
        ties = match.shown(score) >= values - 2 * error - 1e-12 * abs(values)
        np.put_along_axis(ties, actions, True, axis=-1)
        self.q = match.shown(np.fmax(q, -np.inf, out=q))
        memory = match.controllers if "last" in match.axes else ()
        self.policy = match.policy = Policy(actions[..., 0], match.axes, match.problem, ties, memory)


def solve(problem: MDP, control: Threat | None = None, *, horizon: int | None = None) -> Solution:
    """The best policy under a control model, and its values to within 1e-6 (or 1e-10·|V| if that is larger).

    With γ = 1 and no horizon a loop of zero reward is worth 0, −inf is an answer, and +inf or no limit is an error.
    """
    return Solution(Match(problem, BEST, control, horizon))
