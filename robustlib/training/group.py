"""Where each trial of a group stands, and the phases of the loop in which they all do the same thing."""

import math
from collections import namedtuple

import numpy as np

from .._jit import copy_arrays, inline
from ..binding import Model
from ..method.policies import EpsilonGreedy
from ..method.values import EXPECTED_KAPPA, KAPPA, KAPPA_STAR, MAX, backup, v_expected_kappa, v_kappa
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
# What `back_up_together` works on: each trial's Q-values, as a row and as a column; the parts of its policy; and C.
Room = namedtuple("Room", "rows columns q score best ties explore exploit chance")


def standing_start(n: int) -> Now:
    return Now(np.zeros(n, np.uint64), *np.zeros((5, n), np.uint32), *np.zeros((10, n), np.int64), *np.zeros((4, n)))


def empty_room(model: Model) -> Room:
    A = model.moves.shape[1]
    best, explore, exploit = np.zeros((3, WIDTH))
    q, score = np.zeros((2, A))
    ties = np.zeros(WIDTH, np.int64)
    return Room(np.zeros((WIDTH, A)), np.zeros((A, WIDTH)), q, score, best, ties, explore, exploit, model.chance)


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
def pick_up(job: Job, room: Room, values: np.ndarray) -> None:
    """Make these `room.q`. Where there is no mask, this shows the compiler that none is NaN."""
    for a in range(len(room.q)):
        room.q[a] = values[a] if job.masked or values[a] > -math.inf else -math.inf


@inline
def back_up_together(job: Job, trial: Trial, now: Now, room: Room, n: int, lanes: int) -> None:
    """`refresh` the state that each of n trials has just left, but put the results in `now`."""
    S = len(trial.q) // n
    A = len(room.q)
    for t in range(n):
        copy_arrays((room.rows[t],), (trial.q[np.uint32(t * S + now.left[t])],), A)
    control = situation(Model(room.chance, *job.model[1:]), np.uint32(0), 0)

    # Equations 5 and 6 get a loop of their own: a processor overlaps the turns of two short loops, but not of one long.
    first = KAPPA_STAR if job.target == KAPPA_STAR else MAX
    for t in range(lanes):
        pick_up(job, room, room.rows[t])
        now.v[t], policy = backup(first, room.q, control, now.epsilon[t], room.score)
        now.greedy[t] = draw_greedy(policy, tie_breaker(now.key[t], np.int64(now.left[t])))
        room.best[t], room.ties[t], room.explore[t], room.exploit[t] = policy[1:5]
        for a in range(A):
            room.columns[a, t] = room.q[a]

    broken = 0
    for t in range(lanes):
        pick_up(job, room, room.columns[:, t])
        policy = EpsilonGreedy(room.q, room.best[t], room.ties[t], room.explore[t], room.exploit[t], range(A))
        if job.target == KAPPA:
            now.v[t] = v_kappa(room.q, control, policy)
        if job.target == EXPECTED_KAPPA:
            now.v[t] = v_expected_kappa(room.q, control, policy)
        broken = max(broken, now.active[t] * (not math.isfinite(now.v[t])) * (now.left[t] + 1))
    trial.broken[0] = broken
