"""The one learning loop. Its three parts are independent:

    the target   is `job.target`, or a reader's rule: what a state is worth
    the learner  is two hooks, `begin` and `observe`, and its `own` tables: what to do with a transition
    the source   is two hooks, `start` and `move`, and its `world`: where transitions come from

It advances one trial, or a group side by side, a short phase at a time. A phase that touches only `now` becomes
vector instructions, and so does the backup, once its sizes are constants. A trial's numbers are the same either way.
A group's tables are stacked like those of one trial, in which row t·S + s is trial t's state s.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._jit import assume, constant, copy_arrays, inline, kernel, on_stack, seldom
from ..binding import Model
from ..sampling import STRIDE, interfere, situation, uniform
from .group import VECTOR, WIDTH, Now, back_up_together, empty_room, standing_start, tally
from .schedules import varies
from .trial import CHOICE, CONTROLLER, NOBODY, Job, Step, Trial, explored, settle, show_q

# How an `outline` begins if control has no memory and is the same everywhere, no attack is real, and no rate varies.
USUAL = (1,) * 5 + (False,) * 6
_loops: dict[tuple, Callable] = {}


@inline
def outline(job: Job, trial: Trial) -> tuple[int, ...]:
    """The sizes and switches that stay the same all through a run, and from one map to the next."""
    q, visits, v, score, greedy = trial[:5]
    S, M, intentions, K = job.model.chance.shape
    ones = M, v.shape[1], score.shape[1], greedy.shape[1], intentions
    rare = S > 1, not job.under.alone, varies(job.alpha), varies(job.epsilon), job.drifts, job.together
    sizes = q.shape[1], visits.shape[1], score.shape[2], K
    return ones + rare + sizes + (job.rule != 0, job.home >= 0) + job[2:8]  # from `target` to `certain`


def is_small(job: Job) -> bool:
    """Whether the control model is one that the compiler can be told in full."""
    return job.model.moves.size <= 500 and len(job.model.weights) == 1


def loop_for(hooks: tuple, job: Job, trial: Trial, long: bool) -> Callable:
    """A `long` job gets a loop of its own. The others share two: one for USUAL jobs, and a slower one for any."""
    known = outline(job, trial)
    model = NOBODY
    if job.together or (long and is_small(job)):
        model = job.model._replace(chance=0 * job.model.chance[:1])
    else:
        known = USUAL if known[: len(USUAL)] == USUAL else ()
    key = hooks, known, *(np.asarray(each).tobytes() for each in model)
    if key not in _loops:
        _loops.setdefault(key, _compile(hooks, known, model, job.together, calm=bool(known) and job.under.alone))
    return _loops[key]


def _compile(hooks: tuple, known: tuple, model: Model, wide: bool, calm: bool) -> Callable:
    begin, observe, start, move = hooks
    nobody = standing_start(WIDTH if wide else 1)
    empty = empty_room(model)

    def train(
        job: Job, trial: Trial, own: Any, world: Any, kept: Now, marks: Any, totals: Any, until: int, budget: int
    ) -> None:
        now = on_stack(nobody)
        room = on_stack(empty)
        copy_arrays((room.chance,), (job.model.chance,), room.chance.size)
        assume(outline(job, trial), known)
        if len(known) > len(USUAL):
            job = Job(Model(job.model.chance, *constant(job.model, model)[1:]), *job[1:])
        n = len(kept.key) if wide else 1
        lanes = n + -n % VECTOR if wide else 1  # a whole number of vectors; the spare places stay idle
        S = len(trial.q) // n
        copy_arrays(now, kept, n)

        for _ in range(budget):
            if wide:
                back_up_together(job, trial, now, room, n, lanes)

            busy = 0
            for t in range(lanes):  # draw
                busy += now.mark[t] > 0
                now.active[t] = now.episode[t] < now.mark[t]
                if now.active[t]:
                    now.key[t] += STRIDE
                if not job.chooses:
                    now.action[t] = explored(trial.visits.shape[1], now.epsilon[t], now.key[t])
            if not busy or trial.broken[0]:
                break

            for t in range(n):
                top = np.uint32(t * S)
                if wide:
                    trial.v[top + now.left[t], 0] = now.v[t]
                    trial.greedy[top + now.left[t], 0] = now.greedy[t]
                if not now.active[t]:  # it has reached a mark, and takes this turn to note its total
                    seldom()
                    if now.mark[t]:
                        totals[now.entry[t]] = now.reward[t]
                        now.entry[t] += 1
                        now.mark[t] = marks[now.entry[t] % len(marks)] if now.episode[t] < until else 0
                    continue

                key = now.key[t]
                epsilon = now.epsilon[t]
                if job.home < 0 and now.time[t] == 0:  # begin an episode
                    now.state[t] = start(job, trial, world, key)
                    row = np.uint32(top + now.state[t])
                    first = begin(job, trial, own, Step(row, 0, row, 0.0, row, 0, False, -1, epsilon, key - STRIDE))
                    if job.chooses:
                        now.action[t] = first

                s = now.state[t]  # act
                row = np.uint32(top + s)
                last = now.last[t]
                a = now.action[t] if job.chooses else settle(job, trial, row, last, now.action[t], key)
                controller, x = 0, a
                if not calm and not job.under.alone:  # real attacks
                    show_q(trial, row)
                    luck = uniform(key, CONTROLLER), uniform(key, CHOICE)
                    _, controller, x = interfere(trial.seen, situation(job.under, s, last), np.int64(a), *luck)
                    now.last[t] = controller

                reward, after, ends = move(job, trial, world, t, s, np.uint32(x), key)
                now.paid[t] = reward
                now.after[t] = after
                now.ends[t] = ends

                credited = np.uint32(x if job.credits_executed else a)  # learn
                after = np.uint32(top + after)
                step = Step(row, last, credited, reward, after, controller, ends > 0, now.time[t], epsilon, key)
                following = observe(job, trial, own, step)
                if job.chooses:
                    now.action[t] = following

            for t in range(lanes):
                if now.active[t]:
                    tally(job, now, t)
        copy_arrays(kept, now, n)

    return kernel(train, *hooks)
