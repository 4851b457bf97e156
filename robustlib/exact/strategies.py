"""Exact values by strategy iteration: the attackers answer the team's policy, and the team improves on that answer.

With γ = 1, choices are compared as γ → 1 would compare them: by gain (the reward per step, in the long run), then by
bias (the total), then by timing, which finds the loops of zero reward (Veinott, On finding optimal policies in
discrete dynamic programming with no discounting). The attackers' strategy is a ranking of each state's columns of Q.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._threads import budgets
from .chains import TOO_SLOW, Markov, distances
from .game import Game, Values, blank_chain, expect, freeze, origins, sweep

ROUNDING = 2e-15


def ranked(keys: list) -> np.ndarray:
    """Ranks within each row, by the first key, then the next. Numbers within their rounding share a rank.

    A key is a pair of arrays: the numbers to compare, and how far rounding may have moved each.
    """
    rank = 0 * keys[0][0]  # NaN where unavailable, which sorts last
    rows = np.arange(len(rank))[:, None]
    for key, noise in keys:
        order = np.lexsort((key, rank))
        lower = rows, order[:, :-1]
        upper = rows, order[:, 1:]
        apart = (rank[upper] > rank[lower]) | (key[upper] - key[lower] > noise[upper] + noise[lower])
        rank[upper] = apart.cumsum(axis=1) + 0 * rank[upper]
    return rank


def checksum(*arrays: np.ndarray) -> tuple:
    return tuple(hash(array.tobytes()) for array in arrays)


class Verdict:
    """What one pair of strategies is worth, at each node."""

    def __init__(self, markov: Markov, reward: np.ndarray) -> None:
        self.markov = markov
        self.reward = reward
        self.drift = drift = markov.drift(reward)
        self.falls = markov.reaches(drift < 0)
        self.rises = markov.reaches(drift > 0)
        self.gain = gain = markov.total(0, drift)
        self.bias = bias = markov.bias(reward - gain)
        self.fine, self.error = markov.remainder(reward - gain, bias)
        unbounded = self.rises & (gain >= -1e-9 * abs(drift).max(initial=0))
        self.values = np.select([unbounded, self.falls], [np.inf, -np.inf], bias)


def comparisons(game: Game, averages: Any, free_loops: bool) -> Callable:
    """A function from a verdict to the keys by which it compares the columns of Q."""
    table = game.table
    S, M, A = game.shape
    state = origins(table)
    reward = table.reward[:, None]
    going = table.gamma * (table.ends == 0)[:, None]
    # Rewards that cancel round a loop do so only within rounding, and the loop must still look free.
    dust = 1e-13 * reward.max(where=going > 0, initial=0) * free_loops

    def mean(x: np.ndarray) -> np.ndarray:
        """From a number for each outcome and σ′ to their mean for each column of Q, with NaN where unavailable."""
        means = (averages @ x).reshape(S, A, M).swapaxes(1, 2) + 0 * game.rewards[:, None]
        return means.reshape(S, -1)

    def ahead(x: np.ndarray, at_end: float = 0) -> np.ndarray:
        """The mean of x at the next node."""
        return mean(going * x.reshape(S, M)[table.after] + (1 - going) * at_end)

    def keys(verdict: Verdict, timing: bool) -> list:
        markov = verdict.markov
        drift = verdict.drift
        falls = verdict.falls
        bias = verdict.bias
        found = []
        if drift.any():
            # However unlikely an endless loss is, its gain must not underflow to 0.
            size = np.maximum(markov.total(0, abs(drift)), 1e-200 * (falls | verdict.rises))
            gain = np.where(falls == verdict.rises, verdict.gain, np.where(falls, -size, size))
            found.append((ahead(gain), 1e-13 * ahead(size)))
            if drift.max() <= 0:  # and a slim chance of escaping one would be lost in the gain's rounding
                escape = ahead(markov.total(markov.leak, drift == 0), at_end=1)
                found.append((escape, 1e-13 * escape))

        # Q − V, from differences of the bias, which stay exact when it is huge.
        scale = abs(verdict.reward).max()
        here = bias[state * M, None]
        step = going * (bias.reshape(S, M)[table.after] - here)
        lost = (1 - going) * here
        advantage = mean(reward - lost + step) + ahead(verdict.fine)
        terms = abs(reward) + abs(lost) + np.minimum(abs(here), scale) + abs(step)
        noise = ROUNDING * mean(terms) + 1e-20 * min(scale, 1)
        noise += dust + 2 * verdict.error.reshape(S, M).max(axis=1, keepdims=True)
        if not free_loops:  # where every step costs, only escape can mend −inf
            noise[ahead(falls) > 0] = 1e300
        found.append((advantage, noise))

        if free_loops and timing:
            later = markov.bias(-bias)
            found.append((ahead(later), 1e-13 * (ahead(abs(later)) + abs(bias).max() + scale)))
        return found

    return keys


def repeat(assess: Callable, improve: Callable) -> Verdict:
    """Improve until the same strategy comes again. Rounding may lead it in a circle, if no value changes.

    `assess()` gives a checksum of the strategy, and the verdict on it.
    """
    seen: dict = {}
    while True:
        mark, verdict = assess()
        if mark in seen:
            break
        finite = np.isfinite(verdict.values)
        seen[mark] = verdict.values[finite].sum(), finite.sum()
        improve(verdict)
    totals, counts = np.transpose(list(seen.values())[list(seen).index(mark) :])
    if np.ptp(counts) or np.ptp(totals) > 1e-7 + 1e-12 * abs(totals[0]):
        raise ValueError(TOO_SLOW)
    return verdict


def finish(game: Game, guess: Values, free_loops: bool) -> Values:
    """Start from the choices in `guess`, and improve them until neither side can do better."""
    table = game.table
    S, M, A = game.shape
    best = guess.best[0]
    plan = guess.q[0]
    game = game._replace(best=best)
    chain = blank_chain(game)
    averages = sparse.csr_array((table.probability, np.arange(len(table.after)), table.first))  # over each row
    stakes = (averages @ abs(table.reward)).reshape(S, A)
    keys = comparisons(game, averages, free_loops)
    order = plan.argsort(kind="stable").argsort() + 0 * plan  # the plan, without ties
    rounds = zip(range(500 + min(20 * plan.size, 40_000_000 // plan.size)), budgets())
    latest: Any = None, None

    def judge() -> tuple:
        nonlocal latest
        freeze(game, 0, order, chain)
        n = chain.first[-1]
        mark = checksum(chain.first, chain.after[:n], chain.probability[:n], chain.reward)
        if mark != latest[0]:
            if not next(rounds, None):
                raise ValueError("the policy keeps changing, round after round: use a smaller gamma, or a horizon")
            reward = chain.reward.copy()
            freeze(game._replace(rewards=stakes), 0, order, chain)
            reward[abs(reward) <= ROUNDING * chain.reward] = 0  # a fair bet, repeated for ever, must not drift
            latest = mark, Verdict(Markov(chain, table.gamma), reward)
        return latest

    def improve_attack(verdict: Verdict) -> None:
        nonlocal plan, order
        if game.model.contested:
            plan = ranked(keys(verdict, timing=True))
            order = np.lexsort((order, plan)).argsort() + 0 * plan  # a tie keeps the old choice

    def intended(key: np.ndarray) -> np.ndarray:
        means = np.empty(game.shape)
        expect(game, order, key, means, chain.mix)
        return means.reshape(-1, A)

    def improve_team(verdict: Verdict) -> None:
        if game.policy.size or verdict.values.max() == np.inf:  # that settles it
            return
        timing = verdict.bias.min() < 0  # else no free loop can help it
        rank = ranked([(-intended(key), intended(noise)) for key, noise in keys(verdict, timing)])
        beaten = rank[np.arange(best.size), best.flat] > 0
        best.flat[beaten] = np.nanargmin(rank[beaten], axis=1)

    verdict = repeat(lambda: (checksum(best), repeat(judge, improve_attack)), improve_team)

    markov = verdict.markov
    v = verdict.values
    v[markov.reaches(markov.swings(verdict.reward) & (verdict.drift == 0)) & np.isfinite(v)] = np.nan
    chooses = game.model.contested or not game.policy.size  # then the choices must rest on numbers that can be trusted
    if chooses and (markov.total(verdict.error * np.isfinite(v)) > np.fmax(1e-7, 1e-11 * abs(v))).any():
        raise ValueError(TOO_SLOW)
    trap = None
    if verdict.falls[table.starts * M].any():
        sinks = markov.roots[verdict.drift < 0]
        trap = sinks[distances(markov.P, table.starts * M)[sinks].argmin()] // M
    v = v.reshape(1, S, M)
    sweep(game, 1, 0, guess._replace(v=v.repeat(2, axis=0), best=guess.best.copy()))  # for Q and the scores
    return guess._replace(v=v, error=0.0, ranks=plan[None], trap=trap)
