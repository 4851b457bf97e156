"""`sweep`: learn and evaluate over a grid, and give one tidy table (chapters 08 to 12, docs/batch.md)."""

import math
from collections.abc import Iterable
from itertools import product
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..checks import fits, whole
from .axes import axis
from .jobs import do
from .plans import plan

DEFAULTS = dict(alpha=0.1, epsilon=0.1, max_steps=None)  # of the settings of `learn` that may be lists


def sweep(
    problems: Any,
    algorithms: Any,
    threats: Any = None,
    *,
    trials: int = 1,
    seed: int = 0,
    checkpoints: Iterable[int] = (),
    attacked: Any = False,
    under: Any = None,
    horizon: Any = None,
    test_epsilon: Any = 0.0,
    test_episodes: int = 100,
    greedy: bool = False,
    optimum: bool = False,
    store: str | Path | None = None,
    executor: Any = None,
    workers: int | None = None,
    progress: bool = True,
    **learning: Any,
) -> pd.DataFrame:
    """Train every algorithm on every problem, and test it under every threat.

        rl.sweep(world, [rl.Sarsa(), rl.QKappa], [rl.attack(0.1, plays="flip")], episodes=50_000, horizon=500)

    `problems`, `algorithms` and `threats` are each one item, a list, or a dict from labels to items. A threat is a
    control model, p for `attack(p)`, or None. An algorithm is trained once and tested under all the threats,
    unless it is a `PerThreat` or a class such as `rl.QKappa`, which means κ = p. A problem is an MDP, which is tested
    exactly, or an environment or its id, which is tested by `test_episodes` episodes of `simulate`. In a list or dict
    it may be a pair: one to learn in, and one to be tested in.

    `episodes`, and any keyword that is not listed above, goes to `learn`, or to `learn_deep` if `steps` is given
    instead. `attacked=True` trains under the threat, in place of `under`. The test runs the `test_epsilon`-greedy
    version of `run.policy`, or with `greedy=True` of `run.greedy`, for at most `horizon` steps. Each of `alpha`,
    `epsilon`, `max_steps`, `attacked`, `horizon` and `test_epsilon` is a value or a list of values.
    `store` is a folder that keeps finished work. `executor` is a Dask client or a concurrent.futures executor.

    There is a row for each combination, each trial, and each of the `checkpoints` and `episodes`. Its columns:
    problem, algorithm, kappa (0 for a baseline), threat, p, the six settings, episodes, trial; value,
    failure_probability, unfinished; value_no_attack, unfinished_no_attack; training_falls, training_steps,
    training_truncated, training_reward; and, with `optimum=True`, the most that any policy can get under that threat
    and horizon. A deep run has steps in place of episodes, and no training_ columns.
    """
    trials = whole("trials", trials, 1)
    unit = "steps" if "steps" in learning else "episodes"
    if unit == "episodes":
        learning = DEFAULTS | learning
    axes = [
        axis("problem", problems),
        axis("algorithm", algorithms),
        *(axis(name, learning.pop(name)) for name in DEFAULTS if name in learning),
        axis("attacked", attacked),
        axis("threat", threats),
        axis("horizon", horizon),
        axis("test_epsilon", test_epsilon),
    ]
    size = math.prod(map(len, axes))
    fits("this sweep", 400, combinations=size, checkpoints=length_hint(checkpoints) + 1, trials=trials)
    stops = sorted({whole(unit, learning.get(unit)), *(whole("a checkpoint", each) for each in checkpoints)})
    learning.update(trials=trials, seed=seed, greedy=greedy, test_episodes=test_episodes)
    if stops[1:]:
        learning.update(checkpoints=stops)

    jobs, planned = plan(product(*axes), learning, under, optimum, store)
    rows, keys, exams = zip(*planned)
    table = pd.DataFrame(rows)
    twins = table.algorithm[table.duplicated()]
    if len(twins):
        raise ValueError(f"two entries with the algorithm {twins.iloc[0]!r} would have the same labels: use a dict")

    results = do(jobs, trials, store, executor, workers, progress)
    table = table.merge(pd.DataFrame(product(stops, range(trials)), columns=[unit, "trial"]), "cross")
    table = table.join(pd.DataFrame(np.concatenate([results[key] for key in keys])))
    if optimum:
        table["optimum"] = np.repeat([results[exam] for exam in exams], len(stops) * trials)
    return table
