"""Parameters as papermill and JupyterLab deliver them, and the files that a chapter writes."""

import json
from pathlib import Path
from types import SimpleNamespace

import ipywidgets
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from papermill.translators import PythonTranslator
from PIL import Image

import robustlib as rl

DEFAULTS = {**rl.chapter.PAPER, "kappas": [0.01, 0.1], "attacked": False, "scheduler": None}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shown(monkeypatch):
    """What the reader is told."""
    lines = []
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: lines.append(bundle["text/plain"]))
    return lines


def run(namespace, **values):
    """Run a parameters cell, written by papermill, as IPython would."""
    cell = PythonTranslator.codify(values)
    namespace.setdefault("In", []).append(cell)
    exec(cell, namespace)
    return namespace


def settings(**injected):
    return rl.chapter.parameters(run(run({}, **DEFAULTS), **injected), **DEFAULTS)


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("kappas", "[0.1, 0.2]", [0.1, 0.2]),
        ("kappas", "0.2,1e-3 0.2", [0.001, 0.2]),
        ("kappas", ["1e-3", 1], [0.001, 1.0]),
        ("kappas", 0.3, [0.3]),
        ("kappas", 0, [0.0]),
        ("alpha", "1e-3", 0.001),
        ("gamma", 1, 1.0),
        ("episodes", "5e4", 50_000),
        ("episodes", 1e3, 1000),
        ("seed", "9007199254740993", 9007199254740993),
        ("attacked", "false", False),
        ("attacked", "TRUE", True),
        ("plays", "worst", "worst"),
        ("plays", "0", 0),
        ("plays", 1, 1),
        ("map_file", "", None),
        ("output_dir", "./2027_01_02", "./2027_01_02"),
        ("map_file", "S.\n.G", "S.\n.G"),
        ("map_file", "S..G", "S..G"),
    ],
)
def test_values_are_read_as_meant(name, given, meant):
    value = getattr(settings(**{name: given}), name)
    assert value == meant and type(value) is type(meant)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[("trials", each) for each in (0, -1, 2.5, "many", True, None, [5], float("inf"))],
        *[("alpha", each) for each in (1.5, -0.1, "0,1", float("nan"), [0.1])],
        *[("kappas", each) for each in ("", "[]", [], None, "[0.1, 2]", "0.1;0.2", [[0.1]], {0.1: 0.2})],
        *[("plays", each) for each in ("flop", 2, -1, 0.5, None, True, "true", [])],
        ("seed", -1),
        ("attacked", "perhaps"),
        ("map_file", "missing.txt"),
        ("map_file", "."),
        ("output_dir", ""),
        ("output_dir", None),
        ("output_dir", 2027_01_02),
        ("map_file", "S.\n.X"),
    ],
)
def test_a_malformed_value_is_refused_by_name(name, given):
    with pytest.raises(ValueError, match=name):
        settings(**{name: given})


def test_a_malformed_number_is_quoted_as_it_was_typed():
    with pytest.raises(ValueError, match="not '50,000'"):
        settings(trials="50,000")


def test_a_malformed_list_shows_how_to_write_one():
    with pytest.raises(ValueError, match=r'a list such as "\[0.01, 0.1\]"'):
        settings(kappas="0.1 to 0.5")


@pytest.mark.parametrize(("typed", "meant"), [("trails", "trials"), ("kappa", "kappas"), ("EPSILON", "epsilon")])
def test_a_misspelt_name_is_refused_with_the_nearest(typed, meant):
    with pytest.raises(ValueError, match=f"no parameter {typed}: did you mean {meant}"):
        settings(**{typed: 1})


def test_default_means_the_same_experiment():
    assert settings().default
    assert settings(output_dir="figures", scheduler="somewhere", kappas="0.1 0.01", episodes="5e4").default
    assert not settings(seed=1).default and not settings(kappas=0.1).default


def test_cells_may_be_edited_and_run_again():
    notebook = run({}, **DEFAULTS)
    notebook["In"].append("table = 1")
    notebook["table"] = 1
    assert rl.chapter.parameters(notebook, **DEFAULTS).default
    with pytest.raises(ValueError, match="trails"):
        rl.chapter.parameters(run(notebook, **DEFAULTS, trails=5), **DEFAULTS)
    edited = rl.chapter.parameters(run(notebook, **DEFAULTS | {"trials": 5}), **DEFAULTS)
    assert edited.trials == 5 and not edited.default
    assert rl.chapter.parameters(run(notebook, **DEFAULTS), **DEFAULTS).default
    with pytest.raises(ValueError, match="run the parameters cell"):
        rl.chapter.parameters({}, **DEFAULTS)


def test_a_bad_map_and_an_impossible_folder_fail_before_any_work(tmp_path):
    (tmp_path / "file").write_text("S.\n.X", encoding="utf-8")
    for name in ("map_file", "output_dir"):
        with pytest.raises(ValueError, match=name):
            settings(**{name: "file"})


def test_saved_files_are_reproducible_and_say_what_made_them(tmp_path):
    (tmp_path / "carte é.txt").write_text("S.\n.G", encoding="utf-8")
    folders = [tmp_path / "résultats 1", tmp_path / "two" / "deep"]
    for folder in folders:
        figure = Figure()
        figure.subplots().plot([1, 2])
        table = pd.DataFrame({"algorithm": ["Q(κ)", "SARSA"], "value": [-1 / 3, float("-inf")]})
        settings(output_dir=str(folder), map_file=str(tmp_path / "carte é.txt"), trials=2).save("f", figure, table)
    for name in ("f.png", "f.pdf", "f.csv"):
        first, second = ((folder / name).read_bytes() for folder in folders)
        assert first == second and tmp_path.name.encode() not in first and b"CreationDate" not in first
    saved = pd.read_csv(folders[0] / "f.csv")
    pd.testing.assert_frame_equal(saved.drop(columns="made_with"), table)
    made_with = json.loads(saved.made_with[0])
    assert made_with["parameters"]["trials"] == 2 and made_with["parameters"]["map_file"].startswith("carte é.txt")
    assert made_with["versions"]["pandas"] == pd.__version__
    with Image.open(folders[0] / "f.png") as image:
        assert json.loads(image.text["Subject"]) == made_with


def test_a_missing_map_says_where_it_was_looked_for(tmp_path):
    with pytest.raises(ValueError, match=tmp_path.name):
        settings(map_file="missing.txt")


def test_another_run_is_labelled_and_leaves_the_default_files_alone(tmp_path, shown):
    table = pd.DataFrame({"algorithm": ["Q(κ)"]})
    settings().save("f", Figure(), table)
    before = {file: file.read_bytes() for file in (tmp_path / "output").iterdir()}
    assert before[tmp_path / "output" / "f.csv"].startswith(b"\xef\xbb\xbf")  # which tells Excel that it is UTF-8
    for alpha in 0.5, 0.25:
        settings(alpha=alpha, map_file="S.\n.G").save("f", figure := Figure(), table)
    assert all(file.read_bytes() == content for file, content in before.items())
    assert [text.get_text() for text in figure.texts] == ["Run with alpha = 0.25, map_file = S. .G"]
    folders = [Path(line.removeprefix("Wrote f.png, f.pdf, f.csv in ")) for line in shown]
    assert len(set(folders)) == 3 and all((folder / "f.pdf").exists() for folder in folders)
    assert folders[1].name.startswith("alpha-map_file-")


def test_a_chapter_knows_its_defaults_after_its_cell_is_edited():
    published = {**rl.chapter.PAPER, "kappas": [0, 0.01, 0.05, 0.1, 0.2, 0.5], "rates": [0.1], "label": ""}
    assert rl.chapter.parameters(run({}, **published), "07").default
    assert rl.chapter.parameters(run({}, **published | {"alpha": 0.5}), "07").changes == "alpha = 0.5"


@pytest.mark.parametrize("condition", [False, [True, False], [], pd.DataFrame({"a": [True], "b": [False]})])
def test_a_difference_is_told_to_a_reader_and_fails_a_test(condition, shown, monkeypatch):
    rl.chapter.expect(condition, "SARSA is ahead.")
    assert shown == ["This run differs from the text, which says: SARSA is ahead."]
    monkeypatch.setenv("ROBUSTLIB_STRICT", "1")
    with pytest.raises(AssertionError, match="SARSA is ahead"), rl.chapter.checks():
        rl.chapter.expect(condition, "SARSA is ahead.")


def test_a_block_of_checks_counts_what_holds_and_outlives_an_error(shown):
    with rl.chapter.checks(settings(alpha=0.5)):
        rl.chapter.expect(True, "One.")
        rl.chapter.expect(False, "Two.")
        rl.chapter.expect({}[0.1], "Three.")
    rl.chapter.expect(True, "Four.")
    with rl.chapter.checks(settings()):
        rl.chapter.expect(True, "Five.")
        rl.chapter.expect([True, True], "Six.")
    notice, difference, error, alone, count = shown
    assert "alpha = 0.5" in notice and "Two." in difference and "could not be checked" in error
    assert "KeyError" not in error
    assert "2 of 2" in count and alone == "✓ Four."


@pytest.mark.parametrize("person", [True, False])
def test_a_slider_is_for_a_person_and_redraws_when_let_go(monkeypatch, person):
    plt.switch_backend("agg")  # before IPython is faked
    kernel = SimpleNamespace(get_parent=lambda: {"content": {"allow_stdin": person}})
    monkeypatch.setattr("IPython.get_ipython", lambda: SimpleNamespace(kernel=kernel))
    seen, slider = [], ipywidgets.IntSlider(3)
    rl.chapter.interact(lambda n: seen.append(n), n=slider)
    assert slider.continuous_update != person and (person or not seen)


def test_what_is_said_stays_text(monkeypatch):
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: bundles.append(bundle))
    bundles = []
    rl.chapter.say("<b>a & b</b>")
    assert "&lt;b&gt;a &amp; b&lt;/b&gt;" in bundles[0]["text/html"]


def test_text_stays_text_in_a_spreadsheet():
    table = pd.DataFrame({"=name": ["=1+1", " @sum", "-2", "a=b"], "value": [-1, -2, 3, 4]})
    settings().save("t", table=table)
    saved = pd.read_csv("output/t.csv")
    assert saved["'=name"].tolist() == ["'=1+1", "' @sum", "'-2", "a=b"] and saved.value.tolist() == [-1, -2, 3, 4]
    assert table["=name"][0] == "=1+1"
