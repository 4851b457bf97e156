"""What a trial knows, and the three things that every learner does with it: act, update Q, and back up a state."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._jit import call, inline, kernel, seldom, select
from ..binding import Binding, Model
from ..method.policies import EpsilonGreedy, epsilon_greedy, is_greedy
from ..method.values import KAPPA_STAR, backup, updated
from ..problems.labels import numbered
from ..sampling import STRIDE, situation, uniform
from .schedules import Schedule, decay, rate

# What each of a step's random numbers is for. Those from TIES on are one for each state and last controller.
EXPLORE, START, OUTCOME, CONTROLLER, CHOICE, LEARNER, TIES = np.arange(7)  # as ints, each would cost a compilation
ONE_KEY = np.zeros(1, np.uint64)  # for a trial that takes no steps
NOBODY = Binding(None, numbered(1, [1])).model  # stands in where a model is needed, but never read


class Job(NamedTuple):
    """What the trials of one run have in common."""

    model: Model  # the threat that the backup assumes
    under: Model  # the attacks that really happen
    target: int  # the equation for V
    sampled: bool  # in place of V, use the Q of the action taken next: SARSA
    chooses: bool  # the learner's hooks choose the actions, and not the loop
    credits_executed: bool  # under attack, update the executed action and not the intended one
    masked: bool = True  # some action may be unavailable
    certain: bool = False  # each action has one outcome
    drifts: bool = False  # V depends on an ε that changes
    together: bool = False  # the loop backs up several trials at once, so `update` need not
    home: int = -1  # where every episode starts, if the loop may go there without calling the hooks
    gamma: float = 1.0
    alpha: Schedule = decay(0)
    epsilon: Schedule = decay(0)
    max_steps: int = 1
    rule: int = 0  # the address of a reader's own V
    parameters: np.ndarray = np.zeros(1)  # of that rule


class Trial(NamedTuple):
    """One trial's tables, or those of several, along a further first axis. All but Q and visits follow from Q."""

    q: np.ndarray  # (S, M·A), NaN where unavailable
    visits: np.ndarray  # (S, A)
    v: np.ndarray  # (S, M)
    score: np.ndarray  # (S, M, A): room for the scores that the team is greedy on, where those are not Q itself
    greedy: np.ndarray  # (S, M): one of the best actions, drawn anew after each visit
    tied: np.ndarray  # (S,): whether there was more than one to draw from
    broken: np.ndarray  # (1,): 1 + a state whose V is not finite, or else 0
    seen: np.ndarray  # see `show_q`


class Step(NamedTuple):
    """One transition, as a learner's hooks get it. `begin` gets an episode's start as `after`."""

    state: Any
    last: int  # who had control before this step
    action: Any  # the one to credit
    reward: float
    after: Any
    controller: int  # who had control in this step, and so is `last` at `after`
    ended: bool  # a step that is only cut short by a time limit has not ended
    time: int
    epsilon: float
    key: np.uint64


def knowing(job: Job, q: np.ndarray, epsilon: float, keys: np.ndarray = ONE_KEY) -> Trial:
    """Trials that know only Q (trials, S, M·A), and are ready to act. Each has a key for its ties."""
    n, S, _ = q.shape
    M = job.model.chance.shape[1]
    A = job.model.moves.shape[1]
    trials = Trial(
        q,
        visits=np.zeros((n, S, A), np.int64),
        v=np.zeros((n, S, M)),
        score=np.zeros((n, S, M, A)),
        greedy=np.zeros((n, S, M), np.uint32),
        tied=np.zeros((n, S), bool),
        broken=np.zeros((n, 1), np.int64),
        seen=np.zeros((n, A * job.under.chance.shape[1])),
    )
    review(job, trials, epsilon, keys)
    return trials


@inline
def one_of(trials: Trial, t: int) -> Trial:
    q, visits, v, score, greedy, tied, broken, seen = trials
    return Trial(q[t], visits[t], v[t], score[t], greedy[t], tied[t], broken[t], seen[t])


@inline
def assess(job: Job, trial: Trial, s: Any, last: int, epsilon: float) -> tuple[float, EpsilonGreedy]:
    """V(s, σ) and the team's policy there, by the job's equation or the reader's own."""
    score = trial.score[s, last]
    if job.rule:
        v = call(job.rule, (trial.q[s], score, job.parameters))
        return v, epsilon_greedy(score, epsilon)
    return backup(job.target, trial.q[s], situation(job.model, s, last), epsilon, score)


@inline
def writes_scores(job: Job, M: int) -> bool:
    """Whether a backup fills `trial.score`. Otherwise the score is Q itself."""
    return job.rule != 0 or job.target == KAPPA_STAR or M > 1


@inline
def policy_at(job: Job, trial: Trial, s: Any, last: int, epsilon: float) -> EpsilonGreedy:
    """The team's policy as of the latest backup."""
    written = writes_scores(job, trial.v.shape[1])
    return epsilon_greedy(trial.score[s, last] if written else trial.q[s], epsilon)


@inline
def tie_breaker(key: np.uint64, node: int | np.integer) -> float:
    """A step's random number for one state and last controller."""
    return uniform(key, TIES + node)


@inline
def draw_greedy(policy: EpsilonGreedy, luck: float) -> int:
    """One of the best actions, each as likely as the next."""
    skip = int(luck * policy.ties)
    drawn = passed = 0
    for a in range(len(policy.score) - 1):
        passed += is_greedy(policy, a)
        drawn += passed <= skip
    return drawn


@inline
def refresh(job: Job, trial: Trial, s: Any, epsilon: float, key: np.uint64) -> None:
    """Back up state s, for every last controller."""
    M = trial.v.shape[1]
    tied = False
    for last in range(M):
        v, policy = assess(job, trial, s, last, epsilon)
        trial.v[s, last] = v
        if policy.ties > 1:
            tied = True
            trial.greedy[s, last] = draw_greedy(policy, tie_breaker(key, s * M + last))
        else:
            trial.greedy[s, last] = policy.span.start
        if not math.isfinite(v) and not trial.broken[0]:
            trial.broken[0] = s + 1
    trial.tied[s] = tied


@kernel
def review(job: Job, trials: Trial, epsilon: float, keys: np.ndarray) -> None:
    """Back up every state of several trials."""
    for t in range(len(trials.q)):
        trial = one_of(trials, t)
        for s in range(len(trial.q)):
            refresh(job, trial, np.uint32(s), epsilon, keys[t])


@inline
def recalled(trial: Trial, last: int) -> int:
    """The σ to look up: real attacks may have a memory that the learner lacks."""
    return last * (trial.v.shape[1] > 1)


@inline
def show_q(trial: Trial, s: Any) -> None:
    """Fill `trial.seen` with what a real attacker minimises: the learner's Q, with as many rows as its model has."""
    for move in range(len(trial.seen)):
        trial.seen[move] = trial.q[s, move % trial.q.shape[1]]


@inline
def act(job: Job, trial: Trial, s: Any, last: int, epsilon: float, key: np.uint64) -> Any:
    """The ε-greedy action."""
    return settle(job, trial, s, last, explored(trial.visits.shape[1], epsilon, key), key)


@inline
def explored(A: int, epsilon: float, key: np.uint64) -> Any:
    """With probability ε any action, and otherwise A, which stands for the greedy one."""
    return np.uint32(min(A, uniform(key, EXPLORE) * (A / max(epsilon, 1e-300))))


@inline
def settle(job: Job, trial: Trial, s: Any, last: int, a: Any, key: np.uint64) -> Any:
    """The action that `explored` stands for. One that is unavailable gives way to any that is not."""
    A = trial.visits.shape[1]
    if job.together:  # one trial gains from the processor's guess that it is greedy; several lose by it
        a = select(a < A, a, trial.greedy[s, 0])
    elif a == A:
        a = trial.greedy[s, recalled(trial, last)]
    tries = 0
    while job.masked and math.isnan(trial.q[s, a]) and not trial.broken[0]:
        tries += 1
        a = np.uint32(uniform(key, np.int64(-tries)) * A)
    return a


@inline
def act_next(job: Job, trial: Trial, step: Step) -> Any:
    """The ε-greedy action to follow a step."""
    return act(job, trial, step.after, step.controller, step.epsilon, step.key + STRIDE)


@inline
def future(job: Job, trial: Trial, step: Step, last: int) -> float:
    """V(s′, σ), or 0 at the end."""
    if job.drifts:
        trial.v[step.after, last] = assess(job, trial, step.after, last, step.epsilon)[0]
    if step.ended and not job.together:  # as in `settle`, only a lone trial gains by a jump
        seldom()
        return 0.0
    return select(step.ended, 0.0, trial.v[step.after, last])


@inline
def update(job: Job, trial: Trial, step: Step, then: Any) -> None:
    """Equation 1, for every controller at once: the paper's parallel updates. Only SARSA reads `then`."""
    s = step.state
    _, M, A = trial.score.shape
    alpha = rate(job.alpha, trial.visits[s, step.action])
    trial.visits[s, step.action] += 1
    moved = False
    for last in range(M):
        v = select(step.ended, 0.0, trial.q[step.after, then]) if job.sampled else future(job, trial, step, last)
        move = np.uint32(last * A + step.action)
        old = trial.q[s, move]
        trial.q[s, move] = new = updated(old, alpha, step.reward, job.gamma, v)
        moved |= new != old
    if job.together:
        return
    if moved:
        refresh(job, trial, s, step.epsilon, step.key)
    elif trial.tied[s]:
        for last in range(M):
            policy = policy_at(job, trial, s, last, 0.0)
            trial.greedy[s, last] = draw_greedy(policy, tie_breaker(step.key, s * M + last))
