"""Number a game's states from the best outwards. Sweeps in that order take good news across a grid at once."""

import numpy as np

from .._jit import inline, kernel
from ..problems.mdp import Table
from .game import Game


def well_mixed(table: Table, S: int) -> bool:
    """Whether five steps reach most states, or hundreds, as they do in a random graph and not on a grid."""
    first = table.first[:: table.n_actions]
    reached = {S // 3, S // 2}
    for _ in range(5):
        for s in list(reached):
            reached.update(table.after[first[s] : first[s + 1]][:100].tolist())
            if len(reached) > min(0.9 * S, 500):
                return True
    return False


def renumbered(game: Game, promise: np.ndarray) -> tuple[Game, np.ndarray]:
    """The same game, whose table now runs outwards from the states of most `promise`; and each state's new number.

    It is for sweeping straight through memory, and not for sampling.
    """
    S, _, A = game.shape
    table = game.table
    model = game.model
    order, place = np.full((2, S), S, np.uint32)
    links = np.zeros((S + len(table.after), 2), np.uint32)
    outwards(table, promise, np.argsort(-promise, kind="stable"), links, order, place)

    first = np.zeros_like(table.first)
    first[1:] = np.diff(table.first).reshape(S, A).take(order, 0).cumsum()
    shift = table.first[order * A].astype(int) - first[:-1:A]
    old = np.arange(first[-1]) + shift.repeat(np.diff(first[::A]))

    def moved(array: np.ndarray, axis: int) -> np.ndarray:
        return array.take(order, axis) if array.shape[axis] > 1 else array

    return game._replace(
        table=table._replace(
            first=first,
            probability=table.probability.take(old),
            after=place.take(table.after.take(old)),
            ends=table.ends.take(old),
        ),
        rewards=moved(game.rewards, 0),
        model=model._replace(chance=moved(model.chance, 1), weights=moved(model.weights, 0)),
        policy=moved(game.policy, 2),
    ), place


@kernel
def outwards(
    table: Table, promise: np.ndarray, seeds: np.ndarray, links: np.ndarray, order: np.ndarray, place: np.ndarray
) -> None:
    """Fill `order` breadth first, against the arrows: from the first `seeds`, then from the first that are left.

    Row s of `links` starts a linked list of the states that lead to s. Each later row is (state, next row).
    """
    A = table.n_actions
    n = len(order)
    for s in range(n):
        for i in range(table.first[s * A], table.first[s * A + A]):
            head = links[table.after[i]]
            if not table.ends[i] and (not head[1] or links[head[1], 0] != s):
                links[n, 0] = s
                links[n, 1] = head[1]
                head[1] = n
                n += 1
    n = done = 0
    level = np.inf
    for seed in seeds:
        while promise[seed] < level and done < n:  # seeds of equal promise start together
            link = links[order[done], 1]
            while link:
                n = enlist(links[link, 0], order, place, n)
                link = links[link, 1]
            done += 1
        level = promise[seed]
        n = enlist(seed, order, place, n)


@inline
def enlist(s: int, order: np.ndarray, place: np.ndarray, n: int) -> int:
    """Make s the n-th in `order`, unless it has its place already. Gives the new length."""
    if place[s] < n:
        return n
    order[n] = s
    place[s] = n
    return n + 1
