"""Dyna: learn a forward model, plan in it with the wrapped algorithm's backup, and try what may matter (chapter 14).

After Sutton, "Integrated architectures for learning, planning, and reacting based on approximating dynamic
programming". The model counts every outcome that it has seen, so planning takes expectations, not samples.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._jit import inline
from ..checks import fits, fraction, whole
from ..problems.labels import Labels
from ..sampling import uniform
from ..training.trial import LEARNER, Job, Step, Trial, act_next, future, policy_at, recalled, refresh
from .wrappers import Wrapper, record

OUTCOME = record(reward=float, count=int, next=int, after=int)  # `after` is −1 if it ends the episode
TALLY = record(squares=float, outcomes=int, states=int, turn=int, episodes=int, steps=int)


class Memory(NamedTuple):
    """The forward model, and how sure of it the learner is."""

    first: np.ndarray  # (S, A): each action's outcomes are a linked list, which begins here and ends at 0
    outcomes: np.ndarray
    states: np.ndarray  # those acted in, in order of discovery
    doubt: np.ndarray  # (S, A): 1 / √(1 + tries)
    novelty: np.ndarray  # (S, A): 1 if untried, 2⁻¹⁰ if tried once, or a part of the novelty that the action leads to
    spread: np.ndarray  # (S, A): the root of the sum of its squared surprises
    reach: np.ndarray  # (S,): the most novelty of any action
    tally: np.ndarray  # `squares` sums the squared surprises, which are all 0 in a deterministic world
    planning: int
    explore: float


@inline
def remember(memory: Memory, s: int, a: int, reward: float, after: int) -> None:
    """Count one transition."""
    first, outcomes = memory.first[s], memory.outcomes
    i = first[a]
    while i and outcomes[i].after != after:
        i = outcomes[i].next
    if not i:
        tally = memory.tally[0]
        if not first.any():
            memory.states[tally.states] = s
            tally.states += 1
        tally.outcomes += 1
        i = tally.outcomes
        outcomes[i].after = after
        outcomes[i].next = first[a]
        first[a] = i
    seen = outcomes[i]
    seen.count += 1
    seen.reward += (reward - seen.reward) / seen.count


@inline
def expected(job: Job, trial: Trial, memory: Memory, s: int, last: int, a: int) -> float:
    """The model's mean of r + γV(s′, σ), for an action that has been tried. It also renews the action's novelty."""
    q = beyond = 0.0
    i = memory.first[s, a]
    while i:
        seen = memory.outcomes[i]
        i = seen.next
        q += seen.count * seen.reward
        if seen.after >= 0:
            v = job.gamma * trial.v[seen.after, last]
            # With γ = 1, a loop that pays nothing would keep any hope that it was once given, and the team would stay
            # in it. So a gain fades a little over a step that pays nothing, and ever less as experience grows.
            if job.gamma == 1 and seen.reward == 0 < v:
                v -= v * 10 / (10_000 + memory.tally[0].steps)
            q += seen.count * v
            beyond += seen.count * memory.reach[seen.after] * (seen.after != s)
    tries = trial.visits[s, a]
    memory.novelty[s, a] = max(memory.doubt[s, a] ** 20, 0.95 * beyond / tries)
    return q / tries


@inline
def plan(job: Job, trial: Trial, memory: Memory, step: Step, s: int) -> None:
    """Set Q(s, ·, ·) from the model, and back up the state if that changed it."""
    _, M, A = trial.score.shape
    q = trial.q[s]
    moved = job.drifts or trial.tied[s]
    most = 0.0
    for a in range(A):
        for last in range(M if memory.first[s, a] else 0):
            new = expected(job, trial, memory, s, last, a)
            move = last * A + a
            moved |= new != q[move]
            q[move] = new
        if not math.isnan(q[a]):
            most = max(most, memory.novelty[s, a])
    memory.reach[s] = most
    if moved:
        refresh(job, trial, s, step.epsilon, step.key)


@inline
def choose(job: Job, trial: Trial, memory: Memory, step: Step) -> Any:
    """Head for the least-tried action if a search is on. Otherwise take the best, with the benefit of the doubt."""
    if not memory.explore:
        return act_next(job, trial, step)
    tally = memory.tally[0]
    s, last = step.after, recalled(trial, step.controller)
    score = policy_at(job, trial, s, last, 0.0).score
    A = len(score)
    tally.episodes += step.time < 0
    searching = memory.reach[s] > 0.001 or not tally.episodes & (tally.episodes - 1)
    noise = 100 * math.sqrt(tally.squares / (1 + tally.steps))
    stake = abs(trial.v[s, last])
    best, chosen = -math.inf, 0
    start = int(A * uniform(step.key, LEARNER))  # which breaks ties at random
    for a in range(start - A, start):
        doubt = memory.doubt[s, a]
        bonus = doubt * (noise + 20 * doubt * (stake + memory.spread[s, a]))
        merit = memory.novelty[s, a] if searching else score[a] + memory.explore * bonus
        if merit > best and not math.isnan(score[a]):
            best, chosen = merit, a % A
    memory.novelty[s, chosen] /= 2  # until it is executed, so that one which an attacker always overrides is let go
    return np.uint32(chosen)


@inline
def observe(job: Job, trial: Trial, memory: Memory, step: Step) -> Any:
    tally = memory.tally[0]
    s, a = int(step.state), step.action
    remember(memory, s, a, step.reward, -1 if step.ended else int(step.after))
    trial.visits[s, a] += 1
    memory.doubt[s, a] = 1 / math.sqrt(1 + trial.visits[s, a])
    tally.steps += 1
    surprise = step.reward + job.gamma * future(job, trial, step, 0) - expected(job, trial, memory, s, 0, a)
    tally.squares += surprise**2
    memory.spread[s, a] = math.hypot(memory.spread[s, a], surprise)
    if tally.steps % (1 + trial.visits.shape[1] // 17) == 0:  # a backup reads every action, so many make it rarer
        for i in range(1 + memory.planning):
            if i:  # the known states take turns, the latest first, since values flow backwards
                tally.turn = (tally.turn or tally.states) - 1
                s = memory.states[tally.turn]
            plan(job, trial, memory, step, s)
    return choose(job, trial, memory, step)


class Dyna(Wrapper):
    """Learn a model, and after each real step back up that state and `planning` others in it. `alpha` is not used.

    It first searches out every action that it has not tried. Then it takes the highest

        score + explore · (100 σ / √n + 20 (|V| + spread) / n).

    A surprise is the gap between a step's r + γV and the model's mean of it. σ is the root mean square of all the
    surprises so far, `spread` is the root of the sum of this action's squared ones, and n is 1 + its tries. So a
    mistake is repeated only while chance might explain it. Episodes 1, 2, 4, 8, … go to the least-tried actions, so
    that none is given up for good. With `explore=0` it does none of this, and is ε-greedy.
    """

    hooks = (choose, observe)
    chooses = True
    weight = 56

    def __init__(self, algorithm: Any, *, planning: int = 5, explore: float = 0.25) -> None:
        planning = whole("planning", planning, most=100_000)
        super().__init__(algorithm, "Dyna", planning=planning, explore=fraction("explore", explore))

    def tables(self, job: Job, labels: Labels, q: np.ndarray) -> Memory:
        shape = len(q), labels.actions.size
        return Memory(
            first=np.zeros(shape, int),
            outcomes=np.zeros(64, OUTCOME),
            states=np.zeros(len(q), int),
            doubt=np.ones(shape),
            novelty=np.ones(shape),
            spread=np.zeros(shape),
            reach=np.ones(len(q)),
            tally=np.zeros(1, TALLY),
            **self.options,
        )

    def pace(self, memory: Memory, steps: int) -> tuple[Memory, int]:
        used = memory.tally["outcomes"][0] + 1
        if 2 * used > len(memory.outcomes):
            fits("Dyna's model", 200, outcomes=used)
            memory = memory._replace(outcomes=np.pad(memory.outcomes, (0, 2 * used)))
        return memory, min(len(memory.outcomes) - used, 1 + steps // (1 + memory.planning))
