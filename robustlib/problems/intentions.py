"""The checks on whatever is passed as a policy, and its chance of intending each action."""

from typing import Any

import numpy as np

from ..checks import distributions, first, floats
from .labels import plain
from .mdp import MDP
from .policy import UNKNOWN, Policy, without_exploration
from .search import End

LEADING = ("trial", "time", "last")  # the axes that may stand before the state


def _by_name(policy: Policy, problem: MDP) -> np.ndarray:
    """A policy's actions, in the order of the problem's states. A search may find the same states in another order."""
    states, actions, agents = policy.labels
    their_states, their_actions, their_agents = problem.labels
    named = states.named and their_states.named
    renamed = named and plain([agents, actions.parts]) != plain([their_agents, their_actions.parts])
    if renamed or actions.shape not in (problem.actions, (problem.n_actions,), (UNKNOWN,)):
        raise ValueError(f"this policy is for another problem, whose agents {agents} have actions {actions.parts}")
    if len(policy.grid) and not np.array_equal(policy.grid, getattr(problem, "grid", policy.grid)):
        raise ValueError("this policy was saved for another map: to try it, use dataclasses.replace(policy, grid=())")
    if states is their_states or not named:
        return policy.actions
    return policy.actions[..., [0 if isinstance(state, End) else states.number(state) for state in their_states]]


class Intentions:
    """A policy argument, checked. `trials` is (), or (n,) if it has that axis. `memory` is as `Binding` takes it."""

    def __init__(self, policy: Any, problem: MDP, horizon: int | None) -> None:
        available = problem.available
        live = ~problem.terminal[:, None]
        S, A = available.shape
        policy, keeps = without_exploration(policy)
        self._keeps = keeps * live
        self._explores = (1 - self._keeps) * available / available.sum(axis=1, keepdims=True)

        policy = getattr(policy, "policy", policy)  # a run, or a solution
        if not isinstance(policy, Policy):
            policy = Policy(floats("policy", policy), (), problem)
        absent = [i for i, axis in enumerate(LEADING) if axis not in policy.axes]
        array = np.expand_dims(_by_name(policy, problem), absent)
        n, T, M, *rest = array.shape
        if rest not in ([S], [S, A]) or not array.size:
            raise ValueError(
                f"policy must be {S} actions, one per state, or probabilities of shape {(S, A)}, or the policy "
                f"that learn or solve gave for this problem; got shape {policy.shape}"
            )
        if "time" in policy.axes and (horizon or np.inf) > T:
            raise ValueError(f"this policy is a plan for {T} steps: give horizon={T}")
        self.trials = (n,) if "trial" in policy.axes else ()
        self.memory = (policy.memory or ("?",) * M) if M > 1 else ()  # one made by hand may not say

        def where(trial: int, time: int, last: int, state: int) -> str:
            return f"policy{[trial] if self.trials else ''}, {problem.labels.place(state)}"

        if rest == [S]:
            self._chosen = array[..., None] == np.arange(A)
        else:
            self._chosen = distributions(np.where(live, array, 1 / A), where)
        forbidden = np.vecdot(self._chosen, live & ~available) > 0  # however slim its chance
        wrong = forbidden | ~self._chosen.any(axis=-1)
        if wrong.any():
            raise ValueError(f"{where(*first(wrong))}: its action is not one of those available there")

    def probabilities(self, trial: int) -> np.ndarray:
        """(T|1, M|1, S, A) for one trial. What the policy says of a terminal state does not matter."""
        return self._keeps * self._chosen[trial] + self._explores
