"""What a user calls the states, agents and actions that the library knows by number. All of it is plain data."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from ..checks import whole


class Names:
    """Numbers the states of a problem, or its joint actions, from 0 to size − 1. Iterating lists them in that order.

    An element has one or more components, and `parts` lists the values of each: a `range`, or any hashable names.
    The last varies fastest, as in np.ravel_multi_index. `form` says how they are packed: None is one bare
    component, the list [dtype's name, shape] is an array of them, and a tuple or a dict holds further forms.
    Observations that cannot be numbered have a form, but no parts.
    """

    def __init__(self, parts: list, form: Any = None) -> None:
        self.parts = parts
        self.form = form
        self.shape = tuple(map(len, parts))
        self.named = not all(isinstance(part, range) for part in parts)

    @cached_property
    def size(self) -> int:
        """How many there are."""
        if not self.parts:
            raise ValueError("this control model depends on the state, so it needs observations that can be numbered")
        return math.prod(self.shape)

    def number(self, element: Any) -> int:
        """The number of a state, an observation or an action."""
        number = 0
        try:
            for component, numbers in zip(unpack(self.form, element), self._numbers, strict=True):
                try:
                    digit = numbers[component]
                except (KeyError, TypeError):
                    digit = numbers[plain(component)]
                number = number * len(numbers) + digit
        except (LookupError, TypeError, ValueError):
            raise ValueError(
                f"{element!r} is not one of the states or actions here, such as {self.element(0)!r}"
            ) from None
        return number

    def element(self, number: int) -> Any:
        """The state, observation or action that has this number, as the problem or environment takes it."""
        digits = np.unravel_index(whole("number", number, most=self.size - 1), self.shape)
        return _pack(self.form, map(getitem, self.parts, digits))

    @cached_property
    def _numbers(self) -> list[dict]:
        return [{name: digit for digit, name in enumerate(part)} for part in self.parts]

    def __reduce__(self) -> tuple:
        """Without what is cached, so that using a problem does not change its pickle, or its digest."""
        return Names, (self.parts, self.form)

    def __iter__(self) -> Iterator:
        return (_pack(self.form, iter(components)) for components in product(*self.parts))


class Labels(NamedTuple):
    """The names and sizes in a problem. Its policies carry them, and a control model needs no more of it."""

    states: Names
    actions: Names  # with one component for each agent
    agents: tuple  # their names, or their numbers

    def place(self, state: int, action: int | None = None) -> str:
        """For a message: "state (2, 'low'), action ('on', 'off')"."""
        text = f"state {self.states.element(state)!r}"
        return text if action is None else f"{text}, action {self.actions.element(action)!r}"


def labelled(states: Sequence, actions: Any) -> Labels:
    """Labels from the states in order, and `actions` as `MDP.from_function` takes it."""
    form = (None,) * len(actions) if isinstance(actions, dict) or np.ndim(actions) else None
    if not isinstance(actions, dict):
        sizes = np.ravel(actions).tolist()
        actions = {i: range(whole("each agent's number of actions", n, 1)) for i, n in enumerate(sizes)}
    for names in actions.values() or [()]:
        distinct = isinstance(names, range) or (isinstance(names, list | tuple) and len(set(names)) == len(names))
        if not distinct or not names:
            raise ValueError(f"actions must list each agent's actions, once each; got {names!r}")
    return Labels(Names([states]), Names([names[:] for names in actions.values()], form), tuple(actions))


def numbered(n_states: int, actions: Any) -> Labels:
    """The labels of a problem that has only numbers. The action is a tuple, or a plain number for one agent."""
    return labelled(range(n_states), np.squeeze(actions))


def plain(name: Any) -> Any:
    """A name as a file can hold it: numbers, text, None, and tuples of those. Anything else becomes its `repr`."""
    if isinstance(name, np.generic | np.ndarray):
        name = name.tolist()
    if isinstance(name, frozenset):
        name = sorted(map(plain, name), key=repr)
    if isinstance(name, tuple | list):
        return tuple(map(plain, name))
    return name if isinstance(name, int | float | str | None) else repr(name)


def unpack(form: Any, element: Any) -> list:
    """The components of an element that has this form, in a flat list."""
    match form:
        case None:
            return [element]
        case list():
            return np.ravel(element).tolist()
        case dict():
            return [component for key in form for component in unpack(form[key], element[key])]
    return [component for pair in zip(form, element, strict=True) for component in unpack(*pair)]


def _pack(form: Any, components: Iterator) -> Any:
    match form:
        case None:
            return next(components)
        case list([dtype, shape]):
            return np.fromiter(components, dtype, math.prod(shape)).reshape(shape)
        case dict():
            return {key: _pack(form[key], components) for key in form}
    return tuple(_pack(inner, components) for inner in form)
