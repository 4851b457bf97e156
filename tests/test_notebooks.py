"""What nbval cannot see: it passes a notebook whose outputs were cleared, and never reads the prose."""

import json
import re
from pathlib import Path

import nbformat
import pytest

from robustlib import _source

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)


def cells(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def test_the_chapters_are_numbered_without_gaps():
    assert [int(path.name[:2]) for path in CHAPTERS] == list(range(len(CHAPTERS)))


@each_chapter
def test_it_was_saved_after_one_clean_run_from_top_to_bottom(path):
    code = cells(path, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]
    text = [output.get("text", output.get("data", {}).get("text/plain", "")) for output in outputs]
    assert not re.findall(r"site-packages|/tmp/|/home/|/Users/|[A-Z]:\\", "".join(text))


@each_chapter
def test_its_checks_never_stop_a_reader_and_its_widgets_never_stop_papermill(path):
    code = cells(path, "code")
    assert any("expect(" in cell.source for cell in code)
    assert not [
        cell.source for cell in code if re.search(r"^\s*assert |(?<!rl\.chapter\.)\binteract\(", cell.source, re.M)
    ]
    for cell in code:
        tags = cell.metadata.get("tags", [])
        assert "interact(" not in cell.source or "nbval-ignore-output" in tags
        assert "chapter.checks(" not in cell.source or ("checks" in tags and cell.metadata.jupyter.source_hidden)


@each_chapter
def test_the_library_knows_its_defaults(path):
    for cell in cells(path, "code"):
        if "parameters" in cell.metadata.get("tags", []):
            exec(cell.source, {}, typed := {})
            assert json.loads((ROOT / "robustlib" / "defaults" / f"{path.name[:2]}.json").read_bytes()) == typed


@pytest.mark.parametrize("path", [*CHAPTERS, ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_its_links_lead_somewhere(path):
    prose = [c.source for c in cells(path, "markdown")] if path.suffix == ".ipynb" else [path.read_text("utf-8")]
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)(?:#[^)]*)?\)", "\n".join(prose))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_library_knows_its_method():
    assert not _source.EDITS, "if the chapters are to describe this method, run `make notebooks`"
