"""A problem: one sparse table of outcomes, which serves both sampling and planning (chapter 01).

Notation, here and throughout: S states, A joint actions, and row s·A + a for action a in state s.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..checks import ROUNDING, distributions, first, floats, fraction, whole
from .labels import Labels, numbered
from .outcomes import Outcomes, check_size, read_arrays, read_columns
from .search import search

GOES_ON, ENDS, FAILS = 0, 1, 2
CUT = -1  # never in a table: an environment has reached its own time limit


class Table(NamedTuple):
    """The outcomes of row i are entries first[i] to first[i + 1] − 1. An unavailable action has none."""

    first: np.ndarray  # (S·A + 1,) uint32
    probability: np.ndarray
    cumulative: np.ndarray  # within the row
    after: np.ndarray  # the next state, uint32
    reward: np.ndarray
    ends: np.ndarray  # GOES_ON, ENDS or FAILS, uint8
    starts: np.ndarray  # the states in which an episode can begin, uint32
    starts_cumulative: np.ndarray
    n_actions: int
    gamma: float
    certain: bool  # every row has exactly one outcome


class MDP:
    """A Markov decision process, whose action may be the joint action of several agents.

    `P` is (S, A, S), or SciPy sparse (S·A, S). `R` is (S,), (S, A), (S, A, S) or sparse (S·A, S). `start` is a state
    or a distribution. Entering a `terminal` state ends the episode; it is worth R[s] if R is (S,), and otherwise 0.
    `failure` lists terminal states that count as failures. `actions=(2, 3)` splits A among agents as
    np.unravel_index does. `available` is an (S, A) mask that binds attackers too. A problem never changes.

    `.labels` converts between the numbers that index arrays and what you call states, agents and actions.
    """

    def __init__(
        self,
        P: Any,
        R: Any,
        *,
        gamma: float,
        start: Any = 0,
        terminal: Any = (),
        failure: Any = (),
        actions: Sequence[int] | None = None,
        available: Any = None,
        labels: Labels | None = None,
    ) -> None:
        shape, columns, worth = P if isinstance(P, Outcomes) else read_arrays(P, R)
        S, A = self.n_states, self.n_actions = shape
        self.gamma = fraction("gamma", gamma)
        self.labels = labels or numbered(S, A if actions is None else actions)
        self.actions = self.labels.actions.shape
        if math.prod(self.actions) != A:
            raise ValueError(f"actions={actions} does not make the problem's {A} joint actions")

        self.failure = state_mask("failure", failure, S)
        self.terminal = terminal = state_mask("terminal", terminal, S) | self.failure

        mask = np.ones(shape) if available is None else floats("available", available)
        if mask.shape != shape or not np.isin(mask, [0, 1]).all():
            raise ValueError(f"available must be a mask of True and False with shape {shape}")
        stuck = ~mask.any(axis=1)
        self.available = (mask == 1) | stuck.reshape(S, 1)
        stuck &= ~terminal
        if stuck.any():
            raise ValueError(f"{self.labels.place(first(stuck))} has no available action: give it one, or end there")

        if not np.ndim(start):
            start = np.arange(S) == whole("start", np.asarray(start).item(), most=S - 1)
        start = floats("start", start)
        if start.shape != (S,):
            raise ValueError(f"start must be a state, or {S} probabilities; got shape {start.shape}")
        self.start = distributions(start, lambda: "start")

        self._prize = np.where(terminal, worth, 0)
        self.table = self._tabulate(columns)

    @classmethod
    def from_outcomes(
        cls, shape: Any, row: Any, probability: Any, after: Any, reward: Any, ends: Any, **settings: Any
    ) -> Self:
        """A problem of shape (S, A) from five equal columns, with one entry for each outcome, in any order.

        `row` is s·A + a, `after` is the next state, and `ends` is 0 (goes on), 1 (ends) or 2 (ends in failure).
        The keywords are those of `MDP`, of which `gamma` is required.
        """
        return cls(read_columns(shape, row, probability, after, reward, ends), None, **settings)

    @classmethod
    def from_function(
        cls, step: Callable, *, start: Any, actions: Any, gamma: float, max_outcomes: int = 2_500_000
    ) -> Self:
        """The problem in which `step(state, action)` yields each (probability, next state, reward).

        States are any hashable values, and are found by search from `start`. `rl.DONE` or `rl.FAILED` as the next
        state ends the episode. Yielding nothing makes the action unavailable, to attackers too. A search that passes
        `max_outcomes` is taken to be endless.

        `actions` lists each agent's number of actions, or is a dict from each agent's name to its actions' names.
        `action` is then a tuple with one entry for each agent. After a plain `actions=3` it is a plain number.
        """
        outcomes, settings = search(step, start, actions, whole("max_outcomes", max_outcomes))
        return cls(outcomes, None, gamma=gamma, **settings)

    def _tabulate(self, columns: np.ndarray) -> Table:
        """Check the outcomes and sort them. A terminal state has one: collect its prize, and stop."""
        A = self.n_actions
        available = self.available.ravel()
        rows = np.arange(len(available))
        stops = self.terminal.repeat(A)
        last = rows[available & stops]
        read = (available & ~stops)[columns[0].astype(int)] & (columns[1] != 0)
        columns = np.c_[columns[:, read], np.broadcast_arrays(last, 1, last // A, 0, ENDS)]
        columns = columns.take(columns[0].argsort(kind="stable"), axis=1)
        row, probability, after, reward, ends = columns
        row = row.astype(int)
        after = after.astype(np.uint32)
        reward = reward + np.where(stops[row], 1, self.gamma) * self._prize[after]

        total = np.bincount(row, probability, len(rows))
        for wrong, places, values, fault in [
            (~(probability >= 0), row, probability, "{:g} is not a probability"),
            (~np.isfinite(reward), row, reward, "the reward is {:g}"),
            (available & (abs(total - 1) > ROUNDING), rows, total, "probabilities sum to {:g}"),
        ]:
            if wrong.any():
                i = first(wrong)
                raise ValueError(f"{self.labels.place(*divmod(places[i], A))}: {fault.format(values[i])}")
        probability = probability / total[row]
        means = np.bincount(row, probability * reward, len(rows))
        self.mean_rewards = np.where(available, means, np.nan).reshape(-1, A)
        offsets = np.r_[row.searchsorted(rows), len(row)].astype(np.uint32)
        running = np.r_[0, probability.cumsum()]
        starts = np.flatnonzero(self.start).astype(np.uint32)
        return Table(
            first=offsets,
            probability=probability,
            cumulative=running[1:] - running[offsets[row]],
            after=after,
            reward=reward,
            ends=np.maximum(ends, (ENDS * self.terminal + self.failure)[after]).astype(np.uint8),
            starts=starts,
            starts_cumulative=self.start[starts].cumsum(),
            n_actions=A,
            gamma=self.gamma,
            certain=np.array_equal(row, rows),
        )

    def outcomes(self, state: int, action: int) -> list[tuple[float, int, float, bool]]:
        """What can follow an action: (probability, next state, reward, ends the episode). All are by number."""
        t = self.table
        A = self.n_actions
        row = whole("state", state, most=self.n_states - 1) * A + whole("action", action, most=A - 1)
        return [
            (t.probability.item(i), t.after.item(i), t.reward.item(i), t.ends.item(i) > 0)
            for i in range(*t.first[row : row + 2])
        ]

    def unroll(self, horizon: int) -> "MDP":
        """The same problem with time folded in: state t·S + s, and the episode ends after `horizon` steps."""
        t = self.table
        S, A = self.available.shape
        horizon = whole("horizon", horizon, 1)
        check_size(max(len(t.after), S * A), steps=horizon)
        time = np.arange(horizon)[:, None]
        columns = np.broadcast_arrays(
            time * S * A + np.arange(S * A).repeat(np.diff(t.first)),
            t.probability,
            (time + 1).clip(max=horizon - 1) * S + t.after,
            t.reward - self.gamma * self._prize[t.after],  # the prize is added again
            np.maximum(t.ends, time == horizon - 1),
        )
        s = np.arange(horizon * S) % S
        return MDP(
            Outcomes((len(s), A), np.reshape(columns, (5, -1)), self._prize[s]),
            None,
            gamma=self.gamma,
            start=np.pad(self.start, (0, len(s) - S)),
            terminal=self.terminal[s],
            failure=self.failure[s],
            actions=self.actions,
            available=self.available[s],
        )

    def __setattr__(self, name: str, value: Any) -> None:
        """Each attribute is set once, and an array cannot be written to: the table would not follow."""
        if name in vars(self):
            raise AttributeError(f"a problem cannot be changed: build another with the {name} that you want")
        if isinstance(value, np.ndarray):
            value = value.copy()
            value.flags.writeable = False
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for item in state.items():
            setattr(self, *item)

    def __repr__(self) -> str:
        actions = "×".join(map(str, self.actions))
        agents = f" of agents {self.labels.agents}" if self.labels.actions.named else ""
        return f"{type(self).__name__}({self.n_states} states, {actions} actions{agents}, gamma={self.gamma:g})"


def step_limit(n_states: int, max_steps: int | None) -> int:
    """The step at which an episode is cut short: by default 5 per state, and at least 500."""
    return max(500, 5 * n_states) if max_steps is None else whole("max_steps", max_steps, 1)


def state_mask(name: str, states: Any, S: int) -> np.ndarray:
    """A mask (S,), from a state, a collection of states or a mask."""
    listed = np.atleast_1d(list(states) if isinstance(states, set | frozenset) else states)
    if listed.dtype == bool and listed.shape == (S,):
        return listed
    if listed.size and (listed.dtype.kind not in "iu" or listed.ndim > 1 or not 0 <= listed.min() <= listed.max() < S):
        raise ValueError(f"{name} must list states from 0 to {S - 1}, or be a mask of {S} booleans; got {listed}")
    if len(listed) == S > 2 and listed.max() <= 1:
        raise ValueError(f"{name} looks like a mask of 0 and 1: give booleans, or list the states")
    return np.isin(np.arange(S), listed)
