"""What a chapter needs: checks of its prose, checked parameters, saved files and safe sliders.

A chapter that papermill can run has a cell tagged `parameters`, whose first line is `# Parameters`:

    # Parameters
    trials = 100
    output_dir = "output"

The next cell calls `parameters`, to read what that cell, or papermill, set. From there on the chapter uses
`settings.trials`, and writes its results with `settings.save("name", figure, table)`.
"""

import ast
import difflib
import hashlib
import html
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from textwrap import fill, shorten
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from . import __version__
from ._source import EDITS, PACKAGE
from .binding import Binding
from .checks import fraction, whole
from .experiments.intervals import interval as interval
from .experiments.intervals import leads as leads
from .experiments.intervals import summary as summary
from .experiments.intervals import verdict as verdict
from .method.threats import attack
from .plots import minus as minus
from .problems.worlds import puddle_world

STRICT = "ROBUSTLIB_STRICT"  # in the environment when the chapters are tested or saved
DEFAULT = "The default experiment"  # also marks the files that it writes
HOUSEKEEPING = ("output_dir", "store", "scheduler", "workers", "recompute")  # how the work is done, not what it is
_tallies: list[list] = []  # the outcomes in each open `checks` block
FOLDER = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.with_name("notebooks")  # a checkout


def _defaults(chapter: str) -> dict[str, Any]:
    """A chapter's parameters as it was published, which outlive a reader's edits. `make notebooks` records them."""
    return json.loads((PACKAGE / f"defaults/{chapter}.json").read_bytes())


# The paper's protocol, with our reading of what it leaves open: parameters(globals(), **PAPER, kappas=[...]).
PAPER = {name: value for name, value in _defaults("07").items() if name not in ("kappas", "rates", "label")}


def say(text: str, colour: str = "#0072B2") -> None:
    """Show a computed sentence, such as a verdict, beside a bar of `colour`. It is plain text, and keeps its lines."""
    from IPython.display import display

    look = f"border-left: 4px solid {colour}; background: {colour}14; padding: 0.3em 0.8em; white-space: pre-wrap"
    display({"text/plain": text, "text/html": f'<div style="{look}">{html.escape(text)}</div>'}, raw=True)


def expect(condition: Any, text: str) -> None:
    """Check that this run bears out `text`, a statement of the prose. Of an array, every entry must be true.

    The reader is told either way, and the chapter goes on. With ROBUSTLIB_STRICT set, a difference is an error.
    """
    holds = np.size(condition) and np.all(condition)
    if not holds:
        _differs(f"This run differs from the text, which says: {text}")
    if _tallies:
        _tallies[-1].append(holds)
    elif holds:
        say(f"✓ {text}", "#009E73")


def _differs(message: str) -> None:
    if os.getenv(STRICT):
        raise AssertionError(message)
    say(message, "#E69F00")


@contextmanager
def checks(settings: "Settings | None" = None) -> Iterator[None]:
    """A block of `expect`s, which shows those that differ, or else one tick. It first names any changed `settings`.

    A reader's change can make a check meaningless, so an error in the block is reported and does not stop them.
    """
    if settings and settings.changes:
        _differs(f"The text here describes the default run. Yours has {settings.changes}, so go by your own results.")
    tally: list = []
    _tallies.append(tally)
    try:
        yield
        if tally and all(tally):
            say(f"✓ Checks of the text that hold in this run: {len(tally)} of {len(tally)}.", "#009E73")
    except Exception:
        if os.getenv(STRICT):
            raise
        _differs("The rest of the text here could not be checked: it speaks of something that this run does not have.")
    finally:
        _tallies.pop()


class Settings(SimpleNamespace):
    """The checked parameters, as attributes. `changes` names those that differ from the prose's: "alpha = 0.5"."""

    @property
    def default(self) -> bool:
        """Whether this is the experiment of the prose."""
        return not self.changes

    @property
    def learning(self) -> dict[str, Any]:
        """Those that `learn` and `sweep` both take."""
        return {name: getattr(self, name) for name in ("episodes", "trials", "seed", "alpha", "epsilon")}

    def save(self, name: str, figure: Any = None, table: Any = None) -> None:
        """Write a figure as NAME.png and NAME.pdf, and a DataFrame as NAME.csv, in `output_dir`, and say so.

        Changed parameters, and any edit to method/, are noted under the figure. Such a run goes to a subfolder if it
        would replace the default run's files. All parameters and versions go, as JSON, in the figure's metadata and
        in the first row of the table's last column, `made_with`. The same run writes the same bytes.
        """
        versions = dict(robustlib=__version__, python=platform.python_version())
        versions |= {each: version(each) for each in ("numpy", "numba", "scipy", "pandas", "matplotlib")}
        about = dict(run=self.changes or DEFAULT, parameters=self._record, versions=versions)
        made_with = json.dumps(about, ensure_ascii=False)
        folder = Path(self.output_dir)
        if self.changes and any(DEFAULT.encode() in file.read_bytes() for file in folder.glob(f"{name}.*")):
            folder /= "-".join([*self._changed, _digest(made_with.encode())])
        folder.mkdir(parents=True, exist_ok=True)
        files = []
        if figure is not None:
            if self.changes:
                figure.text(0.5, -0.01, fill(f"Run with {self.changes}", 90), ha="center", va="top", parse_math=False)
            files += [f"{name}.png", f"{name}.pdf"]
            metadata = dict(Subject=made_with, CreationDate=None)
            for file in files:
                figure.savefig(folder / file, dpi=150, bbox_inches="tight", metadata=metadata)
        if table is not None:
            file = f"{name}.csv"
            files.append(file)
            table = table.rename(columns=_as_text).map(_as_text).reset_index(drop=True)
            table["made_with"] = pd.Series([made_with])
            # Without the byte order mark, Excel garbles κ.
            table.to_csv(folder / file, index=False, float_format="%.8g", lineterminator="\n", encoding="utf-8-sig")
        say(f"Wrote {', '.join(files)} in {folder.as_posix() if os.getenv(STRICT) else folder.resolve()}", "#888888")

    def __repr__(self) -> str:
        return f"Your own experiment, with {self.changes}" if self.changes else DEFAULT


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _as_text(value: Any) -> Any:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-=+@]", value) else value


def parameters(namespace: dict[str, Any], chapter: str = "", /, **defaults: Any) -> Settings:
    """Read the parameters named in `defaults` from a notebook's `globals()`, and refuse any other.

    A chapter of this book gives its number instead, such as "08", and gets the defaults that it was published with.

    A default's type says what is allowed. An int: a whole number, at least 1 (or 0, if that is the default).
    A float: 0 to 1. A bool: true or false. A list: one or more of its first item's kind, which come back sorted and
    without repeats. None or a string: text. `map_file` is a file, which comes back as a Path, or the map itself.
    `plays` is as for `attack`.
    """
    defaults = defaults or _defaults(chapter)
    # papermill only warns of an unknown name. Its cell also begins "# Parameters", and IPython keeps what has run.
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters")]
    for name in re.findall(r"^(\w+) *=", "".join(cells[-1:]), re.MULTILINE):
        if name not in defaults:
            nearest = difflib.get_close_matches(name.lower(), defaults, 1, 0)[0]
            raise ValueError(f"there is no parameter {name}: did you mean {nearest}? There are {', '.join(defaults)}")
    values = {}
    record = {}  # of what shapes the results
    changed = []
    for name, default in defaults.items():
        if name not in namespace:
            raise ValueError(f"{name} is not set: run the parameters cell first")
        value = values[name] = _read(name, namespace[name], default)
        if name in HOUSEKEEPING:
            continue
        record[name] = f"{value.name} ({_digest(value.read_bytes())})" if isinstance(value, Path) else value
        if value != _read(name, default, default):
            changed.append(name)
    if EDITS:
        record["method"] = f"your own ({_digest(EDITS.encode())})"
        changed.append("method")
    changes = ", ".join(f"{name} = {shorten(str(record[name]), 120)}" for name in changed)
    return Settings(**values, changes=changes, _changed=changed, _record=record)


def _read(name: str, value: Any, default: Any) -> Any:
    """One parameter, checked."""
    match default:
        case list([first, *_]):
            items = re.findall(r"[^\s,'\"\[\]()]+", value) if isinstance(value, str) else np.atleast_1d(value).tolist()
            return sorted({_read(f'each of {name}, a list such as "{default}",', x, first) for x in items or [value]})
        case bool():
            if _literal(value) not in (False, True):
                raise ValueError(f"{name} must be true or false, not {value!r}")
            return bool(_literal(value))
        case int():
            return whole(name, _literal(value), min(default, 1))
        case float():
            return fraction(name, _literal(value))
    if value in (None, "") and not default:
        return default
    try:
        return _text(name, value)
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"{name} cannot be {value!r}: {error}") from None


def _literal(value: Any) -> Any:
    """The number or truth value that some text spells, if any. papermill hands over "1e-3" and "false" as text."""
    try:
        spelt = ast.literal_eval(str(value).capitalize())
    except (SyntaxError, TypeError, ValueError):
        return value
    return spelt if isinstance(spelt, int | float) else value  # "50,000" spells a tuple


def _text(name: str, value: Any) -> Any:
    if name == "plays":
        value = _literal(value)
        if isinstance(value, bool):
            raise ValueError("it must be a word, or an action's number")
        Binding(attack(0, plays=value), puddle_world().labels)
        return value
    if value == "" or not isinstance(value, str | Path):  # by now papermill has turned 2027_01_02 into 20270102
        raise ValueError("it must be text. Put ./ before a name that papermill would read as a number")
    value = str(value)
    if name == "map_file":
        if not re.search(r"\n|^[SGP.# ]+$", value):  # it is not the map itself
            value = Path(value).expanduser().absolute()
        puddle_world(value)
    if name == "output_dir":
        value = os.path.expanduser(value)
        os.makedirs(value, exist_ok=True)
    return value


def interact(function: Any, **controls: Any) -> None:
    """ipywidgets' `interact` if a person is running the notebook, and nothing in a batch run.

    A slider redraws when it is let go. papermill and nbconvert now and then hang for ever on a widget's output,
    which nobody would see there anyway.
    """
    import ipywidgets
    from IPython import get_ipython

    kernel = getattr(get_ipython(), "kernel", None)
    if kernel and kernel.get_parent()["content"].get("allow_stdin", True):  # batch runners cannot answer input()
        for control in ipywidgets.interact(function, **controls).widget.children:
            control.continuous_update = False
