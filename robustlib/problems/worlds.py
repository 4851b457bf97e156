"""Grid worlds: the paper's puddle world, the 4×3 world of the lecture slides, and Sutton and Barto's cliff."""

from pathlib import Path
from typing import Any

import numpy as np

from ..checks import floats, fraction
from .maps import read_map
from .mdp import MDP
from .outcomes import check_size

PUDDLE_MAP = """\
S.........
..........
...PP.....
.P..P.....
.P........
......PP..
...PP..P..
....P.....
..........
.........G
"""
COMPASS = [(-1, 0), (0, 1), (1, 0), (0, -1)]  # up, right, down, left


class GridWorld(MDP):
    """An MDP whose states are the cells of a map, numbered row·width + col from the top left."""

    grid: np.ndarray  # (height, width) letters: S start, G goal, P puddle, # wall, . dry, + and - the 4×3 exits
    moves: list  # each action's (down, right)

    def _repr_png_(self) -> bytes | None:
        from ..plots import picture

        return picture(self)


def _destinations(grid: np.ndarray, moves: Any) -> np.ndarray:
    """(S, moves): where each move leads. The edge stops one coordinate, and a wall stops the whole move."""
    cells = np.argwhere(grid)[:, None]
    after = np.ravel_multi_index((cells + moves).T, grid.shape, mode="clip").T
    return np.where(grid.flat[after] == "#", np.arange(grid.size)[:, None], after)


def _world(grid: np.ndarray, moves: list, P: Any, R: Any, fails: str, **settings: Any) -> GridWorld:
    """The episode starts on S. It ends at a goal, and in failure on the letter `fails`. Nothing leaves a wall."""
    cells = grid.ravel()
    terminal = np.isin(cells, list("G+#"))
    world = GridWorld(P, R, start=cells == "S", terminal=terminal, failure=cells == fails, **settings)
    world.grid = grid
    world.moves = list(moves)
    return world


def puddle_world(map: str | Path | None = None, *, gamma: float = 1.0, slip: float = 0.0) -> GridWorld:
    """The paper's world, or your own `map` as text or a `Path`: S start, G goal, P puddle, . dry, # wall.

    The action is 2·right + down. With probability `slip` a uniformly drawn move is made instead.
    """
    from scipy.sparse import eye_array, kron

    grid = read_map(PUDDLE_MAP if map is None else map)
    moves = [(0, 0), (1, 0), (0, 1), (1, 1)]
    slips = (1 - fraction("slip", slip)) * np.eye(4) + slip / 4
    check_size(grid.size * (16 if slip else 4))
    identity = eye_array(grid.size, format="csr")
    P = kron(identity, slips, "csr") @ identity[_destinations(grid, moves).ravel()]  # slip, then move
    R = P.copy()
    R.data = np.where(grid.flat[P.indices] == "P", -1000, -1)
    return _world(grid, moves, P, R, "P", gamma=gamma, actions=(2, 2))


def four_by_three(step_reward: float = -0.04, gamma: float = 1.0) -> GridWorld:
    """The slides' world. Actions 0 to 3 are up, right, down and left; state 5 is the wall, and 8 the start."""
    grid = np.array([list(row) for row in ["...+", ".#.-", "S..."]])
    R = floats("step_reward", [{"+": 1, "-": -1, "#": 0}.get(letter, step_reward) for letter in grid.flat])
    slips = [np.roll([0.8, 0.1, 0, 0.1], a) for a in range(4)]
    P = slips @ np.eye(12)[_destinations(grid, COMPASS)]
    return _world(grid, COMPASS, P, R, "-", gamma=gamma)


def cliff_walk(gamma: float = 1.0) -> GridWorld:
    """Sutton and Barto's Example 6.6: the cliff (P) pays −100 and leads back to S. Actions: up, right, down, left."""
    grid = np.array([list(row) for row in ["." * 12] * 3 + ["SPPPPPPPPPPG"]])
    after = _destinations(grid, COMPASS)
    falls = grid.flat[after] == "P"
    P = np.eye(48)[np.where(falls, 36, after)]
    return _world(grid, COMPASS, P, np.where(falls, -100, -1), fails="", gamma=gamma)
