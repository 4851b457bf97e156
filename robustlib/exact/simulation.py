"""`simulate`: play test episodes, whose mean is what `evaluate` computes."""

import math
from typing import Any

import numpy as np

from .._jit import kernel
from .._threads import budgets
from ..checks import fits, whole
from ..method.control import Threat
from ..problems.mdp import FAILS
from ..sampling import STRIDE, draw, first_key, interfere, outcome, start_state, uniform
from .game import Game, stage
from .match import Match

LONGEST = 10_000_000  # steps after which an episode without a horizon is given up as endless
# An episode's latest step, which is a row of its trajectory, and then what it needs to go on.
SHOWN = ["time", "state", "intended", "controller", "executed", "reward", "after"]
KINDS = {"reward": float, "total": float, "key": np.uint64}
EPISODE = np.dtype((np.record, [(name, KINDS.get(name, int)) for name in [*SHOWN, "last", "ends", "total", "key"]]))


@kernel
def play(game: Game, plan: np.ndarray, horizon: int, episodes: np.ndarray, log: np.ndarray, budget: int) -> int:
    """Carry on with `episodes` for `budget` steps, and say how many are over. `log`, unless empty, keeps the steps."""
    table = game.table
    for done, e in enumerate(episodes):
        discount = table.gamma ** float(e.time)
        if e.time == 0:
            e.after = start_state(table, uniform(e.key, 0))
        while not e.ends and e.time < horizon:
            t = e.time
            e.state = s = e.after
            intends, control = stage(game, t, s, e.last)
            e.intended = a = draw(intends, uniform(e.key, 1))
            q = plan[min(t, len(plan) - 1), s]
            e.controller, e.last, e.executed = interfere(q, control, a, uniform(e.key, 2), uniform(e.key, 3))
            i = outcome(table, s, e.executed, uniform(e.key, 4))
            e.reward = table.reward[i]
            e.after = table.after[i]
            e.ends = table.ends[i]
            if len(log):
                log[t] = e
            e.total += discount * e.reward
            e.time += 1
            e.key += STRIDE
            discount *= table.gamma
            budget -= 1
            if budget == 0:
                return done
    return len(episodes)


class Simulation:
    """What `simulate` gives. `returns` (discounted), `failed` and `lengths` are ([trials,] episodes)."""

    _latest: Any = (None,)

    def __init__(self, match: Match, episodes: int, seed: int) -> None:
        self._match = match
        self._seed = seed
        trials = math.prod(match.intentions.trials)
        fits("this simulation", 34 + 200 / trials, trials=trials, episodes=episodes)

        def run(trial: int) -> tuple:
            played = self._play(trial, 0, episodes, np.zeros(0, EPISODE))
            return played["total"].copy(), played["ends"] == FAILS, played["time"].copy()

        self.returns, self.failed, self.lengths = match.each(run)

    def _play(self, trial: int, first: int, n: int, log: np.ndarray) -> np.ndarray:
        """n episodes from number `first` on. Each has a key of its own, so that it can be played again."""
        match = self._match
        episodes = np.zeros(n, EPISODE)
        episodes["key"] = np.random.PCG64(first_key(self._seed, trial)).advance(first).random_raw(n)
        latest = self._latest
        if latest[0] != trial:  # asking for one trajectory after another must not solve the game each time
            self._latest = latest = trial, *match.opposed(trial)
        _, game, plan = latest
        done = 0
        for budget in budgets():
            done += play(game, plan, match.horizon or 2**62, episodes[done:], log, budget)
            if done == n:
                break
            if not match.horizon and episodes["time"][done] > LONGEST:
                raise ValueError(f"an episode has not ended after {LONGEST:,} steps: give a horizon")
        return episodes

    def trajectory(self, episode: int = 0, trial: int = 0) -> Any:
        """One episode, a row for each step: time, state, intended, controller, executed, reward, after."""
        import pandas as pd

        lengths = np.atleast_2d(self.lengths)
        trial = whole("trial", trial, most=len(lengths) - 1)
        episode = whole("episode", episode, most=lengths.shape[1] - 1)
        steps = lengths[trial, episode]
        fits("this trajectory", 200, steps=steps)
        log = np.zeros(steps, EPISODE)
        self._play(trial, episode, 1, log)
        table = pd.DataFrame(log[SHOWN])
        return self._match.named(table) if self._match.problem.labels.states.named else table

    def __repr__(self) -> str:
        size = " trials × ".join(f"{n:,}" for n in self.returns.shape)
        return f"Simulation({size} episodes: mean return {self.returns.mean():.4g}, {self.failed.mean():.2%} failed)"


def simulate(
    problem: Any,
    policy: Any,
    control: Threat | None = None,
    *,
    episodes: int,
    seed: int = 0,
    horizon: int | None = None,
    q: Any = None,
) -> Any:
    """Play a policy against the attacker that `evaluate` assumes, until each episode ends or reaches the horizon.

    An episode depends only on `seed`, its trial and its number. `problem` may also be a Gymnasium environment or its
    id. The policy may then be a function of the observation, and a worst-case attacker minimises `q`: a run, or a
    function from an observation to Q-values.
    """
    episodes = whole("episodes", episodes, 1)
    seed = whole("seed", seed, most=2**128)
    if isinstance(problem, str) or hasattr(problem, "reset"):
        from ..gym.simulation import simulate_live

        return simulate_live(problem, policy, control, episodes=episodes, seed=seed, horizon=horizon, q=q)
    if q is not None:
        raise ValueError("q is for environments: on an MDP, the attacker is worked out exactly")
    return Simulation(Match(problem, policy, control, horizon), episodes, seed)
