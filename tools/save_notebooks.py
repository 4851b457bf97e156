"""Run chapters top to bottom and save them with their outputs: python tools/save_notebooks.py NOTEBOOK...

A chapter whose results differ from its prose is not saved. `--prepare` only tags cells, and records the
defaults and the method.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

from robustlib._source import METHOD

DEFAULTS = Path(__file__).parents[1] / "robustlib" / "defaults"
METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def defaults(notebook: nbformat.NotebookNode) -> dict[str, Any]:
    """What the cell tagged `parameters` sets."""
    values: dict[str, Any] = {}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            exec(cell.source, {}, values)
    return values


def tag(cell: nbformat.NotebookNode) -> None:
    """Fold a cell of checks in JupyterLab, and tell nbval and the book what kind of cell this is."""
    tags = set(cell.metadata.get("tags", []))
    if "chapter.checks(" in cell.source:
        cell.metadata.jupyter = {"source_hidden": True}
        tags.add("checks")
    if "chapter.interact(" in cell.source:
        tags.add("nbval-ignore-output")
    if tags:
        cell.metadata.tags = sorted(tags)


def save(path: Path, run: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            tag(cell)
    if values := defaults(notebook):
        record = json.dumps(values, ensure_ascii=False) + "\n"
        (DEFAULTS / f"{path.name[:2]}.json").write_text(record, encoding="utf-8", newline="\n")
    if run:
        client = NotebookClient(notebook, kernel_name="python3", record_timing=False, coalesce_streams=True)
        client.execute(cwd=path.parent, env={**os.environ, "TQDM_DISABLE": "1", "ROBUSTLIB_STRICT": "1"})
    notebook.metadata = nbformat.from_dict(METADATA)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    (DEFAULTS / "method.txt").write_text("\n".join(METHOD) + "\n", newline="\n")
    for name in sys.argv[1:]:
        if name != "--prepare":
            save(Path(name), run="--prepare" not in sys.argv)
            print("saved", name)
