"""What the learners that wrap a one-step algorithm share: each keeps its equation, and has hooks of its own."""

from typing import Any

import numpy as np

from ..problems.labels import Labels
from ..training.algorithms import Algorithm, ExpectedSarsa, OneStep
from ..training.rules import as_algorithm
from ..training.trial import Job, Trial


def record(**fields: type) -> np.dtype:
    """The type of an array whose entries have these attributes, in compiled code and in Python alike."""
    return np.dtype((np.record, list(fields.items())))


class Wrapper(Algorithm):
    """Learn the Q of `algorithm` in another way. `options` are the wrapper's own, already checked."""

    def __init__(self, algorithm: Any, label: str, **options: Any) -> None:
        inner = as_algorithm(algorithm)
        if inner.hooks != OneStep.hooks:
            raise TypeError(f"{label} wraps a one-step learner with one table, such as rl.QKappa(0.1), not {inner}")
        self.name = f"{label} {inner.name}"
        if inner.sampled:  # a wrapper averages over the next action
            inner = ExpectedSarsa()
        self.algorithm = inner
        self.control = inner.control
        self.target = inner.target
        self.options = options

    def job(self, *problem: Any, **settings: Any) -> Job:
        return self.algorithm.job(*problem, **settings)._replace(chooses=self.chooses)

    def audit(self, job: Job, labels: Labels, trials: Trial) -> None:
        self.algorithm.audit(job, labels, trials)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        return f"{type(self).__name__}({self.algorithm}{options})"
