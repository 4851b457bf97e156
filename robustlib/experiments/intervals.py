"""Student's interval, and the tables that sum up a sweep with it.

Nothing here averages over rows whose settings differ. To pool on purpose, as over many maps, drop that column.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

# The columns of a sweep that say what was run. One that follows from an earlier one, as κ may from p, goes unmentioned.
SETTINGS = [
    "problem",
    "p",
    "threat",
    "episodes",
    "alpha",
    "epsilon",
    "max_steps",
    "attacked",
    "horizon",
    "test_epsilon",
    "kappa",
]


def interval(values: Any) -> tuple[float, float]:
    """The mean, and half the width of its 95% Student interval. That is NaN for one value, or with an infinite one."""
    values = np.asarray(values, float)
    freedom = len(values) - 1
    with np.errstate(invalid="ignore"):
        return values.mean(), stdtrit(freedom, 0.975) * np.sqrt(values.var() / freedom)


def verdict(lead: Any, half: Any, rival: Any, tolerance: float = 0.01) -> np.ndarray:
    """ "ahead", "behind", "tie" or "unclear", for a mean `lead` ± `half` over a rival whose own mean is `rival`.

    A gap within `tolerance` of the rival's mean is never a win or a loss. It is a tie if `half` is that small too.
    """
    margin = tolerance * np.abs(rival) + 1e-9
    needed = np.maximum(margin, half)
    return np.select([lead > needed, -lead > needed, needed <= margin], ["ahead", "behind", "tie"], "unclear")


def varying(table: pd.DataFrame, keys: list[str], among: list[str] = SETTINGS) -> list[str]:
    """The settings that differ among rows which agree in the columns `keys`."""
    found: list[str] = []
    for name in table.filter(among):
        if table.groupby(keys + found, dropna=False, observed=True)[name].nunique(dropna=False).max() > 1:
            found.append(name)
    return found


def told_apart(table: pd.DataFrame, by: str, along: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each `by`, split by any setting that varies at one place `along`, with labels: "Q(κ), kappa=0.1"."""
    for name, rows in table.groupby(by, sort=False, observed=True):
        settings = varying(rows, along)
        for (_, *values), part in rows.groupby([by, *settings], sort=False, dropna=False, observed=True):
            yield str(name) + "".join(map(", {}={}".format, settings, values)), part


def summary(table: pd.DataFrame, by: str | list[str] = "p") -> pd.DataFrame:
    """For a sweep, each algorithm's mean and median return, and how many policies are stuck.

    A stuck policy is worth −inf, or does not finish even when left alone. There is a row for each value of `by`,
    and of any other setting that varies.
    """
    rows = np.atleast_1d(by).tolist()
    rows += varying(table, ["algorithm", *rows])
    stuck = (table.unfinished_no_attack > 0.5) | np.isneginf(table.value)
    groups = table.assign(stuck=stuck).groupby([*rows, "algorithm"], dropna=False)
    # The groups' own mean is a compensated sum, which can turn −inf into NaN.
    long = groups.agg(mean=("value", lambda values: values.mean()), median=("value", "median"), stuck=("stuck", "sum"))
    return long.round(1).unstack().swaplevel(axis=1)[table.algorithm.unique()]


def leads(table: pd.DataFrame, baselines: list[Any], by: str = "p") -> pd.DataFrame:
    """For a sweep, how far each other algorithm's mean return is above that of the best of the `baselines`.

    These are algorithms or their labels. Trials of the same number share a seed, so the 95% interval is over their
    differences. There is a row for each value of `by`, and of any other setting that varies; each κ has its columns.
    """
    names = [getattr(each, "name", each) for each in baselines]
    keys = [by, *varying(table, ["algorithm", by], SETTINGS[:-1])]
    parts = [part.assign(label=label) for label, part in told_apart(table, "algorithm", keys)]
    rows = {}
    for at, group in pd.concat(parts, ignore_index=True).groupby(keys if keys[1:] else by, dropna=False):
        turn = group.groupby(["label", "trial"]).cumcount()  # pooled maps repeat a trial's number
        values = group.set_index(["trial", turn, "label"]).value.unstack()[group.label.unique()]
        rivals = group.label[group.algorithm.isin(names)].unique()
        if not len(rivals):
            raise ValueError(f"there is none of {names} at {at}")
        best = values[rivals].mean().idxmax()
        row = rows[at] = {("best baseline", ""): best}
        for name, ours in values.drop(columns=rivals).items():
            row[name, "lead"], row[name, "verdict"] = _lead(ours, values[best])
    return pd.DataFrame(rows).T.rename_axis(keys)


def _lead(ours: pd.Series, theirs: pd.Series) -> tuple[str, str]:
    """Where some trials are worth −inf, the verdict says whether either side has clearly fewer of them."""
    lost, lost_too = np.isneginf([ours, theirs]) * 1
    if any(lost | lost_too):
        word = str(verdict(*interval(lost_too - lost), 0))
        return f"-inf in {sum(lost)} against {sum(lost_too)}", word.replace("tie", "unclear")
    mean, half = interval(ours - theirs)
    return f"{mean:+z.2f} ± {half:.2f}".removesuffix(" ± nan"), str(verdict(mean, half, theirs.mean()))
