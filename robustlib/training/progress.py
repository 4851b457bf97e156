"""All that a run's trials know at one moment, and how the loop carries them on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._threads import budgets
from ..method.values import EXPECTED_KAPPA, MAX
from ..sampling import first_key
from .algorithms import Algorithm, OneStep
from .group import WIDTH, Now, standing_start
from .ledger import Ledger
from .loop import is_small, loop_for
from .schedules import rate
from .trial import Job, Trial, knowing, review

WORTH_COMPILING = 200_000  # episodes in all, from which a run gets a loop of its own


def group_size(algorithm: Algorithm, job: Job, entries: int, trials: int, workers: int) -> int:
    """How many trials to advance side by side: one, unless more are faster."""
    alike = isinstance(algorithm, OneStep) and is_small(job) and job.model.chance.shape[:3] == (1, 1, 1)
    fewest = {MAX: 12, EXPECTED_KAPPA: 4}.get(job.target, 5)  # the dearer the backup, the fewer suffice
    if not alike or max(job.model.moves.shape) > 12 or trials < workers * fewest:
        return 1
    most = WIDTH if entries <= 1000 else 16  # many large tables of Q would crowd each other out of the cache
    groups = -(-trials // (most * workers)) * workers
    return -(-trials // groups)


class Progress:
    """n trials that start from Q (S, M·A), and advance in groups of `size`. All else has an entry for each trial."""

    def __init__(
        self, algorithm: Algorithm, job: Job, source: Any, q: np.ndarray, n: int, seed: int, size: int
    ) -> None:
        self.size = size
        self.now = now = standing_start(n)
        now.key[:] = [first_key(seed, i) for i in range(n)]
        now.state[:] = max(job.home, 0)
        self.trials = knowing(job, q[None].repeat(n, axis=0), job.epsilon.start, now.key)
        self.own = [algorithm.tables(job, source.labels, q) for _ in range(n)]
        self.records = source.records(now.key)
        self.greedy = self.trials.greedy.copy()  # as drawn at the latest stop
        self.extras: list = [{}] * n

    def advance(
        self, i: int, algorithm: Algorithm, job: Job, source: Any, ledger: Ledger, until: int, long: bool
    ) -> Iterator:
        """Have group i learn until episode `until`. It yields now and then."""
        group = slice(i * self.size, (i + 1) * self.size)
        trials = Trial(*(each[group] for each in self.trials))
        stacked = Trial(*(each.reshape(-1, *each.shape[2:]) for each in trials))._replace(seen=trials.seen[0])
        now = Now(*(each[group] for each in self.now))
        now.epsilon[:] = rate(job.epsilon, now.episode[0])
        passed = ledger.marks.searchsorted(now.episode, "right")
        now.mark[:] = ledger.marks[passed] * (now.episode < until)
        now.entry[:] = passed + len(ledger.marks) * np.arange(len(passed))
        job = job._replace(together=self.size > 1)
        loop = loop_for(algorithm.hooks + source.hooks, job, stacked, long)
        sizes = budgets(1 + 10**5 // job.model.moves.size)
        with source.connected(self.records[group]) as world:
            while now.mark.any() and not trials.broken.any():
                self.own[i], steps = algorithm.pace(self.own[i], next(sizes))
                loop(job, stacked, self.own[i], world, now, ledger.marks, ledger.totals[group].ravel(), until, steps)
                yield

        # Back up every state afresh, into other arrays, so that stopping changes nothing of what comes next.
        self.extras[i] = algorithm.extras(trials, self.own[i])
        apart = trials._replace(v=trials.v.copy(), greedy=self.greedy[group], tied=trials.tied.copy())
        review(job, apart, job.epsilon.start, ~now.key)
        algorithm.audit(job, source.labels, trials)
