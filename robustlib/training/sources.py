"""Transitions drawn from a problem's table. gym/source.py has the other source, a live environment."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from .._jit import assume, inline
from ..problems.mdp import MDP
from ..sampling import outcome, start_state, uniform
from .finishing import Experience
from .trial import OUTCOME, START, Job, Trial


@inline
def start(job: Job, trial: Trial, world: Any, key: np.uint64) -> Any:
    """The state in which an episode begins."""
    return start_state(world[0], uniform(key, START))


@inline
def move(job: Job, trial: Trial, world: Any, t: int, s: Any, x: Any, key: np.uint64) -> tuple:
    """Trial t executes x in s: the reward, the next state, and GOES_ON, ENDS, FAILS or CUT."""
    table, seen = world
    assume((table.certain, table.n_actions), (job.certain, trial.visits.shape[1]))
    i = outcome(table, s, x, uniform(key, OUTCOME))
    if not (job.certain and job.under.alone):  # or else the visits say as much
        seen[t, i] += 1
    return table.reward[i], table.after[i], np.int64(table.ends[i])


class TableSource:
    """A source has `hooks`, `settings` for the job, and `records` of what each trial has seen."""

    hooks = (start, move)
    threaded = True
    borrowed = nullcontext

    def __init__(self, problem: MDP, gamma: float | None, horizon: int | None) -> None:
        if gamma not in (None, problem.gamma):
            raise ValueError(f"gamma={gamma!r}, but the problem was built with gamma={problem.gamma:g}: set it there")
        world = problem if horizon is None else problem.unroll(horizon)
        self.problem = problem
        self.labels = problem.labels
        self.table = table = world.table
        self.available = world.available
        self.weight = 8 * len(table.after) / world.available.size  # the bytes of a record, for each entry of Q
        home = int(table.starts[0]) if len(table.starts) == 1 else -1
        self.settings = {
            "gamma": table.gamma,
            "masked": not world.available.all(),
            "certain": table.certain,
            "home": home,
        }

    def records(self, keys: np.ndarray) -> np.ndarray:
        """How often each trial has met each outcome."""
        return np.zeros((len(keys), len(self.table.after)), np.int64)

    def connected(self, records: np.ndarray) -> Any:
        """A context that gives the hooks their `world`."""
        return nullcontext((self.table, records))

    def experience(self, record: np.ndarray, visits: np.ndarray) -> Experience:
        """The outcomes that one trial has met, and nothing of the others."""
        table = self.table
        counts = record if record.any() or not table.certain else visits.ravel()
        met = counts.nonzero()[0]
        row = table.first.searchsorted(met, "right") - 1
        return Experience(row, table.after[met], table.ends[met] > 0, counts[met], table.reward[met])
