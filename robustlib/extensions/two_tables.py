"""Equations 2 and 3: the team's table Q^π and the attacker's Q^μ, from one stream of experience (chapter 04)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._jit import inline
from ..binding import Binding
from ..checks import fits, floats
from ..method.control import Control
from ..method.policies import probability
from ..method.values import updated
from ..problems.labels import Labels
from ..sampling import situation
from ..training.algorithms import Robust, begin
from ..training.schedules import rate
from ..training.trial import Job, Step, Trial, policy_at, update
from .composite import compose


class Rival(NamedTuple):
    """The attacker's side of one trial. Its tables are negated, so that its best is what "worst" takes."""

    harm: np.ndarray  # −Q^μ, laid out as the learner's Q
    v: np.ndarray
    reward: np.ndarray  # (S|1, A|1, S|1); empty if it shares the team's
    executed: np.ndarray  # (M·A,) room to work in


@inline
def mean(chances: np.ndarray, values: np.ndarray) -> float:
    """Σ chance · value. A value whose chance is 0 may be NaN."""
    total = 0.0
    for i, chance in enumerate(chances):
        if chance > 0:
            total += chance * values[i]
    return total


@inline
def observe(job: Job, trial: Trial, rival: Rival, step: Step) -> Any:
    s, x = step.state, step.action
    _, M, A = trial.score.shape
    q, harm = trial.q[s], rival.harm[s]
    executed = rival.executed

    # Q^μ learns first, since its step size depends on the team's policy before the update.
    alpha = rate(job.alpha, trial.visits[s, x])
    if rival.reward.size:
        states, actions, afters = rival.reward.shape
        prize = rival.reward[s % states, x % actions, step.after % afters]  # with a horizon, state t·S + s is s
    else:  # equation 3: scale α by min(1, μ(x | s) / π(x | s)), where μ is what the attackers execute
        prize = step.reward
        policy = policy_at(job, trial, s, 0, step.epsilon)
        mu = seized = 0.0
        for last in range(M):
            compose(harm, situation(job.model, s, last), policy, 1, False, executed)
            mu += executed[x::A].sum()
            seized += executed.sum()
        pi = seized * probability(policy, x)  # on the scale of `mu`
        if mu < pi:
            alpha *= mu / pi
    for last in range(M):
        move = last * A + x
        harm[move] = updated(harm[move], alpha, -prize, job.gamma, 0.0 if step.ended else rival.v[step.after, last])
    update(job, trial, step, x)

    for move in range(M * A):
        harm[move] += 0 * q[move]  # NaN where a live environment has shown a mask
    for last in range(M):  # V for both tables, under the same composite policy
        control = situation(job.model, s, last)
        policy = policy_at(job, trial, s, last, 0.0)
        compose(harm, control, policy, 0, False, executed)
        ours = mean(executed, q)
        theirs = mean(executed, harm)
        if not rival.reward.size:  # equation 2: the attackers' terms come from Q^μ, and both tables share this V
            compose(harm, control, policy, 1, False, executed)
            ours -= mean(executed, q) + mean(executed, harm)
            theirs = -ours
        trial.v[s, last] = ours
        rival.v[s, last] = theirs
    return x


class TwoTables(Robust):
    """Learn Q^π, and beside it the attacker's Q^μ, which is `run.extras["q_mu"]`, shaped (trials, S, M, A).

    Without `reward`, the controllers of `control` play given policies μ. V mixes the two tables (equation 2), and
    Q^μ learns at the rate α·min(1, μ/π) (equation 3, truncated as in Retrace).

    With `reward`, (S, A) or (S, A, S), each "worst" controller maximises that reward instead. Each table then backs
    up its own reward under the same composite policy, at the rate α. `attacker` gives the μ that was learned.
    """

    name = "Two tables"
    hooks = (begin, observe)
    weight = 2 * Robust.weight

    def __init__(self, control: Any, reward: Any = None) -> None:
        super().__init__(control)
        reward = np.empty((0, 0)) if reward is None else floats("reward", reward)
        if reward.ndim not in (2, 3) or not np.isfinite(reward).all():
            raise ValueError("the attacker's reward must be finite numbers, shaped (S, A) or (S, A, S)")
        self.reward = np.atleast_3d(reward).copy()

    def tables(self, job: Job, labels: Labels, q: np.ndarray) -> Rival:
        S, A = labels.states.size, labels.actions.size
        if not self.reward.size and job.model.worst.any():
            raise ValueError("without a reward of its own, the attacker needs a given policy, such as plays='flip'")
        if any(n not in (0, 1, full) for n, full in zip(self.reward.shape, (S, A, S))):
            raise ValueError(f"the attacker's reward must have shape {(S, A)} or {(S, A, S)}")
        harm = 0 * q if self.reward.size else -q
        v = np.nanmin(harm.reshape(len(q), -1, A), axis=2)
        return Rival(harm, v, self.reward, np.zeros(q.shape[1]))

    def extras(self, trials: Trial, own: Rival) -> dict[str, np.ndarray]:
        return {"q_mu": np.fmax(0 - own.harm, -np.inf).reshape(trials.score.shape[1:])}

    def attacker(self, run: Any, trial: int = 0) -> Control:
        """The control model with the learned μ as a given policy, to hand to `evaluate`."""
        if "time" in run.greedy.axes:
            raise ValueError("this μ depends on time: learn on problem.unroll(horizon) to evaluate it")
        q_mu = run.extras["q_mu"][trial]
        bound = Binding(self.control, run.greedy.labels)
        model = bound.model
        fits("the attacker's policy", 24, states=len(q_mu), moves=model.moves.size)
        given = list(bound.control.controllers)
        for k in np.flatnonzero(model.worst):
            values = q_mu.reshape(len(q_mu), -1)[:, model.moves[k, :, : model.choices[k]]]
            best = values == values.max(axis=2, keepdims=True)
            given[k] = replace(given[k], plays=best / best.sum(axis=2, keepdims=True))
        return Control(given, bound.control.transition)
