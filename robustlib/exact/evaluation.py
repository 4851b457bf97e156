"""`evaluate`: what a given policy gets under a control model, exactly."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..checks import fits
from ..method.control import Threat
from ..problems.intentions import LEADING
from ..problems.mdp import MDP
from .fates import fate
from .iteration import settle
from .match import Match, preferences


class Evaluation:
    """What `evaluate` gives: floats, or arrays over trials. All but `value` is worked out when first asked for."""

    def __init__(self, match: Match) -> None:
        self._match = match

        def outset(trial: int) -> tuple:
            found = settle(match.against(trial), match.horizon, keep=False)
            return match.at_start(found.v), found.trap

        if match.horizon and not match.game.model.contested:
            self.value = self._fates[0]
            self._traps: Any = np.full(match.intentions.trials, None)
        else:
            self.value, self._traps = match.each(outset)

    @cached_property
    def values(self) -> np.ndarray:
        """([trials,] [time,] [last,] S)."""
        match = self._match
        S, M, _ = match.game.shape
        fits("these values", 24, trials=np.size(self.value), steps=match.horizon or 1, states=S, controllers=M)

        def one(trial: int) -> list:
            found = settle(match.against(trial), match.horizon)
            return [match.shown(match.bounded(found.v))[..., 0]]

        return match.each(one)[0]

    @property
    def failure_probability(self) -> Any:
        """The chance of entering a failure state, under the attacker that gives `value`."""
        return self._fates[1]

    @property
    def unfinished(self) -> Any:
        """The chance that the episode has not ended by the horizon, or that it never ends."""
        return self._fates[2]

    @property
    def trap(self) -> Any:
        """If `value` is −inf, a state that the policy can reach and then loses in for ever; otherwise None."""
        traps = [s if s is None else self._match.problem.labels.states.element(s) for s in np.ravel(self._traps)]
        return traps if np.ndim(self.value) else traps[0]

    @cached_property
    def attacker(self) -> Any:
        """What each worst-case controller does, in every state where it can act, and how much that hurts.

        A row has [trial,] [time,] [last,] `state` and `controller`; the `chance` that the team has `intended` this
        action and that this controller has the step; the action `executed`; and its `cost`, which is the value of
        letting the intention through, less that of the executed action. Of equally harmful actions it shows one.
        """
        import pandas as pd

        match = self._match
        table = pd.concat([attacks(match, trial) for trial in range(np.size(self.value))], ignore_index=True)
        axes = ("trial",) * np.ndim(self.value) + match.axes
        return match.named(table.drop(columns=[axis for axis in LEADING if axis not in axes]))

    @cached_property
    def _fates(self) -> Sequence:
        return self._match.each(partial(fate, self._match))

    def __repr__(self) -> str:
        trials = f"{len(self.value)} trials, mean " if np.ndim(self.value) else ""
        traps = [self._match.problem.labels.place(s) for s in dict.fromkeys(np.ravel(self._traps)) if s is not None]
        trapped = f", trapped in {' or '.join(traps[:3])}" if traps else ""
        return f"{type(self).__name__}({trials}value={np.mean(self.value):.6g}{trapped})"


def attacks(match: Match, trial: int) -> Any:
    """One trial's rows of `Evaluation.attacker`, by number."""
    import pandas as pd

    game = match.against(trial)
    _, M, A = game.shape
    found = settle(game, match.horizon)
    q = found.q
    fits("this table", 16, entries=q.size, controllers=len(match.controllers))
    intends = game.policy[: len(q), :M] * ~match.problem.terminal[:, None]
    seizes = game.model.chance.swapaxes(1, 2) * game.model.worst
    chances = intends[..., None] * seizes * np.ones((len(q), 1, 1, 1, 1))  # (T, M, S, A, K)
    t, last, s, a, k = index = chances.nonzero()
    options = np.c_[k % M * A + a, game.model.moves[k, a]].T  # the first is to let the intention through
    move = options[np.nanargmin(preferences(found)[t, s, options], axis=0), range(len(k))]
    kept, made = q[t, s, [options[0], move]]
    table = pd.DataFrame(dict(trial=trial, time=t, last=last, state=s, controller=k, chance=chances[index]))
    cost = np.subtract(kept, made, where=kept > made, out=np.zeros(len(k)))
    return table.assign(intended=a, executed=move % A, cost=cost)


def evaluate(problem: MDP, policy: Any, control: Threat | None = None, *, horizon: int | None = None) -> Evaluation:
    """The exact value of a policy: one action per state, (S, A) probabilities, or what `learn` or `solve` gave.

    A worst-case attacker knows the policy, sees each intended action, and does the most harm that it can.
    """
    return Evaluation(Match(problem, policy, control, horizon))
