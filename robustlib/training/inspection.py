"""What an algorithm's equation says, with no sampling: V for one state, and the Q on which learning can rest."""

from typing import Any

import numpy as np

from ..binding import Binding
from ..checks import floats, fraction, whole
from ..problems.axes import arranged
from ..problems.labels import numbered
from ..problems.mdp import MDP
from .algorithms import Algorithm, OneStep
from .rules import as_algorithm, faithfully
from .trial import ONE_KEY, knowing, review


def state_value(algorithm: Any, q: Any, *, epsilon: float = 0.1) -> float:
    """The V that an algorithm makes of one state's Q-values, given with an axis per agent, as in q[right, down].

    NaN or −inf marks an unavailable action. V is averaged over tied greedy actions, as the learner draws among them.
    """
    q = floats("q", q)
    if not q.ndim or not np.isfinite(q).any() or (q == np.inf).any():
        raise ValueError(f"q must be one state's Q-values, with at least one finite and none +inf, not {q.tolist()}")
    algorithm = _one_step(algorithm)
    labels = numbered(1, q.shape)
    assumed = Binding(algorithm.control, labels)
    if assumed.memory:
        raise ValueError("this control model has memory, so V needs Q for every controller: use rl.fixed_point")

    def work() -> float:
        job = algorithm.job(labels, assumed.model)
        trials = knowing(job, np.where(q > -np.inf, q, np.nan).reshape(1, 1, -1), fraction("epsilon", epsilon))
        algorithm.audit(job, labels, trials)
        return trials.v.item()

    return faithfully(work)


def fixed_point(problem: MDP, algorithm: Any, *, epsilon: float = 0.1, sweeps: int = 100_000) -> np.ndarray:
    """Iterate Q ← E[r + γV] from zero until only rounding is left. Q is ([controller,] S, A), −inf if unavailable.

    Equations 5 and 6 are not contractions. If Q cycles, or still moves after `sweeps` sweeps, this is an error.
    """
    from scipy.sparse import csr_array

    if not isinstance(problem, MDP):
        raise TypeError(f"problem must be an MDP, not {problem!r}")
    algorithm = _one_step(algorithm)
    epsilon = fraction("epsilon", epsilon)
    table = problem.table
    S, A = problem.available.shape
    onward = csr_array((table.gamma * table.probability * (table.ends == 0), table.after, table.first), (S * A, S))
    rewards = problem.mean_rewards.reshape(-1, 1)

    def work() -> np.ndarray:
        job = algorithm.job(problem.labels, Binding(algorithm.control, problem.labels).model)
        M = job.model.chance.shape[1]
        trials = knowing(job, np.tile(0 * rewards.reshape(1, S, A), M), epsilon)
        q = trials.q.reshape(S, M, A).mT
        [v] = trials.v
        seen = set()
        for _ in range(whole("sweeps", sweeps, 1)):
            target = rewards + onward @ v
            moves = (abs(target - q.reshape(-1, M)) > 2e-15 * (abs(rewards) + onward @ abs(v))).any()
            mark = hash(target.tobytes())
            if trials.broken.any() or not moves or mark in seen:
                algorithm.audit(job, problem.labels, trials)
                if moves:
                    raise RuntimeError(f"iterating {algorithm} never settles on this problem: Q goes round in a cycle")
                return arranged(np.fmax(trials.q[0], -np.inf), M)
            seen.add(mark)
            q[:] = target.reshape(q.shape)
            review(job, trials, epsilon, ONE_KEY)
        raise RuntimeError(
            f"iterating {algorithm} has not settled after {sweeps:,} sweeps. With gamma = 1, a value may be unbounded; "
            "if it is only slow, raise `sweeps`."
        )

    return faithfully(work)


def _one_step(given: Any) -> Algorithm:
    algorithm = as_algorithm(given)
    if algorithm.sampled:
        raise ValueError("SARSA's V depends on the action drawn next; its mean is that of rl.ExpectedSarsa()")
    if algorithm.hooks != OneStep.hooks:
        raise ValueError(f"{algorithm} is not a one-step learner with a single table")
    return algorithm
