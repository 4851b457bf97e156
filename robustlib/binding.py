"""Check a control model against one problem, and turn it into the arrays of a `Model`.

Compiled loops trust these arrays, so every check on a control model, and every guard on its size, is here. There
are K controllers. M is the length of Q's σ axis: K if σ is kept, and otherwise 1.
"""

import inspect
import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .checks import distributions, fits, floats, whole
from .method.control import NOBODY, Control, Controller, Threat
from .problems.labels import Labels, Names

SITUATION = ("time", "state", "last", "action")  # what C may depend on, in the order of its axes


class Model(NamedTuple):
    """A control model as arrays. An axis marked |1 has length 1 when nothing depends on it."""

    chance: np.ndarray  # (S|1, M, A|1, K): C(k | s, σ, a)
    moves: np.ndarray  # (K, A, J): k's choice j turns intention a into column σ′·A + x of Q
    weights: np.ndarray  # (S|1, A|1, K, J): how often k makes choice j, unless it plays the worst
    choices: np.ndarray  # (K,) how many of the J choices k has; the rest repeat them, with weight 0
    worst: np.ndarray  # (K,) whether k takes the minimum
    alone: bool  # nobody but the team ever has control

    @property
    def contested(self) -> bool:
        """Whether an attacker has choices to make."""
        return self.chance[..., self.worst].any().item()


class Binding:
    """A control model on the problem that has these labels.

    `timeline` is its `Model`, with time, T|1, as the first axis of `chance`. `controllers` says what to call each.
    `memory` is what each value of σ stands for, and is empty if σ is not kept. It is kept if C depends on it, or for
    a policy that has `remembered` as its own `memory`. `axes` are those of a policy under this model.
    """

    def __init__(
        self, control: Threat | None, labels: Labels, horizon: int | None = None, remembered: tuple[str, ...] = ()
    ) -> None:
        if not isinstance(control, Threat | None):
            raise TypeError(f"expected a control model, such as rl.attack(0.1), not {control!r}")
        self.control = full = (control or NOBODY).expand(labels)
        listed = full.controllers
        K = len(listed)
        chance = _chances(full, labels, horizon)
        names, moves, odds = zip(*(_options(k, listed[k], K, labels) for k in range(K)))
        if listed[0].hands_over is not None:
            names = tuple(f"{k} used" for k in range(K))

        has_memory = np.ptp(chance, axis=2).any() or any(each.hands_over is not None for each in listed)
        # σ is a place in the list, so two lists need only be equally long, and both count attacks or neither.
        understood = len(remembered) == K and remembered[0] in (names[0], "?")
        M = K if has_memory or understood else 1
        alone = M == 1 and not chance[..., 1:].any()
        if remembered and not understood and not alone:
            raise ValueError(
                f"the policy is for {len(remembered)} controllers, but the control model has {K}, and σ must mean "
                f"the same to both. To the policy it is one of {remembered}, and under {control} one of {names}"
            )

        A = labels.actions.size
        states, intentions, J = np.max([each.shape for each in odds], axis=0)
        fits("this control model", 12, states=states, joint_actions=A, controllers=K, choices=J)
        choices = np.array([each.shape[1] for each in moves])
        weights = np.zeros((states, intentions, K, J))
        for k, n in enumerate(choices):
            weights[:, :, k, :n] = odds[k]
        padded = np.array([each.take(range(J), 1, mode="wrap") % (M * A) for each in moves], np.uint32)
        worst = np.array([each.style == "worst" for each in listed])

        self.timeline = Model(chance.take(range(M), 2, mode="wrap"), padded, weights, choices, worst, alone)
        self.controllers = names
        self.memory = names if M > 1 else ()
        self.axes = ("time",) * bool(horizon) + ("last",) * (M > 1) + ("state",)
        self._labels = labels
        self._horizon = horizon

    @property
    def model(self) -> Model:
        """The model for `problem.unroll(horizon)`, or for the problem itself if there is no horizon."""
        model = self.timeline
        return model._replace(chance=self._unrolled(model.chance), weights=self._unrolled(model.weights[None]))

    def _unrolled(self, array: np.ndarray) -> np.ndarray:
        """From (T|1, S|1, ...) to (T·S|1, ...)."""
        if not self._horizon or array.shape[:2] == (1, 1):
            return array[0]
        S = self._labels.states.size
        fits("this control model", steps=self._horizon, states=S, entries=array[0, 0].size)
        return np.concatenate(np.broadcast_to(array, (self._horizon, S, *array.shape[2:])))


def _chances(control: Control, labels: Labels, horizon: int | None) -> np.ndarray:
    """(T|1, S|1, K|1, A|1, K): C at each time step."""
    K = len(control.controllers)
    given = control.transition
    if callable(given):
        return _tabulated(given, K, labels, horizon)
    chance = given if given.ndim == 4 else np.atleast_2d(given)[None, :, None]
    S = labels.states.size if len(chance) > 1 else 1
    if chance.shape not in product([S], [1, K], [1, labels.actions.size], [K]):
        raise ValueError(f"transition must give {K} probabilities, one per controller; got shape {given.shape}")
    return chance[None]


def _tabulated(transition: Callable, K: int, labels: Labels, horizon: int | None) -> np.ndarray:
    """The same from a function, which is called once for each combination of the arguments that it names."""
    states, actions, _ = labels
    parameters = inspect.signature(transition).parameters
    for name, parameter in parameters.items():
        if name not in SITUATION and parameter.default is parameter.empty:
            raise ValueError(f"transition takes {name!r}; it may take last, state, action and time")
    if "time" in parameters and not horizon:
        raise ValueError(
            "this control model depends on the time step, so it needs a horizon (in a sweep, only tests have one)"
        )
    sizes = horizon, "state" in parameters and states.size, K, actions.size
    shape: Any = [n if axis in parameters else 1 for axis, n in zip(SITUATION, sizes)]
    fits("this control model", 1000, steps=shape[0])  # a step may need a `Model` of its own
    fits("this control model", 32 * K, **dict(zip(["steps", "states", "controllers", "joint_actions"], shape)))
    naming: dict = {"state": states.element, "action": actions.element} if states.named else {}

    def situation(index: tuple) -> dict:
        return {axis: naming.get(axis, int)(i) for axis, i in zip(SITUATION, index) if axis in parameters}

    chance = np.empty((*shape, K))
    for index in np.ndindex(*shape):
        row = floats("transition", transition(**situation(index)))
        if row.shape != (K,):
            raise ValueError(f"transition must give {K} probabilities, one per controller; {situation(index)}: {row}")
        chance[index] = row
    return distributions(chance, lambda *index: f"transition, for {situation(index)}")


def _options(k: int, controller: Controller, K: int, labels: Labels) -> tuple[str, np.ndarray, np.ndarray]:
    """The name of controller k, the move (A, J) that each choice makes of each intention, and the odds of those."""
    _, actions, agents = labels
    given: Any = controller.agents
    given = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    picks = controller.picks_victim
    if given == ["any"]:
        given = agents
        picks = True
    seized = [agents.index(agent) if agent in agents else agent for agent in given]
    try:
        for agent in seized:
            if agent not in range(len(agents)) or seized.count(agent) > 1:
                raise ValueError(f"there is no agent {agent!r}, or it is listed twice: the agents are {agents}")
        groups = [[agent] for agent in seized] if picks else [seized]
        executed = np.hstack([_executed(group, actions) for group in groups])
        changed = executed != np.arange(actions.size)[:, None]
        odds = _odds(controller.plays, labels, changed)
        heir = k if controller.hands_over is None else whole("hands_over", controller.hands_over, most=K - 1)
    except ValueError as error:
        raise ValueError(f"controller {k}: {error}") from None
    names = [agent if isinstance(agent, str) else f"agent {agent}" for agent in agents]
    name = (" or " if picks else " and ").join(names[i] for i in seized) or "team"
    return name, np.where(changed, heir, k) * actions.size + executed, odds


def _executed(seized: list[int], actions: Names) -> np.ndarray:
    """(A, J): the action executed for each intention, and each joint action of the seized agents."""
    J = math.prod(actions.shape[agent] for agent in seized)
    fits("this controller", 32, joint_actions=actions.size, choices=J)
    joint = np.arange(actions.size).reshape(actions.shape)
    # Each row holds the joint actions that differ only in the seized agents' parts.
    rows = np.moveaxis(joint, seized, range(-len(seized), 0)).reshape(-1, J)
    return rows[rows.argsort(axis=None) // J]


def _odds(plays: Any, labels: Labels, changed: np.ndarray) -> np.ndarray:
    """(S|1, A|1, J): how often a controller makes each choice, up to a factor. `changed` (A, J) marks real changes."""
    A, J = changed.shape
    if isinstance(plays, str):
        return changed[None] if plays == "flip" else np.ones((1, 1, J))
    policy = floats("plays", plays)
    S = policy.ndim and labels.states.size
    if policy.shape in [(), (S,)]:
        unknown = np.setdiff1d(policy, range(J))
        if unknown.size:
            raise ValueError(f"it plays action {unknown[0]:g}, but its actions are 0 to {J - 1}")
        return policy.reshape(-1, 1, 1) == np.arange(J)
    shapes = [(S,), (S, J), (S, A, J)]
    if policy.shape not in shapes:
        raise ValueError(f"its policy must have one of the shapes {shapes}, not {policy.shape}")
    return distributions(policy.reshape(S, -1, J), lambda s, a: f"its policy in state {s}")
