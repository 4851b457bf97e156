"""What `learn` gives: the trials as they stood at one moment, with the axes that users see."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..problems.axes import arranged
from ..problems.policy import Policy
from .algorithms import Algorithm
from .finishing import finishing
from .ledger import Ledger, block_edges
from .progress import Progress
from .trial import Job, writes_scores


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `learn` gives. Every array has trials as its first axis. Most are worked out when first asked for."""

    algorithm: Algorithm
    episodes: int
    steps: np.ndarray  # transitions taken
    truncated: np.ndarray  # episodes cut by the step limit
    failures: np.ndarray  # episodes that ended in a failure state
    reward: np.ndarray  # all the reward collected while learning, undiscounted
    history: dict[int, "Run"]  # the run as it stood at each checkpoint
    _progress: Progress
    _ledger: Ledger
    _job: Job
    _like: Policy  # with no actions: the axes and the labels
    _experience: Callable
    _origin: Any  # what must stay the same if the run is to be continued

    @cached_property
    def q(self) -> np.ndarray:
        """(trials, [time,] [controller,] S, A); −inf where unavailable."""
        return self._arranged(np.fmax(self._progress.trials.q, -np.inf))

    @cached_property
    def visits(self) -> np.ndarray:
        """(trials, [time,] S, A): how often each action was updated."""
        return self._arranged(self._progress.trials.visits.copy(), memory=False)

    @cached_property
    def greedy(self) -> Policy:
        """The plain argmax, as the paper has it, with ties broken at random."""
        return self._policy(self._progress.greedy)

    @cached_property
    def policy(self) -> Policy:
        """The policy to use: `greedy`, except where the trial has not seen that finish, and finishing is better."""
        if "time" in self._like.axes:  # a horizon ends every episode
            return self.greedy
        progress = self._progress
        actions = progress.greedy.copy()
        for i, record in enumerate(progress.records):
            seen = self._experience(record, progress.trials.visits[i])
            actions[i] = finishing(
                seen, self._job.model, progress.trials.q[i], self._scores[i], actions[i], self._job.gamma
            )
        return self._policy(actions)

    @cached_property
    def returns(self) -> np.ndarray:
        """(trials, blocks): the mean return of the training episodes, one to a block or in 1,000 equal blocks."""
        edges = block_edges(self.episodes)
        return np.diff(self._ledger.at(edges)) / np.diff(edges)

    @cached_property
    def coverage(self) -> np.ndarray:
        """The share tried of the actions that `greedy` relies on: its own, and what the assumed threat makes of them.

        Each state counts as often as it was visited. Far below 1, the policy rests on Q-values that were never learned.
        """
        q, visits = self._progress.trials[:2]
        n, S, A = visits.shape
        moves = self._job.model.moves.swapaxes(0, 1)[self._progress.greedy]
        relied = np.zeros(visits.shape, bool)
        np.put_along_axis(relied, moves.reshape(n, S, -1) % A, True, axis=2)
        tried = np.mean(visits > 0, axis=2, where=relied & ~np.isnan(q[..., :A]))
        return np.vecdot(tried, visits.sum(axis=2)) / self.steps.clip(1)

    @cached_property
    def extras(self) -> dict[str, np.ndarray]:
        """The arrays that only this algorithm has."""
        extras = self._progress.extras
        return {name: np.array([each[name] for each in extras]) for name in extras[0]}

    @property
    def _scores(self) -> np.ndarray:
        """(trials, S, M, A)."""
        trials = self._progress.trials
        return trials.score if writes_scores(self._job, trials.v.shape[2]) else trials.q[:, :, None]

    def _policy(self, actions: np.ndarray) -> Policy:
        """Where an action is not one of the best, nothing ties with it."""
        best = self._scores == np.nanmax(self._scores, axis=3, keepdims=True)
        only = actions[..., None] == np.arange(best.shape[3])
        ties = np.where((actions == self._progress.greedy)[..., None], best, only)
        return replace(self._like, actions=self._arranged(actions.astype(np.int64))[..., 0], ties=self._arranged(ties))

    def _arranged(self, array: np.ndarray, memory: bool = True) -> np.ndarray:
        """From (trials, time·S, M·n) to (trials, [time,] [M,] S, n)."""
        S = self._like.labels.states.size
        time = [array.shape[1] // S] if "time" in self._like.axes else []
        return arranged(array.reshape(len(array), *time, S, -1), memory and len(self._like.memory) or 1)

    def __repr__(self) -> str:
        return (
            f"Run({self.algorithm}: {len(self.steps)} trial(s) of {self.episodes:,} episodes, "
            f"{self.steps.sum():,} steps, {self.truncated.sum():,} episode(s) cut short)"
        )
