"""Multi-step learning towards the composite policy, attacks included (chapter 14).

Each step's TD error δ also corrects earlier steps, weighted by γc for every step in between. With π̃ the composite
policy and b the behaviour, both at the action executed, the two learners differ only in c:

    Retrace(λ)  c = λ·min(1, π̃/b)            Munos et al., "Safe and efficient off-policy reinforcement learning"
    Q(σ)        c = σ·π̃/b + (1 − σ)·π̃       Sutton and Barto, "Reinforcement Learning: An Introduction", 7.6

At the one-step learner's fixed point every δ has mean zero, so no choice of c moves it. When C has memory, c is a
matrix from the last controller to the next: it is shared out as π̃ is.
"""

from typing import Any, NamedTuple

import numpy as np

from .._jit import inline
from ..checks import fits, fraction, whole
from ..method.policies import probability
from ..method.values import EXPECTED_KAPPA
from ..problems.labels import Labels
from ..sampling import situation
from ..training.schedules import rate
from ..training.trial import Job, Step, Trial, future, policy_at, recalled, refresh, show_q, update
from .composite import compose
from .wrappers import Wrapper, record

FAINT = 1e-4  # a trace that is weaker than this is dropped
PAST = record(state=np.uint32, action=np.uint32, time=int, alpha=float)


class Traces(NamedTuple):
    """The earlier steps that are still being corrected. A repeated state and action replaces its older trace."""

    past: np.ndarray  # PAST records, oldest first
    weights: np.ndarray  # (len(past), M, M): how much of δ(σ′) reaches that step's Q(σ)
    used: np.ndarray  # (1,) how many are in use
    stale: np.ndarray  # (S,): a trace has moved this state's Q, and its backup waits until it is needed
    c: np.ndarray  # (M, M), and the next two, are room to work in
    delta: np.ndarray  # (M,)
    executed: np.ndarray  # an entry for each move, of the assumed attackers or the real ones
    n: int  # c = sigma·min(cap, π̃/b) + tree·π̃, for at most n steps
    sigma: float
    cap: float
    tree: float


@inline
def catch_up(job: Job, trial: Trial, traces: Traces, step: Step) -> None:
    """Back up the state that this step reaches, if a trace has moved its Q."""
    if traces.stale[step.after]:
        traces.stale[step.after] = False
        refresh(job, trial, step.after, step.epsilon, step.key)


@inline
def coefficients(job: Job, trial: Trial, traces: Traces, step: Step) -> None:
    """Fill `traces.c` with γc for the action of this step."""
    s, x = step.state, step.action
    _, M, A = trial.score.shape
    executed = traces.executed
    acting = policy_at(job, trial, s, recalled(trial, step.last), step.epsilon)
    behaviour = probability(acting, x)
    if job.credits_executed and not job.under.alone:  # real attacks are then a part of the behaviour
        show_q(trial, s)
        compose(trial.seen, situation(job.under, s, step.last), acting, 0, False, executed)
        behaviour = executed[x::A].sum()
    mixes = job.target == EXPECTED_KAPPA
    for last in range(M):
        policy = policy_at(job, trial, s, last, step.epsilon * mixes)
        compose(trial.q[s], situation(job.model, s, last), policy, 0, mixes, executed)
        target = executed[x::A].sum()
        c = traces.sigma * min(traces.cap, target / behaviour) + traces.tree * target
        for then in range(M):
            part = executed[then * A + x]
            traces.c[last, then] = job.gamma * c * (part / target) if part else 0


@inline
def fade(traces: Traces, source: int, i: int, M: int) -> float:
    """Move a trace to place i, multiplied by c. Gives its largest row sum."""
    weights, row = traces.weights, traces.executed
    strongest = 0.0
    for last in range(M):
        total = 0.0
        for then in range(M):
            row[then] = 0
            for between in range(M):
                row[then] += weights[source, last, between] * traces.c[between, then]
        for then in range(M):
            weights[i, last, then] = row[then]
            total += row[then]
        strongest = max(strongest, total)
    traces.past[i] = traces.past[source]
    return strongest


@inline
def begin(job: Job, trial: Trial, traces: Traces, step: Step) -> Any:
    traces.used[0] = 0
    catch_up(job, trial, traces, step)
    return step.action


@inline
def observe(job: Job, trial: Trial, traces: Traces, step: Step) -> Any:
    s, x = step.state, step.action
    _, M, A = trial.score.shape
    coefficients(job, trial, traces, step)
    catch_up(job, trial, traces, step)
    for last in range(M):
        traces.delta[last] = step.reward + job.gamma * future(job, trial, step, last) - trial.q[s, last * A + x]
    alpha = rate(job.alpha, trial.visits[s, x])
    update(job, trial, step, x)

    kept = 0
    for i in range(traces.used[0]):
        strength = fade(traces, i, kept, M)
        past = traces.past[kept]
        if strength < FAINT or step.time - past.time >= traces.n:
            continue
        if past.state == s and past.action == x:  # the new trace replaces it
            continue
        size = min(past.alpha, 1 / strength)  # ratios multiply up, but may not overshoot
        q = trial.q[past.state]
        for last in range(M):
            for then in range(M):
                q[last * A + past.action] += size * traces.weights[kept, last, then] * traces.delta[then]
        traces.stale[past.state] = True
        kept += 1

    new = traces.past[kept]
    new.state = s
    new.action = x
    new.time = step.time
    new.alpha = alpha
    for last in range(M):
        for then in range(M):
            traces.weights[kept, last, then] = last == then
    traces.used[0] = kept + 1
    catch_up(job, trial, traces, step)
    return x


class _MultiStep(Wrapper):
    hooks = (begin, observe)
    rule: dict  # the last four fields of Traces

    def tables(self, job: Job, labels: Labels, q: np.ndarray) -> Traces:
        if job.rule:
            raise TypeError(f"traces need a target policy, and {self.algorithm} gives only a value: try rl.Dyna")
        M = job.model.chance.shape[1]
        n = min(self.rule["n"], job.max_steps, q.size // M + 1)
        fits("the traces", 8, steps=n, controller_pairs=M**2 + 3)
        return Traces(
            past=np.zeros(n, PAST),
            weights=np.zeros((n, M, M)),
            used=np.zeros(1, int),
            stale=np.zeros(len(q), bool),
            c=np.zeros((M, M)),
            delta=np.zeros(M),
            executed=np.zeros(max(M, job.under.chance.shape[1]) * labels.actions.size),
            **self.rule,
        )


class Retrace(_MultiStep):
    """Retrace(λ) around a one-step algorithm. `lam=0` is that algorithm."""

    def __init__(self, algorithm: Any, lam: float = 0.9) -> None:
        super().__init__(algorithm, "Retrace", lam=fraction("lam", lam))
        self.rule = dict(n=2**62, sigma=float(lam), cap=1.0, tree=0.0)


class QSigma(_MultiStep):
    """n-step Q(σ) around a one-step algorithm, from tree backup (`sigma=0`) to importance sampling (`sigma=1`).

    This σ is a degree of sampling, not a controller. `n=1` is the algorithm itself.
    """

    def __init__(self, algorithm: Any, sigma: float = 0.5, n: int = 4) -> None:
        super().__init__(algorithm, "Q(σ)", sigma=fraction("sigma", sigma), n=whole("n", n, 1))
        self.rule = dict(n=int(n), sigma=float(sigma), cap=np.inf, tree=1 - float(sigma))
