"""From a trial's greedy actions to a policy that can be used, by nothing but the trial's own experience.

Greedy actions can stand still in a seldom-visited state, whose Q is still too hopeful, or circle in a free loop.
Where they are not known to finish, we find the way out that gives up the least score, and take it if it is worth more
under the threat that the learner assumes. So a policy may still wait for a fault to pass.
"""

from typing import NamedTuple

import numpy as np

from .._jit import kernel
from ..binding import Model
from ..method.controllers import spread
from ..sampling import situation

PATIENT = 1 - 1e-12  # in place of γ = 1, so that a loop with a cost has a huge value, and not an infinite one
UNTRIED = 1e4  # an untried action is a last resort: it counts as this many of the worst rewards


class Experience(NamedTuple):
    """The different outcomes that a trial has met."""

    row: np.ndarray  # s·A + a
    after: np.ndarray
    ended: np.ndarray
    times: np.ndarray
    reward: np.ndarray  # its mean


def finishing(
    seen: Experience, model: Model, q: np.ndarray, score: np.ndarray, greedy: np.ndarray, gamma: float
) -> np.ndarray:
    """`greedy` (S, M), changed where it is not known to finish and finishing is better. `score` is (S, M, A)."""
    from scipy.sparse import csgraph, csr_array, eye_array, linalg

    # A node is a state and its last controller, and has a row for each action. Outcomes are the same for every σ.
    S, M, A = score.shape
    N = S * M
    score = score.reshape(N, A)
    row, after, ended, times, reward = (each.repeat(M) for each in seen)
    sigma = np.arange(len(row)) % M
    node = row // A * M + sigma
    x = row % A
    row = node * A + x
    after = after * M + sigma
    tries = np.bincount(row, times, N * A)
    exits = tries == 0  # an untried action may lead out
    exits[row[ended]] = True
    if not len(row) or not exits.any():
        return greedy

    # The score that each row gives up. An untried action is a last resort, the more so if it stood still elsewhere.
    intended = greedy.ravel().astype(int)
    best = np.nanmax(score, axis=1)
    regret = best[:, None] - score + 1e-300
    regret[np.arange(N), intended] = 0
    stalls = np.bincount(x, after == node, A) / (M + np.bincount(x, minlength=A))
    last_resort = (1 + np.nansum(regret)) * (1 + stalls)
    regret = np.where(tries.reshape(N, A), regret, last_resort)
    regret[np.isnan(score)] = np.inf

    # The cheapest ways out, searched backwards: from a row to its node, and for free to the rows that lead there.
    rows = np.arange(N * A)
    arrows = np.r_[N + rows, after], np.r_[rows // A, N + row]
    graph = csr_array((np.append(regret, 0 * row), arrows), (N + N * A,) * 2)
    cost, before, _ = csgraph.dijkstra(graph, indices=N + rows[exits], return_predecessors=True, min_only=True)
    way_out = np.where(before[:N] < 0, intended, (before[:N] - N) % A)
    stuck = cost[:N] > 0
    stuck[np.setdiff1d(after[ended], node)] = False  # those are the ends
    if (way_out == intended)[stuck].all():
        return greedy

    # The world, if the outcomes seen are all that can happen.
    gamma = min(gamma, PATIENT)
    chance = times / tries[row]
    onward = csr_array((gamma * chance * ~ended, (row, after)), (N * A, N))
    mean = np.bincount(row, chance * reward, N * A)

    def values(policy: np.ndarray, model: Model, untried: float) -> np.ndarray:
        """In that world, up to the first node that is not `stuck`, which is worth its best score."""
        executed = np.zeros((N, M * A))
        _execute(model, q, policy, executed)
        node, move = (executed * stuck[:, None]).nonzero()
        moves = csr_array((executed[node, move], (node, node // M * M * A + move)), (N, N * A))
        paid = np.where(stuck, moves @ np.where(tries, mean, untried), best)
        system = eye_array(N, format="csr") - moves @ onward
        if gamma < PATIENT and stuck.sum() > 500:  # a large tangle would be slow to factorise
            return linalg.gcrotmk(system, paid, rtol=1e-12)[0]
        return linalg.spsolve(system, paid)

    standing_still = np.average(reward * ~ended, weights=times) / (1 - gamma)
    idle = model._replace(weights=model.weights * ~model.worst[:, None])  # an attacker may well let it stand still
    staying = np.minimum(values(intended, model, standing_still), values(intended, idle, standing_still))
    leaving = values(way_out, model, -UNTRIED * abs(reward).max())
    return np.where(leaving > staying + 1e-9 * abs(staying), way_out, intended).reshape(S, M)


@kernel
def _execute(model: Model, q: np.ndarray, policy: np.ndarray, executed: np.ndarray) -> None:
    for node, a in enumerate(policy):
        s, last = divmod(node, model.chance.shape[1])
        spread(q[s], situation(model, s, last), a, 1.0, executed[node])
