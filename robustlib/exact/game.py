"""A problem under a control model is a game. These are the compiled loops that solve and evaluate it.

A node is a state and the last controller, numbered s·M + σ. Column σ′·A + x of Q is the value of executing x with σ′
on record. An axis marked |1 has length 1 when nothing depends on it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._jit import assume, inline, kernel
from .._threads import budgets
from ..binding import Model
from ..checks import fits
from ..method.controllers import Situation, spread
from ..method.values import worth
from ..problems.mdp import FAILS, Table
from ..sampling import situation


class Game(NamedTuple):
    table: Table
    rewards: np.ndarray  # (S, A) the mean reward; NaN if the action is unavailable
    model: Model  # whose `chance` has time, T|1, as its first axis
    policy: np.ndarray  # (T|1, M|1, S, A) probabilities; the last axis is empty if the team plays its best
    shape: tuple[int, int, int]  # S, M, A
    best: np.ndarray = np.zeros((0, 0), int)  # (S, M): the team's actions for `freeze`, if it has no policy
    layer: tuple[int, int] = (0, 1)  # the first σ to work on, and the step to the next: (σ, M) leaves the others alone


class Values(NamedTuple):
    """A game's values. Each array keeps time t at t modulo its length, so a `v` of length 1 changes in place."""

    v: np.ndarray  # (T + 1, S, M): +inf where it is unbounded, and NaN where it has no limit
    q: np.ndarray  # (T, S, M·A)
    score: np.ndarray  # (T, S, M·A): what each intention is worth, if the team plays its best
    best: np.ndarray  # (T, S, M): the intention with the highest score
    error: float = 0.0  # how far off the values may be
    ranks: np.ndarray | None = None  # what attackers minimise in place of Q, whose ties may hide a loop
    trap: int | None = None  # a state in which the team loses for ever, if it can get there from the start


class Chain(NamedTuple):
    """What is left of a game once both sides have chosen: a Markov chain, as sparse rows."""

    first: np.ndarray  # node i has entries first[i] to first[i + 1] − 1
    after: np.ndarray  # the next node
    probability: np.ndarray
    mix: np.ndarray  # (M·A,) room for `spread`
    reward: np.ndarray  # for each node: the mean reward,
    ends: np.ndarray  # the chance that the episode ends,
    fails: np.ndarray  # and that it ends in failure


def blank_values(game: Game, times: int) -> Values:
    """Room for so many time steps."""
    S, M, A = game.shape
    fits("this game", 32, steps=times, states=S, controllers=M, joint_actions=A)
    q, score = np.empty((2, times, S, M * A))
    return Values(np.zeros((times + 1, S, M)), q, q if game.model.alone else score, np.zeros((times, S, M), int))


def blank_chain(game: Game) -> Chain:
    """Room for any chain of this game."""
    S, M, A = game.shape
    heirs = min(M, 2 * successions(game).sum(axis=1).max())  # the σ′ that can follow one σ
    n = M * heirs * len(game.table.after)
    fits("this game", 12, outcomes=n)
    first = np.zeros(S * M + 1, np.uint32)
    return Chain(first, np.empty(n, np.uint32), np.empty(n), np.zeros(M * A), *np.empty((3, S * M)))


@inline
def stage(game: Game, t: int, s: int, last: int) -> tuple[np.ndarray, Situation]:
    """At one node and time: the chance of each intention, and who may take over."""
    chance = game.model.chance
    policy = game.policy
    model = Model(chance[t * (len(chance) > 1)], *game.model[1:])
    return policy[t * (len(policy) > 1), last * (policy.shape[1] > 1), s], situation(model, s, last)


@inline
def varies(game: Game, q: np.ndarray) -> bool:
    """Whether each time step has a Q, a control model or a policy of its own."""
    return len(q) > 1 or len(game.model.chance) > 1 or len(game.policy) > 1


@inline
def back_up(game: Game, t: int, values: Values) -> float:
    """Back up every node at time t. Gives the largest change."""
    S, M, A = game.shape
    first, stride = game.layer
    table = game.table
    later = values.v[(t + 1) % len(values.v)]
    v = values.v[t % len(values.v)]
    now = t % len(values.q)
    change = 0.0
    for s in range(S):
        q = values.q[now, s]
        for heir in range(first, M, stride):
            for x in range(A):  # Q(s, σ′, x) = E[r + γ V(s′, σ′)]
                row = np.uint32(s * A + x)
                future = 0.0
                for i in range(table.first[row], table.first[row + 1]):
                    if not table.ends[i]:
                        future += table.probability[i] * later[table.after[i], heir]
                q[heir * A + x] = game.rewards[s, x] + table.gamma * future
        for last in range(first, M, stride):
            intends, control = stage(game, t, s, last)
            if len(intends):
                value = 0.0
                for a, share in enumerate(intends):
                    if share > 0:
                        value += share * worth(q, control, a)
            else:
                value, choice = -np.inf, 0
                for a in range(A):
                    score = q[a]
                    if not game.model.alone:
                        values.score[now, s, last * A + a] = score = worth(q, control, a)
                    choice = a if score > value else choice  # written so that the processor has no branch to guess
                    value = score if score > value else value
                values.best[now, s, last] = choice
            change = max(change, abs(value - later[s, last]))
            v[s, last] = value
    return change


@kernel
def sweep(game: Game, start: int, stop: int, values: Values) -> float:
    """Back up at times start − 1 down to `stop`. Gives the last change, or infinity if each time is different.

    After a change of 0, earlier times could change nothing, and are skipped.
    """
    for t in range(start - 1, stop - 1, -1):
        if game.model.alone and not game.policy.shape[3]:  # a second copy, without σ, is a third faster
            assume((game.shape[1], values.v.shape[2]) + game.layer, (1, 1, 0, 1))  # type: ignore[call-arg]
            change = back_up(game, t, values)
        else:
            change = back_up(game, t, values)
        if varies(game, values.q):
            change = np.inf
        if change == 0:
            break
    return change


def stretches(game: Game, horizon: int) -> Iterator:
    """Cut the time up to the horizon into (start, stop) pairs that are short enough for one call of a kernel."""
    length = 1 + 2_000_000 // (game.shape[1] * len(game.table.after))
    for start, _ in zip(range(0, horizon, length), budgets()):
        yield start, min(start + length, horizon)


@kernel
def freeze(game: Game, t: int, plan: np.ndarray, chain: Chain) -> None:
    """Fill `chain`: the team plays its policy or else `best`, and worst-case attackers minimise `plan` (S, M·A)."""
    S, M, A = game.shape
    first, stride = game.layer
    mix = chain.mix
    n = np.uint32(0)
    for node in range(first, S * M, stride):
        chain.first[node] = n
        chain.reward[node] = chain.ends[node] = chain.fails[node] = 0.0
        if game.model.alone and not game.policy.size:  # the same as below, but faster
            n = extend(game, chain, node, n, node * A + game.best[node, 0], 0, 1.0)
        else:
            s, last = divmod(node, M)
            intends, control = stage(game, t, s, last)
            for a in range(A):
                share = intends[a] if len(intends) else a == game.best[s, last]
                if share > 0:
                    spread(plan[s], control, a, share, mix)
            for heir, x in np.ndindex(M, A):
                column = heir * A + x
                if mix[column] > 0:
                    n = extend(game, chain, node, n, s * A + x, heir, mix[column])
                    mix[column] = 0.0
        chain.first[node + 1] = n


@inline
def extend(game: Game, chain: Chain, node: int, n: np.uint32, row: int, heir: int, share: float) -> np.uint32:
    """Add `share` of a row of the table to the chain, which has n entries so far. Gives how many it then has."""
    table = game.table
    chain.reward[node] += share * game.rewards.flat[row]
    for i in range(table.first[row], table.first[row + 1]):
        p = share * table.probability[i]
        if table.ends[i]:
            chain.ends[node] += p
            chain.fails[node] += p * (table.ends[i] == FAILS)
        else:
            chain.after[n] = table.after[i] * game.shape[1] + heir
            chain.probability[n] = p
            n = np.uint32(n + 1)
    return n


@kernel
def expect(game: Game, plan: np.ndarray, key: np.ndarray, means: np.ndarray, mix: np.ndarray) -> None:
    """means[s, σ, a]: the mean of `key` over what is executed if the team intends a, and attackers minimise `plan`."""
    for s, last, a in np.ndindex(game.shape):
        _, control = stage(game, 0, s, last)
        spread(plan[s], control, a, 1.0, mix)
        total = 0.0 * plan[s, a]  # NaN if a is unavailable
        for column in control.moves[:, a].flat:
            if mix[column] > 0:
                total += mix[column] * key[s, column]
                mix[column] = 0.0
        means[s, last, a] = total


def origins(table: Table) -> np.ndarray:
    """The state from which each outcome comes."""
    counts = np.diff(table.first[:: table.n_actions])
    return np.arange(len(counts)).repeat(counts)


def successions(game: Game) -> np.ndarray:
    """(M, K): which controllers can ever follow each σ."""
    return game.model.chance.max(axis=(0, 1, 3)) > 0
