"""Numbers for the elements of a discrete space, and masks over them."""

from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from ..problems.labels import Names

# Where `info` holds a mask: in Gymnasium's form, and with an axis for each agent.
MASK = "action_mask"
JOINT = "joint_action_mask"


def layout(space: Any, leaves: list) -> Any:
    """How a space's elements are packed, as a `Names.form`. Its innermost spaces are added to `leaves`."""
    if isinstance(space, spaces.Tuple):
        return tuple(layout(inner, leaves) for inner in space)
    if isinstance(space, spaces.Dict):
        return {key: layout(space[key], leaves) for key in space}
    leaves.append(space)
    return [space.dtype.name, space.shape] if space.shape else None


class Numbering(Names):
    """Numbers the elements of a `Discrete` or `MultiDiscrete` space, or of a `Tuple` or `Dict` of them, from 0.

    `.number(element)` and `.element(number)` convert. `.shape` has one entry for each component, and the last
    varies fastest, as in np.ravel_multi_index.
    """

    def __init__(self, space: Any) -> None:
        leaves: list = []
        form = layout(space, leaves)
        parts = []
        for leaf in leaves:
            if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                raise TypeError(
                    f"{leaf} is not supported: actions, and the observations of a table, must be Discrete or "
                    "MultiDiscrete, or a Tuple or Dict of them. rl.learn_deep takes Box observations."
                )
            for low, n in np.broadcast(leaf.start, leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec):
                parts.append(range(low, int(low) + n.item()))
        super().__init__(parts, form)


def unmasked(actions: Names, mask: Any) -> np.ndarray:
    """(A,) booleans, from a mask with an axis for each agent, or from Gymnasium's form: a mask for each."""
    shape = actions.shape
    if isinstance(mask, dict):
        mask = tuple(np.ones(n) if mask.get(key) is None else mask[key] for key, n in zip(actions.form, shape))
    if isinstance(mask, tuple) and np.ndim(mask[0]):
        mask = reduce(np.multiply.outer, mask)
    ambiguous = shape[1:] and isinstance(mask, list)
    if ambiguous or (allowed := np.asarray(mask, bool)).shape != shape:
        raise ValueError(f"action_mask must be an array of shape {shape}, or a tuple of one per agent: {mask!r}")
    return allowed.ravel()
