"""How a policy's episodes end: the chance of failing, and that of not finishing."""

import numpy as np

from .._jit import kernel
from .game import Chain, Game, blank_chain, freeze, stretches, varies
from .match import Match

NEGLIGIBLE = 1e-40  # a chance that is dropped, so that an episode is at some point surely over


def fate(match: Match, trial: int) -> list[float]:
    """The return (if there is a horizon), the chance of failing, and the chance of not finishing."""
    game, plan = match.opposed(trial)
    S, M, _ = game.shape
    chain = blank_chain(game)
    mass = np.zeros((2, S * M))
    mass[0, ::M] = match.problem.start
    totals = np.zeros(3)
    if match.horizon:
        for start, stop in stretches(game, match.horizon):
            flow(game, start, stop, plan, chain, mass, totals)
            if not totals[2]:
                break
    else:
        from .chains import Markov  # it needs SciPy, which is slow to import

        freeze(game, 0, plan[0], chain)
        markov = Markov(chain, gamma=1.0)
        totals[1:] = (mass[0] * [markov.total(chain.fails), markov.total(0, at_roots=1)]).sum(axis=1)
    totals[1:] = totals[1:].clip(0, 1)
    return totals.tolist()


@kernel
def flow(game: Game, start: int, stop: int, q: np.ndarray, chain: Chain, mass: np.ndarray, fate: np.ndarray) -> None:
    """Push the chance of being at each node, mass[t % 2], from time `start` to `stop`, and add up its `fate`."""
    for t in range(start, stop):
        if t == 0 or varies(game, q):
            freeze(game, t, q[t % len(q)], chain)
        now = mass[t % 2]
        then = mass[1 - t % 2]
        reward = fails = left = 0.0
        for node, here in enumerate(now):
            now[node] = 0.0
            if here > NEGLIGIBLE:
                reward += here * chain.reward[node]
                fails += here * chain.fails[node]
                for i in range(chain.first[node], chain.first[node + 1]):
                    moves = here * chain.probability[i]
                    then[chain.after[i]] += moves
                    left += moves
        fate[0] += game.table.gamma ** float(t) * reward
        fate[1] += fails
        fate[2] = left
        if not left:
            break
