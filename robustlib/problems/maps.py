"""Read a puddle map as people type it or a spreadsheet saves it, and draw random ones (chapter 13)."""

import os
import re
import unicodedata
from itertools import dropwhile
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from ..checks import fraction, whole
from .outcomes import check_size

LETTERS = set("SGP.#sgp")
LEGEND = "S is the start, G a goal, P a puddle, . dry and # a wall"


def read_map(source: Any) -> np.ndarray:
    """The (height, width) letters of a map, from its text or a `Path`. Messages count rows and columns from 1."""
    text = unicodedata.normalize("NFKC", _text(source)).lstrip("\ufeff")  # this turns … back into ...
    rows = [line for line in text.splitlines() if any(_cells(line))]
    if not rows:
        raise ValueError(f"the map has no rows: {LEGEND}")
    rows = list(dropwhile(lambda line: _is_title(line, rows[-1]), rows)) or rows
    table = _trimmed(list(map(_cells, rows)))
    width = mode(map(len, table))

    for r, cells in enumerate(table, 1):
        for c, cell in enumerate(cells, 1):
            if cell not in LETTERS:
                raise ValueError(f"row {r}, column {c} of the map is {repr(cell) if cell else 'empty'}: {LEGEND}")
        if len(cells) != width:
            raise ValueError(f"row {r} of the map has {len(cells)} cells, not {width}")
    grid = np.char.upper(table)
    starts = np.argwhere(grid == "S") + 1
    if len(starts) != 1:
        raise ValueError(f"the map needs one start, S, but has them at [row, column] = {starts.tolist()}")
    if not _reaches_goal(grid):
        raise ValueError("the map has no goal, G, that can be reached: moves go right, down or both, over dry cells")
    return grid


def _text(source: Any) -> str:
    if isinstance(source, os.PathLike):
        try:
            return Path(source).read_text(encoding="utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"{source} is not UTF-8 text: save the map as UTF-8 text or CSV") from None
    if not isinstance(source, str):
        raise TypeError(f"a map is text with one line for each row, or a pathlib.Path; got {type(source).__name__}")
    if re.fullmatch(r".*([/\\].*|\.[a-z]{3})", source) and not set(source) <= LETTERS:
        raise ValueError(f"{source!r} looks like a file name, not a map: pass pathlib.Path({source!r})")
    return source


def _cells(line: str) -> list[str]:
    """One line's cells. An empty field between separators is kept, as "", so that no column shifts."""
    fields = re.split("[,;]" if re.search("[,;]", line) else "\t", line)
    return [cell for field in fields for cell in "".join(field.split()).strip("\"'") or [""]]


def _trimmed(table: list[list[str]]) -> list[list[str]]:
    """Without the empty margins. Rows of equal length are a spreadsheet's, and must keep their columns in line."""
    if len(set(map(len, table))) > 1:
        return [_trimmed([cells])[0] for cells in table]
    used = [c for c, column in enumerate(zip(*table)) if any(column)]
    return [cells[used[0] : used[-1] + 1] for cells in table]


def _is_title(line: str, last_line: str) -> bool:
    """A title is made of words. A line that could be a row with a slip of the finger is a row, and will be refused."""
    [cells], [last_row] = (_trimmed([_cells(each)]) for each in (line, last_line))
    strange = [cell for cell in cells if cell and cell not in LETTERS]
    words = any(len(set(word) - LETTERS) > 1 for word in re.findall(r"[\w=]+", line))
    if len(cells) == len(last_row):
        return words and "." not in cells
    return len(strange) > cells.count(".") if words else len(strange) == len(cells)


def _reaches_goal(grid: np.ndarray) -> bool:
    above = [False] * (grid.shape[1] + 1)  # which cells of the last row were reached, after a blank margin
    for cells in grid.tolist():
        here = [False]
        for c, cell in enumerate(cells):
            here.append(cell == "S" or (cell not in "P#" and (here[c] or above[c] or above[c + 1])))
            if cell == "G" and here[-1]:
                return True
        above = here
    return False


def random_map(seed: int, *, size: int = 10, density: float = 0.12) -> str:
    """A map on which each cell but S and G is a puddle with probability `density`, redrawn until G can be reached."""
    rng = np.random.default_rng(whole("seed", seed, most=2**128))
    size = whole("size", size, 2)
    check_size(size**2)
    for _ in range(10 + 2_000_000 // (size + 2) ** 2):
        grid = np.where(rng.random((size, size)) < fraction("density", density), "P", ".")
        grid.flat[[0, -1]] = ["S", "G"]
        if _reaches_goal(grid):
            return "\n".join(map("".join, grid.tolist()))
    raise ValueError(f"none of many maps had a way to the goal: use a density below {density}")
