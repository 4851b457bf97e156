"""What `learn_deep` gives: networks, and the backup that turns their Q into values and actions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._jit import kernel
from ..binding import Model
from ..gym.numbering import unmasked
from ..method.policies import epsilon_greedy, is_greedy
from ..method.values import EXPECTED_KAPPA, backup, v_expected_kappa, v_kappa
from ..problems.files import write
from ..problems.labels import Labels, unpack
from ..problems.policy import place_on
from ..sampling import situation
from .deep_network import Network


@kernel
def _back_up(model: Model, target: int, epsilon: float, q: Any, cap: Any, score: Any, v: Any, greedy: Any) -> None:
    """`backup` at each observation and σ, with the team's scores held below `cap`."""
    for i, last in np.ndindex(v.shape):
        control = situation(model, 0, last)
        _, policy = backup(target, q[i], control, epsilon, score)
        for a, value in enumerate(policy.score):
            score[a] = np.minimum(value, cap[i, a])
        policy = epsilon_greedy(score, epsilon)
        if target == EXPECTED_KAPPA:
            v[i, last] = v_expected_kappa(q[i], control, policy)
        else:  # the worth of the best score, which is every other algorithm's V
            v[i, last] = v_kappa(q[i], control, policy)
        for a in range(len(score)):
            if is_greedy(policy, a):
                greedy[i, last] = a


@dataclass(eq=False, repr=False)
class DeepRun:
    """What `learn_deep` gives. It is its own `.policy`, so it acts and is saved as a table's policy is.

    Joint actions are numbered from 0, as np.ravel_multi_index does.
    """

    algorithm: Any  # after `rl.load`, its description
    labels: Labels
    model: Model
    networks: list[Network]  # one for each trial
    target: int
    memory: tuple[str, ...]  # what each value of σ stands for
    returns: list  # for each trial, a list of the undiscounted returns of its finished training episodes

    @property
    def policy(self) -> "DeepRun":
        return self

    def q(self, observations: Any) -> np.ndarray:
        """Q (trials, [controller,] [N,] A) at a list of N observations, or at a single one."""
        return self._each(observations, 2)

    def __call__(self, observations: Any) -> np.ndarray:
        """The joint actions (trials, [last controller,] [N]) at a list of N observations, or at a single one."""
        return self._each(observations, 1)

    def act(self, observation: Any, *, mask: Any = None, last: int | None = None, trial: int | None = None) -> Any:
        """The action for one observation, as the environment takes it. `mask` is its info["action_mask"], if any.

        As for `Policy.act`, several trials need `trial=`, and a control model with memory needs `last=`.
        """
        actions = self.labels.actions
        network = self.networks[place_on("trial", trial, len(self.networks))]
        _, [greedy], _ = self.back_up(network, self.flatten([observation]), mask is None or unmasked(actions, mask))
        return actions.element(greedy[place_on("last", last, len(greedy))])

    def back_up(self, network: Network, x: np.ndarray, allowed: Any = True, epsilon: float = 0.0) -> tuple:
        """V (N, M), the intended actions (N, M) and Q (N, M, A), for flat observations (N, D)."""
        q, cap = network(x, self.labels.actions.size)
        N, M, A = q.shape
        np.copyto(q.swapaxes(0, 1), np.nan, where=np.logical_not(allowed))
        v = np.empty((N, M))
        greedy = np.zeros((N, M), int)
        _back_up(self.model, self.target, epsilon, q.reshape(N, -1), cap, np.empty(A), v, greedy)
        return v, greedy, q

    def flatten(self, observations: Any) -> np.ndarray:
        """(N, D): all the numbers in each observation."""
        x = np.array([unpack(self.labels.states.form, each) for each in observations], float)
        D = len(self.networks[0].middle)
        if x.shape[1:] != (D,) or not np.isfinite(x).all():
            raise ValueError(f"each observation must be {D} finite numbers, but got {observations}")
        return x

    def _each(self, observations: Any, part: int) -> np.ndarray:
        """One part of `back_up` for every trial, with the axes that users see."""
        form = self.labels.states.form
        single = np.ndim(observations) == len(form[1]) if type(form) is list else type(observations) is not list
        x = self.flatten([observations] if single else observations)
        found = np.array([self.back_up(each, x)[part] for each in self.networks]).swapaxes(1, 2)
        if single:
            found = found[:, :, 0]
        return found if self.memory else found[:, 0]

    def save(self, path: str | Path) -> None:
        """Write the networks, the control model and the labels to a .npz file, for `rl.load`.

        The arrays are the fields of `Model`, and then `network_0`, `network_1`, …: the arguments of `Network`, in
        order, each stacked over the trials.
        """
        about = dict(algorithm=str(self.algorithm), target=self.target, memory=self.memory, returns=self.returns)
        parts = zip(*([each.bounds, each.centre, each.waiting, *each.layers] for each in self.networks))
        arrays = {f"network_{i}": part for i, part in enumerate(parts)}
        write(path, "deep", self.labels, about, **self.model._asdict(), **arrays)

    def __repr__(self) -> str:
        return f"DeepRun({self.algorithm}: {len(self.networks)} trial(s))"


def restore(labels: Labels, about: dict, arrays: dict) -> DeepRun:
    """The run that `save` wrote."""
    model = Model(*map(arrays.pop, Model._fields))
    return DeepRun(**about, labels=labels, model=model, networks=list(map(Network, *arrays.values())))
