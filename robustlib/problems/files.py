"""The file that holds a policy or a deep run: a NumPy .npz, read without pickle. docs/problems.md has the format."""

import ast
import json
from pathlib import Path
from typing import Any

import numpy as np

from .labels import Labels, Names, plain

FORMAT = 1


def write(path: str | Path, kind: str, labels: Labels, about: dict, **arrays: Any) -> None:
    """Save arrays, their labels, and what `about` says in JSON's terms. An older file stays until this one is whole."""
    states, actions, agents = labels
    text = json.dumps([kind, _encoded(states), _encoded(actions), plain(agents), about, list(arrays)])
    if " at 0x" in text or any(plain(name) != name for part in actions.parts if actions.named for name in part):
        raise ValueError("these states or actions cannot be saved: name them with text, numbers or tuples of those")
    draft = Path(f"{path}.part")
    with draft.open("wb") as file:
        np.savez_compressed(file, format=FORMAT, about=text.encode(), **arrays)
    draft.replace(path)


def read(path: str | Path) -> tuple[str, Labels, dict, dict]:
    """What `write` was given: the kind, the labels, `about` and the arrays."""
    with open(path, "rb") as file:
        try:
            saved = np.load(file, allow_pickle=False)
            if saved["format"] <= FORMAT:
                kind, states, actions, agents, about, names = json.loads(saved["about"].item())
                labels = Labels(_decoded(*states), _decoded(*actions), plain(agents))
                return kind, labels, about, {name: saved[name] for name in names}
        except Exception as error:  # the zip, zlib, NumPy and JSON readers each have errors of their own
            raise ValueError(f"{path} is damaged, or was not written by `save`") from error
    raise ValueError(f"{path} was saved by a newer robustlib: upgrade to load it")


def _encoded(names: Names) -> tuple:
    return plain(names.parts), repr(names.form)


def _decoded(parts: list, form: str) -> Names:
    """A part is a list of names, or text such as "range(0, 4)"."""
    parts = [
        range(*ast.literal_eval(part.removeprefix("range"))) if isinstance(part, str) else plain(part) for part in parts
    ]
    return Names(parts, ast.literal_eval(form))
