"""All that a run's trials know at one moment, and how the loop carries them on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._threads import budgets
from ..method.values import MAX
from ..sampling import first_key
from .algorithms import Algorithm, OneStep
from .loop import WIDTH, Now, is_small, loop_for, standing_start
from .schedules import rate
from .trial import Job, Trial, blank, review

WORTH_COMPILING = 200_000  # episodes in all, from which a run gets a loop of its own


def group_size(algorithm: Algorithm, job: Job, trials: int, workers: int) -> int:
    """How many trials to advance side by side: one, unless more are faster."""
    alike = isinstance(algorithm, OneStep) and is_small(job) and job.model.chance.shape[:3] == (1, 1, 1)
    if not alike or max(job.model.moves.shape) > 12 or trials < workers * (10 if job.target == MAX else 5):
        return 1
    groups = -(-trials // (WIDTH * workers)) * workers
    return -(-trials // groups)


@dataclass
class Progress:
    """Every field but `size` has an entry for each trial."""

    size: int  # of the groups that the trials are advanced in
    trials: Trial
    now: Now
    own: list  # the learner's tables
    records: Any  # the source's
    greedy: np.ndarray  # as drawn at the latest stop
    extras: list

    @classmethod
    def new(cls, algorithm: Algorithm, job: Job, source: Any, q: np.ndarray, n: int, seed: int, size: int) -> Any:
        now = standing_start(n)
        now.key[:] = [first_key(seed, i) for i in range(n)]
        trials = blank(job, q[None].repeat(n, axis=0))
        review(job, trials, job.epsilon.start, now.key)
        own = [algorithm.tables(job, source.sizes.labels, q) for _ in range(n)]
        return cls(size, trials, now, own, source.records(now.key), trials.greedy.copy(), [{}] * n)

    def advance(self, i: int, algorithm: Algorithm, job: Job, source: Any, ledger: Any, until: int, long: bool) -> Any:
        """Have the group that begins with trial i learn until episode `until`. It yields now and then."""
        group = slice(i, i + self.size)
        trials = Trial(*(each[group] for each in self.trials))
        now = Now(*(each[group] for each in self.now))
        marks, totals = ledger
        now.epsilon[:] = rate(job.epsilon, now.episode[0])
        now.marks[:] = marks.searchsorted(now.episode, "right")
        now.mark[:] = marks[now.marks]
        job = job._replace(together=self.size > 1)
        loop = loop_for(algorithm.hooks + source.hooks, job, trials, long)
        sizes = budgets(1 + 10**5 // job.model.moves.size)
        with source.connected(self.records[group]) as world:
            while now.episode.min() < until and not trials.broken.any():
                self.own[i], steps = algorithm.pace(self.own[i], next(sizes))
                loop(job, trials, self.own[i], world, now, marks, totals[group], until, steps)
                yield

        # Back up every state afresh, into other arrays, so that stopping changes nothing of what comes next.
        self.extras[i] = algorithm.extras(trials, self.own[i])
        review(
            job,
            trials._replace(v=trials.v.copy(), greedy=self.greedy[group], tied=trials.tied.copy()),
            job.epsilon.start,
            ~now.key,
        )
        algorithm.audit(job, source.sizes.labels, trials)
