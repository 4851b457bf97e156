"""The paper's equations: what a state is worth to a team that may lose control (chapters 05, 06 and 11).

This is the code that runs. Edit `v_kappa` or `v_expected_kappa`, restart the kernel, and every chapter learns with
your version. `worth` and controllers.py also serve `solve` and `evaluate`, so an edit there changes the judge as well.
Numba compiles it, and knows loops and most of NumPy, though few `axis=` arguments. To trace an error to its line,
start Python with NUMBA_DISABLE_JIT=1 in the environment, and it all runs as plain Python.

In each, `q` is one state's Q-values, `control` says who may take over there, and `policy` is ε-greedy on Q.
In the puddle world `q` has four entries, and the joint action is a = 2·right + down.
"""

import math

import numpy as np

from .._jit import inline
from .controllers import Situation, answer, untouched
from .policies import EpsilonGreedy, epsilon_greedy, highest, is_greedy, probability

# The algorithms differ only in their V, which `backup` chooses by one of these.
MAX, KAPPA, EXPECTED_KAPPA, KAPPA_STAR = range(4)


@inline
def updated(q: float, alpha: float, reward: float, gamma: float, v: float) -> float:
    """Equation 1: move Q(s, a) a step towards r + γ V(s′)."""
    return q + alpha * (reward + gamma * v - q)


@inline
def v_kappa(q: np.ndarray, control: Situation, policy: EpsilonGreedy) -> float:
    """Equation 5, Q(κ): the team intends its best action, and then whoever has control answers it.

        V = (1 − κ) Q(a) + κ/2 min Q(·, a₂) + κ/2 min Q(a₁, ·),   where a = (a₁, a₂) = argmax Q

    That sum is `worth`, just below. The team is controller 0, so κ is 1 − control.chance[a, 0].
    """
    total = 0.0
    for a in policy.span:
        if is_greedy(policy, a):
            total += worth(q, control, a)
    return total if policy.ties == 1 else total / policy.ties  # the team draws among equally good actions


@inline
def worth(q: np.ndarray, control: Situation, a: int) -> float:
    """The sum in equation 5, for any controllers. The team's `answer` is Q(a), and an attacker's is its min."""
    if math.isnan(q[a]):
        return math.nan  # the team cannot intend an unavailable action
    value = 0.0
    for k in range(len(control.choices)):
        if control.chance[a, k] > 0:
            value += control.chance[a, k] * answer(q, control, a, k)
    return value


@inline
def v_expected_kappa(q: np.ndarray, control: Situation, policy: EpsilonGreedy) -> float:
    """Equation 6, Expected SARSA(κ): the team intends a mixture, and an attacker must choose before the draw."""
    value = 0.0
    for k in range(len(control.choices)):
        if control.worst[k]:
            lowest = math.inf
            for j in range(control.choices[k]):
                lowest = min(lowest, expected(q, control, policy, k, j))
            value += lowest
        else:
            for a in range(len(policy.score)):
                value += share(control, policy, a, k, answer(q, control, a, k))
    return value


@inline
def expected(q: np.ndarray, control: Situation, policy: EpsilonGreedy, k: int, j: int) -> float:
    """A term of equation 6: the mean Q if controller k makes choice j whatever is drawn, times k's chance."""
    mean = 0.0
    for a in range(len(policy.score)):
        value = q[control.moves[k, a, j]]
        if math.isnan(value):  # that move is unavailable, so the intention goes through
            value = q[untouched(control, a, k)]
        mean += share(control, policy, a, k, value)
    return mean


@inline
def share(control: Situation, policy: EpsilonGreedy, a: int, k: int, value: float) -> float:
    """`value`, times the chance that the team intends a and that controller k has the step."""
    if math.isnan(policy.score[a]):
        return 0.0
    return probability(policy, a) * control.chance[a, k] * value


@inline
def v_kappa_star(q: np.ndarray, control: Situation, score: np.ndarray) -> float:
    """Q*(κ), which is not in the paper: score each intention with the attack counted, and only then take the best."""
    for a in range(len(score)):
        score[a] = worth(q, control, a)
    return highest(score)


@inline
def face_value(q: np.ndarray, control: Situation, a: int) -> float:
    """Q(a), by which equation 4 chooses. With memory it is in the row of the first controller that can be next."""
    k = 0
    while control.chance[a, k] == 0:
        k += 1
    return q[untouched(control, a, k)]


@inline
def backup(
    target: int, q: np.ndarray, control: Situation, epsilon: float, score: np.ndarray
) -> tuple[float, EpsilonGreedy]:
    """One state's V by the `target` equation, and the team's policy there, whose scores are written in `score`."""
    if target == KAPPA_STAR:
        value = v_kappa_star(q, control, score)
        return value, epsilon_greedy(score, epsilon)
    if control.row:
        for a in range(len(score)):
            score[a] = face_value(q, control, a)
    policy = epsilon_greedy(score if control.row else q, epsilon)
    if target == KAPPA:
        return v_kappa(q, control, policy), policy
    if target == EXPECTED_KAPPA:  # with nobody attacking, this is Expected SARSA
        return v_expected_kappa(q, control, policy), policy
    return policy.best, policy  # Q-learning
