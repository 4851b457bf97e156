"""The algorithms: each is an equation for V, a control model, and a learner's two hooks."""

from typing import Any

import numpy as np

from .._jit import inline
from ..binding import Model
from ..checks import fraction
from ..method.control import Threat
from ..method.threats import attack
from ..method.values import EXPECTED_KAPPA, KAPPA, KAPPA_STAR, MAX
from ..problems.labels import Labels
from .trial import NOBODY, Job, Step, Trial, act_next, update


@inline
def begin(job: Job, trial: Trial, own: Any, step: Step) -> Any:
    """An episode starts at `step.after`. Like `observe`, it gives the next action, which counts if `job.chooses`."""
    return act_next(job, trial, step) if job.chooses else step.action


@inline
def observe(job: Job, trial: Trial, own: Any, step: Step) -> Any:
    """The one-step learner. SARSA needs its next action first; the others choose with the updated Q."""
    then = begin(job, trial, own, step)
    update(job, trial, step, then)
    return then


class Algorithm:
    """What `learn` needs to know of an algorithm. By default it is the one-step learner, with no tables of its own."""

    name: str  # as in the paper, and in legends
    control: Threat | None = None
    target = MAX
    sampled = False
    chooses = False
    hooks: tuple = (begin, observe)
    weight = 24  # bytes that a trial keeps for each entry of Q

    def job(self, labels: Labels, model: Model, under: Model = NOBODY, **settings: Any) -> Job:
        """What the trials of a run have in common. Here an algorithm may refuse the job, or amend it."""
        if len({1, model.chance.shape[1], under.chance.shape[1]}) > 2:
            raise ValueError("the algorithm's control model and `under` both have memory, so need the same controllers")
        target = MAX if model.alone and self.target != EXPECTED_KAPPA else self.target  # κ = 0 is exactly Q-learning
        return Job(model, under, target, self.sampled, self.chooses, self.control is not None, **settings)

    def tables(self, job: Job, labels: Labels, q: np.ndarray) -> Any:
        """The `own` of one trial, whose Q starts as `q` (S, M·A)."""
        return ()

    def pace(self, own: Any, steps: int) -> tuple[Any, int]:
        """Before each stretch of the loop: `own`, enlarged if need be, and how many of these steps it has room for."""
        return own, steps

    def extras(self, trials: Trial, own: Any) -> dict[str, np.ndarray]:
        """One trial's further results, which reach the user in `Run.extras`."""
        return {}

    def audit(self, job: Job, labels: Labels, trials: Trial) -> None:
        """Raise an error if Q cannot be trusted."""
        if trials.broken.any():
            state = (trials.broken.max() - 1) % labels.states.size
            raise FloatingPointError(f"the value of state {state} is no longer finite: are the rewards too large?")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.control or ''})"


class OneStep(Algorithm):
    """The paper's five algorithms, and Q*(κ)."""


class Robust(Algorithm):
    """An algorithm that expects to lose control."""

    def __init__(self, control: Any = None, *, kappa: float | None = None) -> None:
        if (control is None) == (kappa is None):
            raise TypeError(f"give {type(self).__name__} either κ or a control model, such as 0.1 or rl.attack(0.1)")
        given = kappa if control is None else control
        self.control = given if isinstance(given, Threat) else attack(fraction("kappa", given))


class QLearning(OneStep):
    """Back up the best action."""

    name = "Q-learning"


class Sarsa(OneStep):
    """Back up the action that is taken next."""

    name = "SARSA"
    sampled = chooses = True


class ExpectedSarsa(OneStep):
    """Back up the mean over the ε-greedy policy."""

    name = "Expected SARSA"
    target = EXPECTED_KAPPA


class QKappa(Robust, OneStep):
    """Q(κ), equations 4 and 5: intend argmax Q, and then count the attack. Its V is `rl.method.v_kappa`.

    κ is the chance, at each step, that the learner expects an attacker to seize one agent and play its worst action.
    `QKappa(0.1)` or `QKappa(kappa=0.1)` expects that one step in ten; κ = 0 is Q-learning, and a larger κ keeps further
    from danger. No attack need ever happen in training. For any other threat, give a `control` model in place of κ.
    """

    name = "Q(κ)"
    target = KAPPA


class ExpectedSarsaKappa(Robust, OneStep):
    """Equation 6: intend the ε-greedy mixture, which the attacker answers blind (`rl.method.v_expected_kappa`).

    κ is the chance of an attack at each step, or a `control` model, as for `QKappa`.
    """

    name = "Expected SARSA(κ)"
    target = EXPECTED_KAPPA


class QKappaStar(Robust, OneStep):
    """Count the attack before choosing: the game's Bellman operator (`rl.method.v_kappa_star`). Not in the paper.

    κ is the chance of an attack at each step, or a `control` model, as for `QKappa`.
    """

    name = "Q*(κ)"
    target = KAPPA_STAR
