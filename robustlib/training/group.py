"""Where each trial of a group stands, and the phases of the loop in which they all do the same thing."""

import math
from collections import namedtuple

import numpy as np

from .._jit import copy_arrays, inline
from ..binding import Model
from ..method.policies import EpsilonGreedy
from ..method.values import KAPPA, backup, v_kappa
from ..problems.mdp import FAILS, GOES_ON
from ..sampling import situation
from .schedules import rate, varies
from .trial import Job, Trial, draw_greedy, tie_breaker

WIDTH = 64  # the most trials in a group
VECTOR = 8  # how many numbers the widest instructions take

# Enough to pause at any step. A trial has just `left` a state and been `paid`, and has a new `v` and `greedy` action
# there. Its total `reward` is next due, in its ledger's `entry`, at episode `mark`, which is 0 once it has finished.
Now = namedtuple(
    "Now",
    "key state action after left greedy active last ends time episode entry mark steps truncated failures "
    "reward paid epsilon v",
)
Room = namedtuple("Room", "q row score chance")  # what `back_up_together` works on


def standing_start(n: int) -> Now:
    return Now(np.zeros(n, np.uint64), *np.zeros((5, n), np.uint32), *np.zeros((10, n), np.int64), *np.zeros((4, n)))


@inline
def tally(job: Job, now: Now, t: int) -> None:
    """Count a step, and move on."""
    now.left[t] = now.state[t]
    now.state[t] = now.after[t]
    now.time[t] += 1
    now.steps[t] += 1
    now.reward[t] += now.paid[t]
    if (now.ends[t] != GOES_ON) | (now.time[t] >= job.max_steps):
        now.episode[t] += 1
        now.truncated[t] += now.ends[t] <= GOES_ON
        now.failures[t] += now.ends[t] == FAILS
        now.time[t] = now.last[t] = 0
        if job.home >= 0:
            now.state[t] = job.home
        if varies(job.epsilon):
            now.epsilon[t] = rate(job.epsilon, now.episode[t])


@inline
def back_up_together(job: Job, trial: Trial, now: Now, room: Room, n: int, lanes: int) -> None:
    """`refresh` the state that each of n trials has just left, but put the results in `now`."""
    S = len(trial.q) // n
    A = len(room.row)
    for t in range(n):
        copy_arrays((room.q[t],), (trial.q[np.uint32(t * S + now.left[t])],), A)
    control = situation(Model(room.chance, *job.model[1:]), np.uint32(0), 0)
    broken = 0
    for t in range(lanes):
        for a in range(A):  # with no mask, this shows the compiler that nothing is NaN
            room.row[a] = room.q[t, a] if job.masked or room.q[t, a] > -math.inf else -math.inf
        v, policy = backup(job.target, room.row, control, now.epsilon[t], room.score)
        if job.target == KAPPA:  # all the trials must go through the same actions
            v = v_kappa(room.row, control, EpsilonGreedy(*policy[:-1], range(A)))
        now.v[t] = v
        now.greedy[t] = draw_greedy(policy, tie_breaker(now.key[t], np.int64(now.left[t])))
        broken = max(broken, now.active[t] * (not math.isfinite(v)) * (now.left[t] + 1))
    trial.broken[0] = broken
