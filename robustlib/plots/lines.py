"""Means in their intervals: of a sweep, and of the returns in training."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import SymmetricalLogLocator

from ..experiments.intervals import interval, told_apart
from .looks import SPARE, minus, style


def curves(
    table: Any, x: str, y: str, *, by: str = "algorithm", ax: Axes | None = None, legend: bool = True, **line: Any
) -> Axes:
    """For each `by` of a tidy table, the mean of `y` against `x`, in a band: its 95% Student interval over rows.

    Any other setting of a sweep that varies gets lines of its own. So that a band shows only what is possible, it
    stops at the table's highest and lowest `y`, and a band of "value" at the "optimum". A mean of −inf is marked at
    the foot of the plot. Further keywords go to `ax.plot`.
    """
    ax = ax or plt.subplots(figsize=(7.5, 3.8), layout="constrained")[1]
    table = table.dropna(subset=y)
    lines: list = []
    for label, rows in told_apart(table, by, [x]):
        look = style(rows[by].iloc[0])
        look["label"] = label
        taken = [each.get_color() for each in lines]
        look["color"] = min([look["color"], *SPARE], key=taken.count)
        groups = rows.groupby(x, observed=True)
        intervals = groups[y].apply(interval)
        at = intervals.index
        mean, half = np.stack(intervals).T
        best = groups.optimum.max() if y == "value" and "optimum" in rows else table[y].max()
        lines += ax.plot(at, mean, **look | line)
        colour = lines[-1].get_color()
        band = np.clip([mean - half, mean + half], table[y].min(), np.array(best))
        ax.fill_between(at, *band, color=colour, alpha=0.18, linewidth=0)
        for lost in at[np.isneginf(mean)]:
            ax.text(lost, 0.01, "−∞", transform=ax.get_xaxis_transform(), color=colour, ha="center")
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.set_axisbelow(True)
    ax.grid(color="#E8E8E8")
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        names = [f" {each.get_label()}" for each in lines]  # Matplotlib 3.9 drops a name that begins with _
        key = ax.legend(lines, names, loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False)
        plt.setp(key.texts, parse_math=False)
    return ax


def learning_curves(runs: Any, *, points: int = 100, **options: Any) -> Axes:
    """The return in training of a run, a list of runs, or a dict from labels to runs. `options` are for `curves`.

    The episodes are averaged in at most `points` stretches, each drawn at its middle, and the band is over trials.
    Trials of a deep run play different numbers of episodes, and its curve stops where the first of them does.
    """
    if not isinstance(runs, dict):
        listed = runs if isinstance(runs, list | tuple) else [runs]
        runs = {run.algorithm.name: run for run in listed}
        if len(runs) < len(listed):
            runs = {f"{i}. {run.algorithm}": run for i, run in enumerate(listed, 1)}
    tables = []
    for name, run in runs.items():
        returns = pd.DataFrame(zip(*run.returns))  # (episodes or blocks, trials)
        n = len(returns)
        if not n:
            raise ValueError(f"{name} has a trial with no finished episode: train for longer")
        returns["episodes"] = (returns.index + 1) * getattr(run, "episodes", n) / n
        means = returns.groupby(returns.index * points // n).mean()
        tables.append(means.melt("episodes", value_name="return").assign(algorithm=name))
    return return_scale(curves(pd.concat(tables), "episodes", "return", markevery=0.2, **options))


def return_scale(ax: Axes) -> Axes:
    """If the lines drawn span a wide range, make the y axis logarithmic, so that −11 and −13 differ beside −900."""
    decades = np.ptp(np.arcsinh(ax.dataLim.intervaly)) / 2.3
    if 0.8 < decades < np.inf:
        ax.set_yscale("symlog", linthresh=1, linscale=0.3)
        ax.autoscale(axis="y")
        steps = [1] if decades > 3 else [1, 2, 5]
        ax.yaxis.set_major_locator(SymmetricalLogLocator(subs=steps, linthresh=1, base=10))
        ax.yaxis.set_major_formatter(lambda tick, _: minus(f"{tick:g}"))
    return ax


def comparison(
    panels: dict[str, Any], *, shortest: float, x: str = "p", falls: bool = True, caption: str = ""
) -> Figure:
    """The layout of the paper's Figures 2 to 4: a column for each title and its table from `sweep(optimum=True)`.

    Above is the return, against "p" or "episodes". With `falls`, failures are below, and each policy's return
    without attack is dotted.
    """
    width = max(8, 5.5 * len(panels))
    heights = [5.4, 3] if falls else [5.4]
    figure, axes = plt.subplots(
        len(heights),
        len(panels),
        figsize=(width, sum(heights)),
        height_ratios=heights,
        sharex="col",
        squeeze=False,
        layout="constrained",
    )
    for column, (title, table) in zip(axes.T, panels.items()):
        top = curves(table, x, "value", ax=column[0], legend=False)
        top.plot(table.groupby(x).optimum.first(), "k_-", linewidth=0.8, zorder=3, label="exact optimum")
        top.axhline(shortest, color="black", linestyle="--", linewidth=1, label="shortest path")
        lines = list(top.lines)
        if falls:
            bands = len(top.collections)
            curves(table, x, "value_no_attack", ax=top, legend=False, linestyle=":", marker="+", zorder=1)
            plt.setp(top.collections[bands:], visible=False)
            lines += top.plot([], "k:+", label="learned path, no attack")
            name = "puddle falls in 50,000 episodes"
            curves(table.assign(**{name: 50_000 * table.failure_probability}), x, name, ax=column[1], legend=False)
        top.set_title(title, parse_math=False)
        top.set(xlabel="", ylabel="return")
        column[-1].set_xlabel("probability of attack, p" if x == "p" else "training episodes")
        least = table[x][table[x] > 0].min()
        if x != "p" or 10 * least <= table.p.max():  # the contests are at small p, or late in training
            for ax in column:
                return_scale(ax)
            if x == "p":
                top.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)), subs=range(10))
                top.xaxis.set_major_formatter("{x:g}")
    figure.legend(handles=lines, loc="outside upper center", ncols=int(width / 2.6), frameon=False)
    figure.supxlabel(textwrap.fill(caption, int(14 * width)), size=9.5, parse_math=False)
    return figure
