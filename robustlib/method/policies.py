"""What the team intends: equation 4's argmax, and the ε-greedy policy around it (chapter 03).

A `score` has one number for each joint action. An unavailable action holds NaN, which loses every comparison.
"""

import math
from typing import NamedTuple

import numpy as np

from .._jit import inline


class EpsilonGreedy(NamedTuple):
    """With probability ε any available action, and otherwise any of those with the best score."""

    score: np.ndarray
    best: float
    ties: int  # how many actions have the best score
    explore: float  # the probability of each available action,
    exploit: float  # and what each of the best has on top of that
    span: range  # where to look for the best actions: at the only one, or else at all


@inline
def highest(score: np.ndarray) -> float:
    """The best score of an available action."""
    best = -math.inf
    for a in range(len(score)):
        if score[a] > best:
            best = score[a]
    return best


@inline
def epsilon_greedy(score: np.ndarray, epsilon: float) -> EpsilonGreedy:
    """The ε-greedy policy for these scores."""
    best = highest(score)
    ties = available = place = 0
    for a in range(len(score)):
        if score[a] == best:
            ties += 1
            place += a  # if there is no tie, this is the argmax
        available += not math.isnan(score[a])
    span = range(place, place + 1) if ties == 1 else range(len(score))
    return EpsilonGreedy(score, best, ties, epsilon / available, (1 - epsilon) / ties, span)


@inline
def is_greedy(policy: EpsilonGreedy, a: int) -> bool:
    """Equation 4: whether a is an argmax."""
    return policy.score[a] == policy.best


@inline
def probability(policy: EpsilonGreedy, a: int) -> float:
    """π(a): how often the team intends a."""
    if math.isnan(policy.score[a]):
        return 0.0
    return policy.explore + policy.exploit if is_greedy(policy, a) else policy.explore
