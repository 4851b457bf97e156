"""The axes of the results that users see."""

import numpy as np


def arranged(array: np.ndarray, M: int) -> np.ndarray:
    """From (..., S, M·n) to the axes that users see, (..., [M,] S, n)."""
    return array if M == 1 else array.reshape(*array.shape[:-1], M, -1).swapaxes(-2, -3)
