"""Decentralised learners: each agent has a table over its own actions only (chapter 15)."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._jit import inline, kernel
from ..binding import Binding, Model
from ..method.threats import attack
from ..problems.labels import Labels, numbered
from ..sampling import STRIDE
from ..training.algorithms import OneStep
from ..training.trial import Job, Step, Trial, act, knowing, one_of, update
from .wrappers import Wrapper


class Agents(NamedTuple):
    """All the agents as one single-agent learner, whose state i·S + s is agent i in state s."""

    model: Model
    trial: Trial
    parts: np.ndarray  # (n, A): each agent's part of each joint action
    sizes: np.ndarray  # (n,): each agent's number of actions


@kernel
def join(agents: Agents, q: np.ndarray, first: int, stop: int) -> None:
    """In a range of states, make the joint table the mean of theirs. It is for the result, and for real attackers."""
    n, A = agents.parts.shape
    for s in range(first, stop):
        for a in range(A):
            q[s, a] *= 0  # an unavailable action stays NaN
            for i in range(n):
                q[s, a] += agents.trial.q[i * len(q) + s, agents.parts[i, a]] / n


@inline
def begin(job: Job, joint: Trial, agents: Agents, step: Step) -> Any:
    """Each agent chooses its own part of the next action."""
    action = 0
    for i, size in enumerate(agents.sizes):
        s = np.uint32(i * len(joint.q) + step.after)
        action = action * size + act(job, agents.trial, s, 0, step.epsilon, step.key + STRIDE + np.uint64(i))
    if math.isnan(joint.q[step.after, action]) and not step.ended:
        joint.broken[0] = 1
        return joint.greedy[step.after, 0]
    return np.uint32(action)


@inline
def observe(job: Job, joint: Trial, agents: Agents, step: Step) -> Any:
    S = len(joint.q)
    for i, part in enumerate(agents.parts[:, step.action]):
        s, after = np.uint32(i * S + step.state), np.uint32(i * S + step.after)
        own = Step(s, 0, part, step.reward, after, *step[5:])
        update(Job(agents.model, *job[1:]), agents.trial, own, s)
    joint.visits[step.state, step.action] += 1
    if not job.under.alone:
        join(agents, joint.q, step.state, step.state + 1)
    return begin(job, joint, agents, step)


class Decentralised(Wrapper):
    """Every agent runs `algorithm` alone: it sees the state and the team's reward, but no other agent's action.

    `Decentralised(QLearning())` is independent Q-learning. With `attack(p)`, an agent's backup counts the chance
    that it is the victim itself. The tables are `run.extras["q_agents"]`, (trials, agents, S, most actions), and
    `run.q` is their mean for each joint action.
    """

    hooks = (begin, observe)
    chooses = True

    def __init__(self, algorithm: Any) -> None:
        if not isinstance(algorithm, OneStep) or algorithm.sampled:
            raise ValueError(f"Decentralised takes Q-learning, Expected SARSA or a κ form of them, not {algorithm!r}")
        c = algorithm.control
        if c and (not isinstance(c, attack) or c.persistence or c.picks_victim or np.ndim(c.plays)):
            raise ValueError("Decentralised needs each agent's own risk: attack(p), with at most `weights` and `plays`")
        super().__init__(algorithm, "Decentralised")

    def job(self, labels: Labels, *more: Any, **settings: Any) -> Job:
        nobody = Binding(None, labels).model  # the joint policy is made of each agent's own best
        return super().job(labels, *more, **settings)._replace(model=nobody, masked=True)

    def tables(self, job: Job, labels: Labels, q: np.ndarray) -> Agents:
        sizes = labels.actions.shape
        n = len(sizes)
        most = max(sizes)
        S = len(q)
        parts = np.indices(sizes, np.uint32).reshape(n, -1)
        own = np.full((n, S, most), np.nan)  # each action starts at the mean of the joint ones that it is a part of
        for i, size in enumerate(sizes):
            for a in range(size):
                own[i, :, a] = np.nan_to_num(q[:, parts[i] == a]).mean(axis=1)
        risk = None
        if isinstance(self.control, attack):  # controller i + 1 seizes agent i
            seized = np.resize(Binding(self.control, labels).model.chance[..., 1:], (S, n))
            risk = attack(seized.T.ravel(), plays=self.control.plays)
        model = Binding(risk, numbered(n * S, most)).model
        trials = knowing(job._replace(model=model), own.reshape(1, -1, most), job.epsilon.start)
        return Agents(model, one_of(trials, 0), parts, np.array(sizes))

    def extras(self, trials: Trial, own: Agents) -> dict[str, np.ndarray]:
        [q] = trials.q
        if trials.broken.any() or np.isnan(q[trials.visits[0].any(axis=1)]).any():
            raise ValueError("agents that choose separately could make an unavailable joint action")
        trials.broken[:] = own.trial.broken
        join(own, q, 0, len(q))
        return {"q_agents": np.fmax(own.trial.q, -np.inf).reshape(len(own.sizes), len(q), -1)}
