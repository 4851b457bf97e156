"""A policy that knows its own axes and labels."""

import pickle
import zlib
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import fraction, whole
from .files import write
from .labels import Labels, numbered, plain, unpack
from .mdp import MDP
from .search import End

UNKNOWN = 2**31  # the number of actions of a policy that was made without a problem


def place_on(axis: str, i: int | None, n: int) -> int:
    """The index that `act` was given for an axis of length n. An axis with one entry needs none."""
    return whole(f"{axis}=, on which the action depends,", i, most=n - 1) if n > 1 else 0


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Joint actions, with axes ([trial,] [time,] [last,] state). `np.asarray(policy)` gives the integers.

    The axes have names because 100 trials of 100 states cannot be told from a 100-step plan by shape.
    """

    actions: np.ndarray
    axes: tuple[str, ...]
    problem: MDP | None = None
    ties: np.ndarray | None = None  # (*actions.shape, A): every action that is as good as the one chosen
    memory: tuple[str, ...] = ()  # what each value of the axis "last" stands for
    labels: Labels = None  # type: ignore[assignment]  # by default the problem's
    grid: np.ndarray | tuple = ()  # the map that a loaded policy was saved for, if any

    def __post_init__(self) -> None:
        if self.labels is None:
            vars(self)["labels"] = self.problem.labels if self.problem else numbered(self.shape[-1], [UNKNOWN])

    def act(self, state: Any, **where: int) -> Any:
        """The action for a state or observation, as the problem or environment takes it.

        A policy with further axes needs those too: `time=`, the steps taken so far; `last=`, the number of whoever
        had control at the last step; and `trial=`. Any that it does not depend on is ignored.
        """
        index = [place_on(axis, where.get(axis), n) for axis, n in zip(self.axes, self.shape[:-1])]
        return self.labels.actions.element(self.actions[*index, self.labels.states.number(state)])

    def save(self, path: str | Path) -> None:
        """Write the actions, axes, labels and any map to a small .npz file, for `rl.load`."""
        about = {"axes": self.axes, "memory": self.memory}
        write(path, "policy", self.labels, about, actions=self.actions, grid=getattr(self.problem, "grid", self.grid))

    def table(self) -> Any:
        """A DataFrame of what each agent does in each state. Of several trials, steps or controllers, the first."""
        import pandas as pd

        states, actions, agents = self.labels
        rows = {
            plain(state): unpack(actions.form, actions.element(a))
            for state, a in zip(states, self.actions.flat)
            if not isinstance(state, End)
        }
        return pd.DataFrame(rows.values(), pd.Series(list(rows), name="state"), agents)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.actions.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.actions, dtype=dtype, copy=copy)

    def __eq__(self, other: object) -> Any:
        """Action by action, as for arrays."""
        return self.actions == np.asarray(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, index: Any) -> Any:
        """Indexing the first axis gives a policy again, such as one trial's. Other indexing gives integers."""
        actions = self.actions[index]
        one = isinstance(index, Integral) and len(self.axes) > 1
        several = not isinstance(index, tuple) and actions.ndim == len(self.axes) and self.axes[0] == "trial"
        if not (one or several):
            return actions
        axes = self.axes[-actions.ndim :]
        return replace(self, actions=actions, axes=axes, ties=None if self.ties is None else self.ties[index])

    def __getstate__(self) -> dict:
        """A pickle leaves out the problem and squeezes the ties. Either may be far larger than the policy."""
        return {**vars(self), "problem": None, "ties": zlib.compress(pickle.dumps(self.ties), 1)}

    def __setstate__(self, state: dict) -> None:
        vars(self).update(state, ties=pickle.loads(zlib.decompress(state["ties"])))

    def __repr__(self) -> str:
        return f"Policy({', '.join(f'{axis}: {n}' for axis, n in zip(self.axes, self.shape))})"

    def _repr_png_(self) -> bytes | None:
        from ..plots import picture

        return picture(self)


@dataclass(frozen=True, eq=False)
class EpsilonGreedy:
    """What `epsilon_greedy` gives. Indexing it picks trials."""

    greedy: Any
    epsilon: float

    def __getitem__(self, index: Any) -> "EpsilonGreedy":
        return EpsilonGreedy(self.greedy[index], self.epsilon)


def epsilon_greedy(policy: Any, epsilon: float) -> EpsilonGreedy:
    """`policy`, but with probability `epsilon` a uniformly drawn available action. For `evaluate` and `simulate`."""
    return EpsilonGreedy(policy, fraction("epsilon", epsilon))


def without_exploration(policy: Any) -> tuple[Any, float]:
    """What is inside any number of `epsilon_greedy`, and the chance that none of them explores."""
    keeps = 1.0
    while isinstance(policy, EpsilonGreedy):
        keeps *= 1 - policy.epsilon
        policy = policy.greedy
    return policy, keeps
