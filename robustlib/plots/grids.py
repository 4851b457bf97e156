"""Grid worlds, with policies, values, paths and attackers drawn on them."""

import io
from functools import partial
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array

from ..problems.mdp import MDP
from . import paths
from .looks import minus

FILLS = dict(P="#14306B", C="#14306B", G="#A9DCC3") | {"#": "#6E6E6E", "+": "#A9DCC3", "-": "#F2B5A0"}
HEAT = ListedColormap(colormaps["YlOrBr"](range(5, 133)))


def panels(world: Any, n: int) -> list[Axes]:
    """The axes of a new figure with room for `n` pictures of a grid world, in as many rows as its shape needs."""
    height, width = getattr(world, "grid", world).shape
    cell = min(0.95, 4 / (height * width) ** 0.5, 8 / height, 11 / width)  # in inches
    across = max(cell * width, 2.8)  # so that a title fits
    rows = ceil(n / (12.5 // across))
    columns = ceil(n / rows)
    figure = plt.figure(figsize=(columns * across + 0.5, rows * (cell * height + 0.5)), layout="constrained")
    return [figure.add_subplot(rows, columns, i + 1) for i in range(n)]


def draw_world(
    world: Any,
    *,
    policy: Any = None,
    values: Any = None,
    heat: Any = None,
    path: Any = None,
    ax: Axes | None = None,
    title: str = "",
    norm: Any = None,
    colorbar: str | None = None,
    digits: int | None = None,
    grid: Any = None,
    moves: Any = None,
) -> Axes:
    """Draw a grid world, with any of these on it.

    `policy`: an arrow for every tied action, and a ring for "stay". It is a Policy (its first step, if it has a
    time axis), one action per state, or (S, A) probabilities or Q-values, of which the largest are drawn, and no NaN.
    `values`: (S,) numbers, printed with `digits` decimals. `path`: states, striped.
    `heat`: (S,) numbers as colours, scaled by Matplotlib's `norm` (such as "log"); `colorbar` labels their key.

    Any other problem needs a `grid`, rows of one letter a state (S start, G goal, P puddle, C cliff, # wall, . dry),
    and `moves`, each action's (down, right). Where cells are too small for them, values become a heat map and
    arrows are left out.
    """
    grid = getattr(world, "grid", ()) if grid is None else grid
    grid = np.array([*map(list, grid.split() if isinstance(grid, str) else grid)])
    moves = getattr(world, "moves", ()) if moves is None else moves
    if grid.size != world.n_states:
        raise ValueError(f"to draw {world!r}, pass grid= (a letter per state) and moves= ((down, right) per action)")
    height, width = grid.shape
    ax = ax or panels(grid, 1)[0]
    size = min(np.divide(ax.bbox.size, [width, height])) * 72 / ax.figure.dpi  # of a cell, in points
    centres = np.fliplr(np.argwhere(grid))  # (S, 2): x and y
    live = ~(world.terminal | np.isin(grid.flat, list(FILLS)))
    if size < 13 and heat is None:
        heat = values
        colorbar = "value"

    if heat is not None:
        heat = np.where(live, np.reshape(heat, grid.size), np.nan).reshape(grid.shape)
        image = ax.imshow(heat, cmap=HEAT, norm=norm)
        image.set_data(heat.clip(*image.get_clim()))  # or an infinite number would be left blank
        if colorbar:
            ax.figure.colorbar(image, ax.inset_axes((1.03, 0, 0.4 / width, 1))).set_label(colorbar, parse_math=False)
    ax.imshow(to_rgba_array([FILLS.get(letter, "none") for letter in grid.flat]).reshape(height, width, 4))
    if size > 4:
        ax.set(xticks=np.arange(0.5, width), yticks=np.arange(0.5, height))
        ax.grid(color="#00000022", linewidth=0.6)
    ax.tick_params(length=0, label1On=False)
    for s in set(() if path is None else path):
        ax.add_patch(plt.Rectangle(centres[s] - 0.5, 1, 1, fill=False, color="#1F5C8B88", hatch="////"))

    write: Any = partial(ax.text, ha="center", va="center_baseline", in_layout=False, parse_math=False)
    for s, letter in enumerate(grid.flat):
        if letter not in ".PC# ":
            label = minus(f"{letter}1") if letter in "+-" else letter
            write(*centres[s] - 0.3 * live[s], label, size=10)
    if values is not None and size >= 13:
        for (x, y), value in zip(centres[live], np.reshape(values, grid.size)[live]):
            places = sum(np.abs(value) < [100, 10, 10 * (size > 35)])  # as many as there is room for
            text = f"{value:z.{places if digits is None else digits}f}"
            write(x, y + 0.29 * (policy is not None), minus(text), size=min(size * 0.29, 12))
    if policy is not None and size > 4:
        mask = paths.chosen(world, policy, ties=True)[0] & live[:, None]
        lift = 0 if values is None else 0.16  # to leave room for the number
        _arrows(ax, mask, moves, centres - [0, lift], 0.6 - lift)
    ax.set_title(minus(title or ""), parse_math=False, size=11)
    return ax


def _arrows(ax: Axes, mask: Any, moves: Any, centres: Any, length: float) -> None:
    """Draw the moves in a mask (S, A). The arrows of one cell share a tail, and are centred as one shape."""
    step = np.fliplr(moves)
    distance = np.hypot(*step.T)
    tips = mask[..., None] * step / distance.clip(1)[:, None]  # (S, A, 2)
    tips *= length / np.ptp(tips, axis=1, keepdims=True).max(axis=2, keepdims=True, initial=1) ** 0.5
    tails = centres - (tips.min(axis=1, initial=0) + tips.max(axis=1, initial=0)) / 2
    s, a = np.nonzero(mask * distance)
    ax.quiver(*tails[s].T, *tips[s, a].T, angles="xy", units="xy", scale=1, width=length / 14, zorder=3)
    for centre in tails[mask @ (distance == 0)]:
        ax.add_patch(plt.Circle(centre, length / 5, facecolor="white", edgecolor="black", zorder=4))


def draw_path(world: MDP, policy: Any, *, title: str = "", **options: Any) -> Axes:
    """Draw a policy with its `path`, and add that path's `outcome` to the title. `options` are for `draw_world`."""
    states = paths.path(world, policy)
    title = f"{title}: {paths.outcome(world, states)}".removeprefix(": ")
    return draw_world(world, policy=policy, path=states, title=title, **options)


def draw_attacker(world: Any, result: Any, **options: Any) -> Axes:
    """Draw the `.attacker` of what `solve` or `evaluate` gave: its most harmful move in each cell, and what it costs.

    Of several trials or steps, this is the first. `options` are for `draw_world`.
    """
    table = result.attacker
    place = table.filter(["trial", "time", "last"]).to_numpy()
    wanted = (place == place[:1]).all(axis=1) & (table.cost > 1e-9)
    cost = np.full(world.available.shape, np.nan)
    for row in table[wanted].sort_values("cost").itertuples():  # several intentions may be turned into one move
        cost[world.labels.states.number(row.state), world.labels.actions.number(row.executed)] = row.cost
    return draw_world(world, policy=cost, heat=np.fmax.reduce(cost.T), colorbar="cost of the forced move", **options)


def picture(shown: Any) -> bytes | None:
    """A grid world, or a policy for one, as PNG bytes. None if there is no grid to draw it on."""
    world = getattr(shown, "problem", shown)
    if not hasattr(world, "grid") or 0 in getattr(shown, "shape", ()):
        return None
    if world is shown:
        draw_world(world)
    else:
        title = ", ".join(f"{axis} 0" for axis in shown.axes[:-1])
        draw_world(world, policy=shown[0] if "trial" in shown.axes else shown, title=title)
    png = io.BytesIO()
    plt.savefig(png, dpi=90, format="png", bbox_inches="tight")
    plt.close()
    return png.getvalue()
