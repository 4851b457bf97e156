"""Shorthands for the usual control models: random attacks, malicious options, an attacker on a budget."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..checks import floats, fraction, fractions, whole
from ..problems.labels import Labels
from ..problems.mdp import state_mask
from .control import TEAM, Control, Controller, Threat


@dataclass(frozen=True, eq=False, init=False)
class attack(Threat):
    """With probability `p` (a number, or one per state) one agent is seized; `weights` says which.

    Or give `rates`, each agent's own chance of being the one seized. Lowering one then leaves the others alone.

    It `plays` "worst", "random", "flip" (any action but the intended one), or an action to be stuck on.
    With probability `persistence` an attacker that had the last step keeps its agent; otherwise control is drawn
    afresh. With `picks_victim` the worst-case attacker chooses the agent too, and a weight of 0 puts one out of reach.
    """

    p: Any
    plays: Any
    weights: Any
    persistence: float
    picks_victim: bool

    def __init__(
        self,
        p: Any = None,
        *,
        plays: Any = "worst",
        weights: Any = None,
        rates: Any = None,
        persistence: float = 0.0,
        picks_victim: bool = False,
    ) -> None:
        if rates is not None:
            if p is not None or weights is not None or picks_victim:
                raise ValueError("give either p, with any `weights` or `picks_victim`, or `rates` for each agent")
            rates = fractions("rates", np.atleast_1d(rates))
            p = fraction("the sum of rates (at most one agent is seized in a step)", round(rates.sum(), 14))
            weights = rates if p else np.ones_like(rates)
        if weights is not None:
            weights = floats("weights", weights)
            if weights.ndim != 1 or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
                raise ValueError(f"weights must be one number per agent, none negative and not all 0; got {weights}")
            weights = weights.tolist()
        style = Controller(0, plays).style
        if picks_victim and (style != "worst" or len({0, *(weights or [])}) > 2):
            raise ValueError("an attacker that picks its victim plays 'worst', and a weight is 1, or 0 if out of reach")
        p = fractions("p", p)
        persistence = fraction("persistence", persistence)
        vars(self).update(p=p, plays=plays, weights=weights, persistence=persistence, picks_victim=picks_victim)

    def expand(self, labels: Labels) -> Control:
        n = len(labels.agents)
        weights = np.array(self.weights or [1] * n)
        if len(weights) != n:
            raise ValueError(f"{self} has {len(weights)} entries, but the problem has {n} agent(s)")
        attackers = [Controller([agent], self.plays) for agent in labels.agents]
        if self.picks_victim:
            attackers = [Controller(list(compress(labels.agents, weights)), picks_victim=True)]
            weights = np.ones(1)
        p = fractions("p", self.p, labels.states.size) if np.ndim(self.p) else self.p
        afresh = np.column_stack([1 - p, np.outer(p, weights / weights.sum())])
        keeps = np.diag([0] + [self.persistence] * len(attackers))
        chance = keeps + (1 - keeps.sum(axis=1, keepdims=True)) * afresh[:, None]
        return Control([TEAM, *attackers], chance[:, :, None])

    def __repr__(self) -> str:
        parts = [f"{self.p.min():g} to {self.p.max():g} by state" if np.ndim(self.p) else f"{self.p:g}"]
        if (style := Controller(0, self.plays).style) != "worst":
            parts.append(f"plays={style!r}")
        parts += [f"{k}={getattr(self, k)}" for k in ("weights", "persistence", "picks_victim") if getattr(self, k)]
        return f"attack({', '.join(parts)})"


@dataclass(frozen=True, eq=False)
class Takeover(Threat):
    """A malicious option: `controller` takes over and stays in control until it terminates.

    In a state of its `initiation` set (by name, if states have names) it starts with probability `rate`. At each
    later step it ends with probability `termination`, and the team has that step. Both are a number, or one per state.
    """

    controller: Controller
    initiation: Any
    termination: Any
    rate: Any = 1.0

    def expand(self, labels: Labels) -> Control:
        S = labels.states.size
        initiation = self.initiation
        if labels.states.named and not {*map(type, initiation)} <= {bool, np.bool_}:
            initiation = list(map(labels.states.number, initiation))
        starts = state_mask("initiation", initiation, S) * fractions("rate", self.rate, S)
        stays = np.ones(S) - fractions("termination", self.termination, S)
        seized = np.c_[starts, stays][:, :, None]
        return Control([TEAM, self.controller], np.stack([1 - seized, seized], axis=-1))


def budget(attacks: int, agents: Any = "any") -> Control:
    """A worst-case attacker that may change the action `attacks` times an episode, and picks when. σ counts them."""
    attacks = whole("attacks", attacks, most=1000)
    armed = [Controller(agents, hands_over=used + 1) for used in range(attacks)]
    return Control([*armed, TEAM], np.eye(attacks + 1))
