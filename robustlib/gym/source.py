"""A live environment as the learning loop's source. The compiled loop calls back into Python for each step."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._jit import address_of, c_function, call, inline
from ..checks import fits, fraction
from ..problems.mdp import GOES_ON
from ..training.finishing import Experience
from ..training.trial import Job, Trial, refresh
from .live import Live

# The two sides share one array: these entries, and then a mask. An ACTION of RESET asks for a new episode.
ACTION, REWARD, AFTER, ENDING, STRIKE, MASK = range(6)
RESET = -1


@inline
def move(job: Job, trial: Trial, world: Any, t: int, s: Any, x: Any, key: np.uint64) -> tuple:
    address, mail, first_key = world
    mail[ACTION] = x
    if call(address, (mail,)):
        trial.broken[0] = 1
    after = np.uint32(mail[AFTER])
    if mail[STRIKE]:  # on the first visit to a state, its unavailable actions are struck from Q
        for column in range(trial.q.shape[1]):
            if not mail[MASK + column % trial.visits.shape[1]]:
                trial.q[after, column] = math.nan
        refresh(job, trial, after, job.epsilon.start, first_key)
    return mail[REWARD], after, np.int64(mail[ENDING])


@inline
def start(job: Job, trial: Trial, world: Any, key: np.uint64) -> Any:
    return move(job, trial, world, 0, 0, RESET, key)[1]


@dataclass
class Record:
    """What one trial has seen of the environment."""

    key: np.uint64
    masks: dict[int, bytes] = field(default_factory=dict)
    outcomes: dict = field(default_factory=dict)  # from (row, next state, ended) to [times, total reward]
    generator: Any = None  # the environment's, where this trial left off


class LiveSource(Live):
    """Like `TableSource`, but its trials take turns on the one environment, on the caller's thread."""

    hooks = (start, move)
    threaded = False
    problem = table = None
    weight = 8

    def __init__(self, env: Any, gamma: float | None, horizon: int | None) -> None:
        super().__init__(env)
        if horizon and self.limit and horizon > self.limit:
            raise ValueError(f"horizon={horizon}, but the environment cuts every episode short at {self.limit} steps")
        self.horizon = horizon
        S = self.states.size
        A = self.actions.size
        fits("a table for this environment", observations=S, joint_actions=A)
        self.available = np.broadcast_to(True, (S * (horizon or 1), A))
        self.settings = {"gamma": fraction("gamma", 1 if gamma is None else gamma)}

    def observation(self) -> int:
        """The row of Q."""
        s = self.states.number(self.seen)
        return min(self.time, self.horizon - 1) * self.states.size + s if self.horizon else s

    def records(self, keys: np.ndarray) -> list[Record]:
        return list(map(Record, keys))

    @contextmanager
    def connected(self, records: list[Record]) -> Iterator[Any]:
        [record] = records
        mail = np.zeros(MASK + self.actions.size)
        errors = []

        def serve() -> Iterator[float]:
            """A generator resumes inside its `try`, so not even Ctrl-C can slip past into compiled code."""
            try:
                yield from self._answers(record, mail)
            except (Exception, KeyboardInterrupt, SystemExit) as error:
                errors.append(error)

        server = serve()
        next(server)
        # The pointer is taken as the default of `next`, so after an error every answer is that number, and not 0.
        callback = c_function(1)(partial(next, server))
        yield address_of(callback), mail, record.key
        if errors:
            raise errors[0]
        if record.outcomes:  # until its first episode, a trial has not seeded the environment
            record.generator = copy.deepcopy(self.np_random)

    def _answers(self, record: Record, mail: np.ndarray) -> Iterator[float]:
        """Answer each of the loop's requests, of which the first is for a new episode."""
        box: Any = mail.data  # the same memory, but quicker for one number
        A = self.actions.size
        seed = None if record.generator else int(record.key) >> 33
        if record.generator:
            self.np_random = record.generator
        while True:
            yield 0.0
            x = int(box[ACTION])
            if x == RESET:
                s, _ = self.reset(seed=seed)
                seed = None
            else:
                row = s * A + x
                box[REWARD] = reward = self.play(x)
                s = self.observation()
                tally = record.outcomes.setdefault((row, s, self.ending > GOES_ON), [0, 0.0])
                tally[0] += 1
                tally[1] += reward
            box[AFTER] = s
            box[ENDING] = self.ending
            box[STRIKE] = False
            if self.allowed is self.everything and (self.ending or s not in record.masks):  # no mask, and none is due
                continue
            mask = self.allowed.tobytes()
            if s not in record.masks:
                record.masks[s] = mask
                mail[MASK:] = self.allowed
                box[STRIKE] = not all(mask)
            elif record.masks[s] != mask:
                raise ValueError(f"the action_mask for {self.seen!r} has changed: it must depend on that alone")

    @staticmethod
    def experience(record: Record, visits: np.ndarray) -> Experience:
        row, after, ended = np.array(list(record.outcomes), int).reshape(-1, 3).T
        times, total = np.reshape(list(record.outcomes.values()), (-1, 2)).T
        return Experience(row, after, ended > 0, times, total / times)
