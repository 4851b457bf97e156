"""Deep Q(κ) and Q*(κ): a network in place of the table, with replay and a target network (chapter 16).

After Mnih et al., "Human-level control through deep reinforcement learning". V comes from the one backup.
"""

import copy
import math
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space
from scipy.special import expit
from threadpoolctl import threadpool_limits

from .._threads import budgets, count_workers, progress_bar
from ..binding import Binding
from ..checks import fits, fraction, whole
from ..gym.attacked import Attacked
from ..gym.numbering import layout
from ..method.control import Threat
from ..problems.mdp import GOES_ON
from ..training.algorithms import Algorithm, OneStep
from .deep_network import Network, expand
from .deep_run import DeepRun

EVERY = 4  # steps between updates
FOLLOW = 0.05  # how far the target network moves towards the learner at each update
SETTLES = 0.2  # the share of the steps over which exploration falls


def _bounds(space: Space) -> np.ndarray:
    """(2, D): the least and the most that each number in an observation can be."""
    boxes: list = []
    layout(space, boxes)
    if not all(isinstance(box, Box) for box in boxes):
        raise TypeError("observations must be a Box, or a Tuple or Dict of them: see rl.learn for Discrete ones")
    return np.hstack([(box.low.ravel(), box.high.ravel()) for box in boxes], dtype=float)


def _gradients(network: Network, drawn: np.ndarray, y: np.ndarray) -> list:
    """The gradients that move Q(s, σ, x) towards y (N, M) for every σ, and teach whether x stands still."""
    z, inputs = network.forward(drawn["s"])
    N, M = y.shape
    z = z.reshape(N, M + 1, -1)
    i = np.arange(N)
    x = drawn["x"]
    offset = expand(z[i, :M, x])
    error = np.zeros_like(z)
    # This is 0 where Q is the mean of y. A squared error in z, or a clipped one, would discount disasters.
    error[i, :M, x] = (network.centre + offset - y) / (1 + abs(offset))
    error[i, M, x] = expit(z[i, M, x]) - drawn["stood"]  # the gradient of the cross-entropy
    return network.backward(error.reshape(N, -1), inputs)


def _descend(layer: np.ndarray, slow: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float) -> None:
    """One step of Adam (Kingma and Ba), which the target network's layer then follows."""
    mean, square = moments
    gradient += 1e-12  # or a silent unit's moments decay to subnormal numbers, which are slow
    mean += 0.1 * (gradient - mean)
    square += 0.001 * (gradient**2 - square)
    layer -= rate * mean / (np.sqrt(square) + 1e-6)
    slow += FOLLOW * (layer - slow)


def learn_deep(
    env: Any,
    algorithm: Algorithm,
    *,
    steps: int,
    gamma: float,
    trials: int = 1,
    seed: int = 0,
    under: Threat | None = None,
    epsilon: float = 0.2,
    learning_rate: float = 0.003,
    hidden: tuple[int, ...] = (64, 64),
    batch: int = 64,
    replay: int = 100_000,
    max_steps: int | None = None,
    workers: int = 1,
    progress: bool = True,
) -> DeepRun:
    """Train a network for `steps` steps in each trial, on a deep copy of an environment, or on one made by id.

    Observations are a `Box`, or a `Tuple` or `Dict` of them, as a PettingZoo team's are. `algorithm` is a one-step
    learner other than SARSA, and `QLearning()` gives DQN. Its control model may have memory, but may not depend on
    the state or the time. `under` trains under real attacks, whose worst case minimises the network's present Q.

    Exploration falls from 1 to `epsilon` over the first fifth of the steps, and Adam's `learning_rate` falls to 0 by
    the end. After every fourth step it learns from a `batch` of the latest `replay` transitions. `hidden` lists the
    layers' widths. `max_steps` (by default the environment's limit, or 500) truncates an episode, which still
    bootstraps. `workers` is the number of threads for matrix products, of which only a large network needs several.
    """
    steps = whole("steps", steps)
    trials = whole("trials", trials, 1)
    seed = whole("seed", seed, most=2**128)
    gamma = fraction("gamma", gamma)
    epsilon = fraction("epsilon", epsilon)
    learning_rate = fraction("learning_rate", learning_rate)
    batch = whole("batch", batch, 1)
    replay = min(whole("replay", replay, 1), steps)
    if not isinstance(algorithm, OneStep):
        raise TypeError(f"expected a one-step algorithm such as rl.QLearning() or rl.QKappa(0.1), not {algorithm!r}")
    if algorithm.sampled:
        raise TypeError("SARSA cannot learn from replay, where the next action is out of date: use rl.ExpectedSarsa()")

    env = Attacked(copy.deepcopy(env), under, q=lambda _: run.back_up(network, s)[2])
    max_steps = whole("max_steps", env.limit or 500 if max_steps is None else max_steps, 1)
    bounds = _bounds(env.observation_space)
    assumed = Binding(algorithm.control, env.labels)
    Binding(under, env.labels, env.limit, assumed.memory)  # σ must mean the same to both
    run = DeepRun(algorithm, env.labels, assumed.model, [], algorithm.target, assumed.memory, [])

    A = env.actions.size
    M = len(run.memory) or 1
    D = bounds.shape[1]
    inputs = D + len(Network(bounds, 0, 0).waves)
    widths = [inputs, *(whole("hidden", n, 1) for n in np.ravel(hidden).tolist()), M * A + A]
    transition = np.dtype(
        [
            ("s", float, (D,)),
            ("x", int),
            ("stood", bool),
            ("reward", float, (1,)),
            ("gamma", float, (1,)),
            ("after", float, (D,)),
            ("allowed", bool, (A,)),
        ],
        align=True,
    )
    fits("the replay memory", transition.itemsize, transitions=replay)
    fits("the networks", 24, rows=trials * max(widths) + batch, units=sum(widths))
    repeats = 1 / max(1 - gamma, 1 / (1 + steps))  # how often the reward of a step that goes on can count in a return

    with env, threadpool_limits(count_workers(workers)), progress_bar(trials * steps, "steps", progress) as bar:
        for trial in range(trials):
            rng = np.random.default_rng([seed, trial])
            layers = [rng.uniform(-1, 1, (m + 1, n)).astype("f4") / math.sqrt(m) for m, n in pairwise(widths)]
            network = Network(bounds, 0, 0, *layers)
            slow = copy.deepcopy(network)  # the target network
            moments = [np.zeros((2, *layer.shape), "f4") for layer in layers]
            run.networks.append(network)
            run.returns.append([])
            kept = np.zeros(replay, transition)
            floor = ceiling = 0.0  # what the rewards so far could add up to
            waiting = -math.inf  # the most that standing still for ever could earn
            wage = 1e30  # the least reward of a step that moves on
            longest = 0
            env.reset(seed=rng.integers(2**31).item())
            s = run.flatten([env.seen])
            for t, _ in zip(range(steps), budgets()):
                # Take a step, and keep it.
                exploring = max(epsilon, 1 - (1 - epsilon) * t / steps / SETTLES)
                if rng.random() < exploring:
                    a = env.any_action()
                else:
                    a = run.back_up(network, s, env.allowed)[1].item(env.last % M)
                x = env.attack(a)
                reward = env.play(x)
                after = run.flatten([env.seen])
                goes_on = env.ending <= GOES_ON
                stood = goes_on and after.data == s.data
                credited = x if algorithm.control else a  # a baseline knows nothing of attacks
                kept[t % replay] = s, credited, stood, reward, gamma * goes_on, after, env.allowed

                # Note what is at stake.
                worth = reward * repeats if goes_on else reward
                floor = min(floor, worth)
                ceiling = max(ceiling, worth)
                if stood:
                    waiting = max(waiting, worth)
                elif goes_on:
                    wage = min(wage, reward)
                    longest = max(longest, env.time)

                s = after
                if env.ending or env.time == max_steps:
                    run.returns[-1].append(env.total)
                    env.reset()
                    s = run.flatten([env.seen])
                if t % EVERY:
                    continue

                # Where every step pays, the close contests are near the value of lasting, so Q is measured from there:
                # from the value of ten times the longest episode so far, which is soon as good as for ever.
                network.centre = slow.centre = max(wage, 0) * repeats * (1 - gamma ** (10 * longest))
                network.waiting = slow.waiting = waiting

                # Learn from a batch. V is clipped, or an overestimate might feed on itself.
                drawn = kept.take(rng.integers(min(t + 1, replay), size=batch))
                v, _, _ = run.back_up(slow, drawn["after"], drawn["allowed"], exploring)
                y = drawn["reward"] + drawn["gamma"] * v.clip(floor, ceiling)
                rate = learning_rate * (1 - t / steps) * math.sqrt(1 - 0.999 ** (1 + t / EVERY))
                for each in zip(layers, slow.layers, _gradients(network, drawn, y), moments):
                    _descend(*each, rate)
                bar.update(EVERY)
    return run
