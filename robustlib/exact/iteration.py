"""A game's values: by backward induction, or by modified policy iteration until a bound proves them right.

One backup that changes no value by more than δ puts them all within δ·`duration` of the truth. All else here is only
a way to get there soon. Where no such bound holds, or it comes too slowly, strategies.py finishes the job exactly.
"""

from collections.abc import Callable

import numpy as np

from .._jit import kernel
from .._threads import budgets
from .game import Chain, Game, Values, blank_chain, blank_values, freeze, origins, stretches, successions, sweep
from .order import renumbered, well_mixed

TOLERANCE = 4e-7  # for the values, and as much again for those of their greedy policy
PATIENT = 0.999  # a γ beyond which discounting alone bounds too little


@kernel
def shortcut(game: Game, chain: Chain) -> None:
    """Let each node that leads to itself go at once to where repeated backups would take it."""
    first, stride = game.layer
    for node in range(first, len(chain.reward), stride):
        entries = range(chain.first[node], chain.first[node + 1])
        stays = 0.0
        for i in entries:
            stays += game.table.gamma * chain.probability[i] * (chain.after[i] == node)
        if 0 < stays < 0.9999:
            chain.reward[node] /= 1 - stays
            for i in entries:
                chain.probability[i] *= (chain.after[i] != node) / (1 - stays)


@kernel
def relax(game: Game, chain: Chain, v: np.ndarray, spare: np.ndarray, sweeps: int) -> None:
    """Back up the chain's values from `v` to `spare` and back again; or in place (Gauss-Seidel), if they are one."""
    first, stride = game.layer
    for _ in range(sweeps):
        for node in range(np.uint64(first), np.uint64(len(v)), np.uint64(stride)):
            future = 0.0
            for i in range(chain.first[node], chain.first[node + np.uint64(1)]):
                future += chain.probability[i] * v[chain.after[i]]
            spare[node] = chain.reward[node] + game.table.gamma * future
        v, spare = spare, v


def still_to_come(before: np.ndarray, step: np.ndarray, gamma: float, endless: bool) -> np.ndarray | float:
    """The sum of all further changes, if the last two show them to shrink by a ratio."""
    if endless and gamma <= PATIENT:  # they are soon the same everywhere, and the ratio is γ
        return step.mean() * gamma / (1 - gamma)
    ratio = step.sum() / (before.sum() or 1)
    steady = abs(step - ratio * before).max() < 0.1 * (0.9999 - ratio) * abs(step).max()
    return step * ratio / (1 - ratio) if steady else 0


def iterate(game: Game, values: Values, duration: Callable) -> Values:
    """Alternate one backup with sweeps of the chain that it chooses, until the error is small."""
    S, M, A = game.shape
    table = game.table
    chain = blank_chain(game)
    v = values.v[0].ravel()
    spare = values.v[-1].ravel()
    in_place = len(values.v) == 1
    pairs = (1 + A // 3) * (1 if game.model.alone else 3)  # of sweeps: the dearer a backup, the more of them
    tolerance = TOLERANCE if S > 1000 else 1e-10  # a small problem gets more digits for free
    # The narrower a problem, the cheaper it is to solve exactly, and the sooner we give up.
    width = np.ptp(table.after[len(table.after) // 2 :][: 20 * A])
    # If σ never falls, as with a budget, each σ can be settled alone once the higher ones are.
    falls = M == 1 or np.tril(successions(game), -1).any()
    layers = [] if falls else [(last, M) for last in reversed(range(M))]

    for first, stride in [*layers, game.layer]:
        part = game._replace(layer=(first, stride), best=values.best[0])
        layer = values.v[..., first::stride]
        for turn, _ in zip(range(20 + min(width, 80)), budgets()):
            seen = part
            if not (turn or spare.any()):  # while V is 0 there is no need to look ahead
                seen = part._replace(table=table._replace(first=np.zeros_like(table.first)))
            change = sweep(seen, 1, 0, values)
            size = abs(layer[0]).max()
            rounding = 4e-16 * size + 1e-300
            error = (change + rounding) * duration(size)
            if error < tolerance * min(size, 1) or change <= 3 * rounding:
                break
            freeze(part, 0, values.q[0], chain)
            if in_place:
                shortcut(part, chain)
                relax(part, chain, v, v, 2 * (pairs + turn // 3))
            else:
                relax(part, chain, v, spare, 2 * (pairs // 4 + turn))
                before = layer[0] - layer[1]
                relax(part, chain, v, spare, 1)
                endless = stride == 1 and not chain.ends.any()
                layer[1] += still_to_come(before, layer[1] - layer[0], table.gamma, endless)
        else:
            error = np.inf
    return values._replace(error=error)


def approach(game: Game, duration: Callable) -> Values:
    """Start low, and iterate in the way that suits the size and shape of the game."""
    S, M, A = game.shape
    table = game.table
    values = blank_values(game, 1)
    v = values.v
    v[:] = min(np.nanmin(game.rewards), 0) * min(duration(np.inf), 10 * S + 1000)
    in_place = values._replace(v=v[1:])  # with one row, V changes as it is swept
    if M * (len(table.after) + S * game.model.moves.size) < 10_000:
        # Plain backups settle most small problems, and then nothing more has to be compiled.
        sweep(game, 500, 0, in_place)
        return iterate(game, values, duration)
    if S > 100 and well_mixed(table, S):  # no order is better than another
        return iterate(game, values, duration)
    if S < A and S < 100:  # there is little to put in order, and a long table to copy
        return iterate(game, in_place, duration)

    sweep(game, 1, 0, values)
    game, place = renumbered(game, promise=v[0, :, -1].copy())
    if table.gamma > PATIENT:  # where the news has not yet come, a slope shows the way
        v[1] -= 100 * np.nanmax(abs(game.rewards)) * np.arange(S)[:, None]
    values = iterate(game, in_place, duration)
    arrays = [array.take(place, 1) for array in values[:4]]
    return Values._make([*arrays, *values[4:]])


def settle(game: Game, horizon: int | None, keep: bool = True) -> Values:
    """The values of a game. With a horizon, those of every time step if we `keep` them, and else of the first."""
    if horizon:
        values = blank_values(game, horizon if keep else 1)
        for start, stop in stretches(game, horizon):  # backward induction
            if not sweep(game, horizon - start, horizon - stop, values):
                break
        return values

    table = game.table
    gamma = table.gamma
    cost = prize = 0.0  # the least that a step costs, and the most that the last one pays
    if gamma > PATIENT:
        state = origins(table)
        busy = np.bincount(state, (table.after != state) | (table.reward != 0)) > 0
        ends = (table.ends > 0) | ~busy[table.after]  # to stay for ever at no cost is to end
        table = table._replace(ends=ends.view(np.uint8))
        cost = -table.reward.max(where=~ends, initial=-1e100)
        prize = table.reward.max(where=ends, initial=0)

    def duration(size: float) -> float:
        """No good policy takes more steps, if |V| is below `size`: they are discounted, or else each has a cost."""
        discounted = 1 / (1 - gamma) if gamma < 1 else np.inf
        return min(discounted, 2 + (prize + size) / cost) if cost > 0 else discounted

    free_loops = gamma == 1 and cost <= 0
    if free_loops:  # with no bound the iteration is only a first guess, and a slight discount makes that hurry
        table = table._replace(gamma=1 - 1e-7)
    values = approach(game._replace(table=table), duration)
    if values.error <= TOLERANCE:
        return values

    from .strategies import finish  # it needs SciPy, which is slow to import

    return finish(game, values, free_loops)
