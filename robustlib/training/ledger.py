"""Each trial's total reward at a few thousand episodes, from which its learning curve follows."""

import numpy as np

from ..checks import fits

BLOCKS = 1000


def block_edges(episodes: int) -> np.ndarray:
    """The episodes at which the blocks of `Run.returns` begin and end."""
    return np.linspace(0, episodes, min(episodes, BLOCKS) + 1).round().astype(np.int64)


class Ledger:
    """The `marks` are the edges of each stop's blocks, and one never reached. `totals` is (trials, marks)."""

    marks: np.ndarray

    def __init__(self, stops: list[int], trials: int, earlier: "Ledger | None") -> None:
        old = earlier.marks if earlier else [2**63 - 1]
        self.marks = np.union1d(old, np.concatenate([block_edges(stop) for stop in stops]))
        fits("the returns", blocks=len(self.marks), trials=trials)
        self.totals = earlier.at(self.marks) if earlier else np.zeros((trials, len(self.marks)))

    def at(self, episodes: np.ndarray) -> np.ndarray:
        """The totals after so many episodes: exact at a mark, and interpolated between two."""
        return np.array([np.interp(episodes, self.marks, each) for each in self.totals])
