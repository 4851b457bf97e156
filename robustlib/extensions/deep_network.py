"""A multilayer perceptron from observations to Q-values, in NumPy (chapter 16).

At this size a framework would spend longer on its calls than on the arithmetic.
"""

import numpy as np

SURE = 4.0  # the log-odds, about 98%, from which an action is taken to stand still


class Network:
    """A network with two kinds of output. `bounds` is (2, D), and the last row of each layer is its bias.

    For each move, z stands for Q = centre + sign(z)·(exp|z| − 1), so that −14 and −15 stay apart beside −1000.
    For each action, z is the log-odds that it leaves the observation as it is. `waiting` is the most that standing
    still for ever could earn.
    """

    def __init__(self, bounds: np.ndarray, centre: float, waiting: float, *layers: np.ndarray) -> None:
        self.bounds = bounds
        self.centre = centre
        self.waiting = waiting
        self.layers = layers
        bounded = (abs(bounds) < 1e30).all(axis=0) & np.less(*bounds)
        low, high = np.where(bounded, bounds, [[-1], [1]])
        self.middle = (low + high) / 2
        self.radius = (high - low) / 2
        self.waves, kind = np.outer(bounded, np.ones(8)).nonzero()  # four octaves, each with a sine and a cosine
        self.frequency = np.pi * 2 ** (kind // 2)
        self.phase = np.pi / 2 * (kind % 2)

    def forward(self, observations: np.ndarray) -> tuple[np.ndarray, list]:
        """The outputs for flat observations (N, D), and what went into each layer.

        A bounded coordinate is scaled, and joined by waves with which to draw sharp edges. The waves are faint, so
        that a smooth Q is tried first.
        """
        x = (observations - self.middle) / self.radius
        waves = np.sin(x.take(self.waves, 1) * self.frequency + self.phase, dtype="f4")
        z = np.concatenate([2 * x, waves / 4], axis=1, dtype="f4")
        inputs: list = []
        for layer in self.layers:
            x = np.maximum(z, 0) if inputs else z
            inputs.append(x)
            z = x @ layer[:-1] + layer[-1]
        return z, inputs

    def backward(self, error: np.ndarray, inputs: list) -> list:
        """Backpropagation: the gradient of each layer, given that of the outputs."""
        gradients: list = []
        for layer in reversed(self.layers):
            x = inputs.pop()
            gradients.insert(0, np.concatenate([x.T @ error, error.sum(axis=0, keepdims=True)]))
            error = error @ layer[:-1].T * (x > 0)
        return gradients

    def __call__(self, observations: np.ndarray, A: int) -> tuple[np.ndarray, np.ndarray]:
        """Q (N, M, A), and a cap (N, A) on the score of each intention.

        A policy that stands still sees the same observation again, and so stands still for ever. Q cannot be trusted
        to say so: it prices one such step, which costs less than a network's error beside a disaster.
        """
        z, _ = self.forward(observations)
        z = z.reshape(len(z), -1, A)
        return self.centre + expand(z[:, :-1]), np.where(z[:, -1] > SURE, self.waiting, np.inf)


def expand(z: np.ndarray) -> np.ndarray:
    """Q − centre."""
    size = np.abs(z, dtype=float)
    if not (size < 700).all():
        raise FloatingPointError("the network's values are no longer finite: try a lower learning_rate")
    return np.copysign(np.expm1(size), z)
