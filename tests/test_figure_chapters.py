"""Chapters 07 to 12 through the real papermill, on another map and at tiny sizes. nbval runs them at full size."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from reader import read

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def papermill(number, folder, **parameters):
    (notebook,) = NOTEBOOKS.glob(f"{number}_*.ipynb")
    options = [word for name, value in parameters.items() for word in ("-p", name, str(value))]
    env = {name: value for name, value in os.environ.items() if name != "ROBUSTLIB_STRICT"}
    command = [sys.executable, "-X", "utf8", "-m", "papermill", notebook, "run.ipynb", *options]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("number", "name", "parameters", "rows"),
    [
        pytest.param("07", "figure_1", {"kappas": 0.3, "rates": "[0, 0.5]", "plays": 0}, 2 * 2, marks=pytest.mark.slow),
        ("08", "figure_2", {"rates": "0, 1e-2", "high_rates": 1, "plays": "random"}, 5 * 3 * 2),
        pytest.param(
            "09", "figure_3", {"kappas": "[0]", "rates": 0.1, "plays": "worst"}, 5 * 2, marks=pytest.mark.slow
        ),
        pytest.param(
            "10", "figure_4", {"rates": 0.3, "checkpoints": 3, "gamma": 0.9}, 5 * 3 * 2, marks=pytest.mark.slow
        ),
        pytest.param(
            "11",
            "figure_5_optimum",
            {"rates": 0.1, "high_rates": 0.5, "kappas": 0.2, "maps": 1},
            6 * 2 * 2,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_chapter_runs_the_readers_own_experiment(tmp_path, number, name, parameters, rows):
    (tmp_path / "ma carte é.txt").write_text("S...\n.P..\n...G\n", encoding="utf-8")
    done = papermill(number, tmp_path, trials=2, episodes=200, horizon=30, map_file="ma carte é.txt", **parameters)
    assert done.returncode == 0, done.stderr
    cells = json.loads((tmp_path / "run.ipynb").read_text(encoding="utf-8"))["cells"]
    shown = str([cell.get("outputs") for cell in cells])
    assert "Warning" not in shown and "The text here describes the default run. Yours has trials = 2" in shown

    table = pd.read_csv(tmp_path / "output" / f"{name}.csv")
    assert len(table) == rows and json.loads(table.made_with[0])["parameters"]["episodes"] == 200
    assert table.value.between(-1030, -2.7).all()  # the goal is three steps away, and a puddle ends the episode
    steps = table.path_steps if "path_steps" in table else -table.value_no_attack
    assert steps.min() <= 5  # which no policy manages on the default map
    assert "optimum" not in table or (table.value <= table.optimum + 1e-6).all()
    assert (tmp_path / "output" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "output" / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_a_misspelt_parameter_fails_the_run_before_any_work(tmp_path):
    done = papermill("08", tmp_path, trails=5)
    assert done.returncode != 0 and "no parameter trails: did you mean trials?" in done.stderr
    assert not (tmp_path / "output").exists()


@pytest.mark.slow
def test_a_changed_audit_is_computed_and_not_read(tmp_path):
    done = papermill("12", tmp_path, maps=2, varied_maps=1, trials=2, episodes=300)
    assert done.returncode == 0, done.stderr
    cases = pd.read_csv(tmp_path / "output" / "audit_comparisons.csv")
    assert list(cases.groupby("setting", sort=False)["map"].nunique()) == [2] + 11 * [1]
    shares = pd.read_csv(tmp_path / "output" / "audit_claims.csv")
    assert shares.fails[0] == 100  # after 300 episodes, Q-learning has not found the shortest path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "edits", "told"),
    [
        ("08", {'plays = "flip"': 'plays = "worst"'}, "Yours has trials = 1, plays = worst"),
        ("09", {"kappas = [0.01, 0.1]": "kappas = [0]"}, "not tested"),
        ("10", {"alpha = 0.1": "alpha = 1"}, "undecided"),
    ],
)
def test_the_edit_that_an_exercise_invites_runs_to_the_end(tmp_path, number, edits, told):
    assert told in read(number, tmp_path, edits | {"trials = 100": "trials = 1"})


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_figure_of_the_fitted_map_says_that_it_was_selected(number):
    table = pd.read_csv(NOTEBOOKS.parent / "figures" / "fitted" / f"figure_{number}.csv", nrows=1)
    changes = json.loads(table.made_with[0])["run"]  # this is also printed under the figure
    assert "fitted-map.txt" in changes and "selected" in changes
