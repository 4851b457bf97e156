"""A problem, a control model and a policy, checked and put together. `solve`, `evaluate` and `simulate` start here."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from .._jit import kernel
from .._threads import on_threads
from ..binding import Binding
from ..checks import first, whole
from ..method.control import Threat
from ..problems.axes import arranged
from ..problems.intentions import Intentions
from ..problems.mdp import MDP
from .game import Game, Values
from .iteration import settle

BEST = object()  # in place of a policy: the one that `solve` is about to find


class Match:
    """Its `game` is the one in which the team plays its best, and `against` gives those with the policy."""

    def __init__(self, problem: MDP, policy: Any, control: Threat | None, horizon: int | None) -> None:
        if not isinstance(problem, MDP):
            raise TypeError(f"problem must be an MDP, not {problem!r}; rl.from_gymnasium reads an environment's table")
        rewards = problem.mean_rewards
        if np.nanmax(abs(rewards)) > 1e100:
            raise ValueError("rewards beyond ±1e100 would overflow: to forbid an action, use the `available` mask")
        self.problem = problem
        self.policy = policy
        self.horizon = horizon = None if horizon is None else whole("horizon", horizon, 1)
        binding = Binding(control, problem.labels, horizon, () if policy is BEST else self.intentions.memory)
        self.controllers = binding.controllers  # not the binding itself, whose control model may not pickle
        self.axes = binding.axes
        model = binding.timeline
        S, A = rewards.shape
        self.game = Game(problem.table, rewards, model, np.empty((1, 1, S, 0)), (S, model.chance.shape[2], A))

    @cached_property
    def intentions(self) -> Intentions:
        return Intentions(self.policy, self.problem, self.horizon)

    def against(self, trial: int) -> Game:
        """The game in which the team plays one trial's policy."""
        return self.game._replace(policy=np.ascontiguousarray(self.intentions.probabilities(trial)))

    def each(self, work: Callable[[int], Sequence]) -> Sequence:
        """The results of `work(trial)`, each as an array over trials if the policy has that axis."""
        trials = self.intentions.trials
        if not trials:
            return work(0)
        return [np.array(results) for results in zip(*on_threads(work, *trials))]

    def opposed(self, trial: int) -> tuple[Game, np.ndarray]:
        """One trial's game, and the plan (T|1, S, M·A) that a worst-case attacker minimises in it."""
        game = self.against(trial)
        if game.model.contested:
            return game, preferences(settle(game, self.horizon))
        return game, np.tile(game.rewards, (1, 1, game.shape[1]))  # it need only say which actions are available

    def bounded(self, v: np.ndarray) -> np.ndarray:
        """`v` (T|1, S, M), unless a value is +inf or has no limit."""
        if v.max() < np.inf:
            return v
        index = first(~(v < np.inf))
        fault = "has no limit: the total reward swings" if np.isnan(v[index]) else "is unbounded: a loop pays"
        state = self.problem.labels.place(index[1])
        raise ValueError(f"with gamma = 1 the value of {state} {fault} for ever. Use gamma < 1, or a horizon")

    def at_start(self, v: np.ndarray) -> float:
        """The mean of `v` (T|1, S, M) over the states in which an episode can begin."""
        start = self.problem.start[:, None]
        return float((start * self.bounded(np.where(start, v[:1, :, :1], 0))).sum())

    def shown(self, array: np.ndarray) -> np.ndarray:
        """From an array of `Values` to the axes that users see, ([time,] [last,] S, n)."""
        return arranged(array[: self.horizon] if self.horizon else array[0], self.game.shape[1])

    def named(self, table: Any) -> Any:
        """A DataFrame, with names in place of its numbers for states, actions and controllers."""
        states, actions, _ = self.problem.labels
        for columns, name in [
            (["state", "after"], states.element),
            (["intended", "executed"], actions.element),
            (["last", "controller"], self.controllers.__getitem__),
        ]:
            for column in table.filter(columns):
                table[column] = table[column].map(cache(name))  # type: ignore[arg-type]
        return table


def preferences(values: Values) -> np.ndarray:
    """What attackers minimise: Q, made equal wherever it may be, so that rounding does not choose for them."""
    if values.ranks is not None:
        return values.ranks
    q = values.q.copy()
    join_ties(q, q.argsort(kind="stable"), 2 * values.error)
    return q


@kernel
def join_ties(q: np.ndarray, order: np.ndarray, error: float) -> None:
    for place in np.ndindex(q.shape[:2]):
        row = q[place]
        lower = -np.inf
        for i in order[place]:
            if row[i] - lower <= error + 1e-12 * abs(row[i]):
                row[i] = lower
            lower = row[i]
