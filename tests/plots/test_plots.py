"""What the pictures show is read back from their artists."""

import io
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import robustlib as rl
from robustlib.plots import (
    STYLES,
    comparison,
    curves,
    draw_attacker,
    draw_path,
    draw_world,
    learning_curves,
    panels,
    path,
    picture,
    return_scale,
    style,
)

STAY, DOWN, RIGHT, DIAGONAL = range(4)
SMALL = "S.P\n...\n..G"
CLIFF = {"grid": ["." * 12] * 3 + ["S" + "C" * 10 + "G"], "moves": [(-1, 0), (0, 1), (1, 0), (0, -1)]}


@pytest.fixture
def ax():
    return Figure(figsize=(5, 5)).subplots()


def only(ax, kind):
    (artist,) = [each for each in ax.collections if type(each) is kind]
    return artist


def arrows(ax):
    """(row, column, down, right) of every arrow."""
    q = only(ax, Quiver)
    return sorted(zip(*np.rint([q.Y, q.X]).astype(int).tolist(), *np.sign([q.V, q.U]).astype(int).tolist()))


def texts(ax):
    return {(round(text.get_position()[1]), round(text.get_position()[0]), text.get_text()) for text in ax.texts}


def test_arrows_point_the_way_of_each_move_and_stay_is_a_ring(ax):
    policy = [DOWN, DIAGONAL, DOWN, RIGHT, STAY, DOWN, STAY, RIGHT, RIGHT]
    assert draw_world(rl.puddle_world(SMALL), policy=policy, ax=ax) is ax
    assert arrows(ax) == [(0, 0, 1, 0), (0, 1, 1, 1), (1, 0, 0, 1), (1, 2, 1, 0), (2, 1, 0, 1)]
    assert [list(ring.center) for ring in ax.patches] == [[1, 1], [0, 2]]


def test_every_tied_action_is_drawn(ax):
    world = rl.puddle_world("S.\n.G")  # along an edge, the diagonal does what the straight move does
    draw_world(world, policy=rl.solve(world).policy, ax=ax)
    assert arrows(ax) == [(0, 0, 1, 1), (0, 1, 1, 0), (0, 1, 1, 1), (1, 0, 0, 1), (1, 0, 1, 1)]


def test_a_table_of_q_values_shows_its_largest(ax):
    draw_world(rl.puddle_world("SG"), policy=[[-3, -2, -1, -1], [0, 0, 0, 0]], ax=ax)
    assert arrows(ax) == [(0, 0, 0, 1), (0, 0, 1, 1)]


def test_the_four_by_three_world_has_its_textbook_values_and_exits(ax):
    world = rl.four_by_three()
    draw_world(world, values=rl.solve(world).values, ax=ax)
    assert {(0, 0, "0.812"), (2, 3, "0.388"), (0, 3, "+1"), (1, 3, "−1"), (2, 0, "S")} <= texts(ax)
    assert not [text for row, column, text in texts(ax) if (row, column) == (1, 1)]


def test_values_may_be_infinite_or_large(ax):
    draw_world(rl.puddle_world("S...G"), values=[-np.inf, -999.6, -12.34, -0.001, 0], ax=ax)
    assert {(0, 0, "−∞"), (0, 1, "−1000"), (0, 2, "−12.3"), (0, 3, "−0.001")} <= texts(ax)


def test_infinite_heat_takes_the_colour_at_the_end_of_the_scale(ax):
    draw_world(rl.puddle_world("S...G"), heat=[-np.inf, 1, 2, np.inf, 0], ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 1, 2, 2, None]]


def test_heat_leaves_out_terminal_cells_and_the_path_is_striped(ax):
    draw_world(rl.puddle_world(SMALL), heat=np.arange(9), path=[0, 3, 7, 8], ax=ax)
    assert ax.images[0].get_array().tolist() == [[0, 1, None], [3, 4, 5], [6, 7, None]]
    assert sorted(cell.get_center().tolist() for cell in ax.patches) == [[0, 0], [0, 1], [1, 2], [2, 2]]
    assert all(cell.get_hatch() for cell in ax.patches)


def test_a_plain_problem_is_drawn_on_a_given_grid(ax):
    cliff = rl.from_gymnasium("CliffWalking-v1", gamma=1.0)
    policy = rl.solve(cliff).policy
    assert path(cliff, policy) == [36, *range(24, 36), 47]
    with pytest.raises(ValueError, match="grid="):
        draw_world(cliff, ax=ax)
    draw_world(cliff, policy=policy, ax=ax, **CLIFF)
    assert [arrow for arrow in arrows(ax) if arrow[0] == 3] == [(3, 0, -1, 0)]


def test_on_a_big_map_values_become_a_heat_map(ax):
    world = rl.puddle_world(rl.random_map(0, size=150, density=0.02))
    draw_world(world, policy=np.full(150**2, DIAGONAL), values=np.arange(150**2), ax=ax)
    assert {text.get_text() for text in ax.texts} == {"S", "G"}
    assert ax.images[0].get_array()[0, 0] == 0 and not ax.collections


@pytest.mark.parametrize(
    ("action", "states"), [(DIAGONAL, [0, 4, 8]), (RIGHT, [0, 1, 2]), (STAY, [0, 0]), (DOWN, [0, 3, 6, 6])]
)
def test_a_path_ends_with_the_episode_or_at_a_repeat(action, states):
    assert path(rl.puddle_world(SMALL), [action] * 9) == states
    assert path(rl.puddle_world(SMALL, slip=0.3), [action] * 9) == states


@pytest.mark.parametrize(
    ("action", "told"),
    [(DIAGONAL, "2 steps"), (RIGHT, "drowns at step 2"), (STAY, "never arrives"), (DOWN, "never arrives")],
)
def test_the_title_says_how_a_path_ends(ax, action, told):
    assert draw_path(rl.puddle_world(SMALL), [action] * 9, title="worth -3", ax=ax).get_title() == f"worth −3: {told}"


@pytest.mark.parametrize(("height", "width"), [(30, 5), (5, 30), (10, 10), (1, 4)])
def test_panels_leave_room_for_arrows_on_any_shape(height, width):
    axes = panels(np.empty((height, width)), 6)
    axes[0].figure.draw_without_rendering()
    plt.close()
    assert len(axes) == 6 and all(min(ax.bbox.size / [width, height]) / ax.figure.dpi > 0.22 for ax in axes)


@pytest.mark.parametrize("horizon", [None, 20])
def test_the_attackers_worst_move_is_drawn_with_its_cost(ax, horizon):
    world = rl.puddle_world("SP\n.G")  # holding agent 2 back turns the diagonal, worth −1, into a puddle
    draw_attacker(world, rl.evaluate(world, [DIAGONAL] * 4, rl.attack(0.2), horizon=horizon), ax=ax)
    assert arrows(ax) == [(0, 0, 0, 1), (1, 0, 1, 0)]
    assert ax.images[0].get_array()[0, 0] == pytest.approx(999)


def test_of_two_intentions_that_are_turned_into_one_move_the_costlier_is_drawn(ax):
    table = pd.DataFrame({"state": 0, "executed": [(1, 0), (1, 0)], "cost": [7, 3]})
    draw_attacker(rl.puddle_world(SMALL), SimpleNamespace(attacker=table), ax=ax)
    assert ax.images[0].get_array()[0, 0] == 7


def test_where_nobody_attacks_no_move_is_drawn(ax):
    world = rl.puddle_world(SMALL)
    draw_attacker(world, rl.solve(world), ax=ax).figure.savefig(io.BytesIO())
    assert arrows(ax) == []


def test_a_terminal_state_needs_no_action(ax):
    world = rl.puddle_world("S.G")
    assert draw_path(world, [RIGHT, RIGHT, -1], ax=ax).get_title() == "2 steps"


def test_a_path_follows_a_plan_through_time():
    plan = rl.Policy(np.repeat([[STAY], [STAY], [DOWN], [DIAGONAL]], 9, axis=1), ("time", "state"))
    assert path(rl.puddle_world(SMALL), plan) == [0, 0, 0, 3, 7]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"policy": [4] * 9}, "one of its actions for each state"),
        ({"policy": [0] * 8}, "one of its actions for each state"),
        ({"policy": rl.Policy(np.zeros((9, 9), int), ("trial", "state"))}, r"9 trials.*policy\[0\]"),
        ({"values": [0] * 8}, "size 8 into shape"),
        ({"heat": np.zeros((9, 4))}, "size 36 into shape"),
    ],
)
def test_what_cannot_be_drawn_is_refused(ax, given, message):
    with pytest.raises(ValueError, match=message):
        draw_world(rl.puddle_world(SMALL), ax=ax, **given)


def test_worlds_and_policies_draw_themselves_and_change_no_setting():
    world, before, figures = rl.puddle_world(SMALL), matplotlib.rcParams.copy(), plt.get_fignums()
    policy = rl.Policy(np.zeros((2, 3, 9), int), ("trial", "last", "state"), world)
    assert world._repr_png_().startswith(b"\x89PNG") and policy._repr_png_() != world._repr_png_()
    assert picture(rl.Policy(np.zeros(1, int), ("state",), rl.MDP([[[1]]], [0], gamma=0.5))) is None
    assert plt.get_fignums() == figures
    assert all(matplotlib.rcParams[key] == before[key] for key in before if key != "backend")


def test_each_algorithm_has_its_own_colour_and_marker():
    algorithms = [rl.QLearning, rl.Sarsa, rl.ExpectedSarsa, rl.QKappa, rl.ExpectedSarsaKappa, rl.QKappaStar, "optimum"]
    looks = [style(each) for each in algorithms]
    assert len({look["color"] for look in looks}) == len({look["marker"] for look in looks}) == len(STYLES) == 7
    assert style("123456789")["color"] == "#CC6677"  # CRC-32's published check value, 0xCBF43926, is 6 modulo 8


def test_curves_draw_the_mean_in_students_interval(ax):
    table = pd.DataFrame({"algorithm": "SARSA", "p": [0.2] * 3 + [0.1] * 3, "value": [-2, 2, 9, 4, 5, 6]})
    (line,) = curves(table, "p", "value", ax=ax).lines
    assert line.get_xydata().tolist() == [[0.1, 5], [0.2, 3]] and line.get_color() == style("SARSA")["color"]
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.ptp(y[x == 0.1]) / 2 == pytest.approx(4.303 / 3**0.5, abs=1e-3)  # t with 2 degrees of freedom


def test_a_band_holds_only_what_is_possible_and_one_trial_has_none(ax):
    table = pd.DataFrame({"algorithm": "SARSA", "p": [0.1, 0.1, 0.2, 0.2], "value": [-12, -900, -30, -1000]})
    curves(table.assign(optimum=[-11, -11, -20, -20]), "p", "value", ax=ax)
    assert {*map(tuple, ax.collections[0].get_paths()[0].vertices)} == {
        (0.1, -11),
        (0.2, -20),
        (0.1, -1000),
        (0.2, -1000),
    }
    assert not curves(table[::2], "p", "value", ax=ax).collections[1].get_paths()


def test_curves_never_average_over_a_setting(ax):
    table = pd.DataFrame({"algorithm": "Q(κ)", "p": 0.1, "kappa": [0, 0, 0.1, 0.1], "value": [-214, -214, -56, -56]})
    first, second = curves(table, "p", "value", ax=ax).lines
    assert [*first.get_ydata(), *second.get_ydata()] == [-214, -56] and first.get_color() != second.get_color()
    assert second.get_label() == "Q(κ), kappa=0.1"


def test_learning_curves_take_blocks_and_lists_of_any_length(ax):
    table = SimpleNamespace(algorithm=rl.QKappa(0.1), episodes=400, returns=np.array([[1, 3, 5, 7], [3, 5, 7, 9]]))
    deep = SimpleNamespace(algorithm=rl.QKappa(0.2), returns=[[1, 2, 99], [3, 6]])
    first, second = learning_curves([table, deep], points=2, ax=ax).lines
    assert first.get_xydata().tolist() == [[150, 3], [350, 7]] and second.get_xydata().tolist() == [[1, 2], [2, 4]]
    assert learning_curves({"mine": deep}, ax=ax).lines[-1].get_label() == "mine"
    assert learning_curves(deep, ax=ax).lines[-1].get_color() == style("Q(κ)")["color"]
    with pytest.raises(ValueError, match="no finished episode"):
        learning_curves(SimpleNamespace(algorithm=rl.Sarsa(), returns=[[1], []]), ax=ax)


def test_a_learning_curve_ends_at_what_the_learner_earns(ax):
    run = rl.learn(rl.puddle_world("S..G"), rl.QLearning(), episodes=3000, trials=2, epsilon=0)
    (line,) = learning_curves(run, points=10, ax=ax).lines
    assert line.get_xydata()[-1].tolist() == [pytest.approx(2850, abs=3), -3]


def test_curves_mark_an_infinite_mean_and_keep_strangers_apart(ax):
    table = pd.DataFrame({"algorithm": np.repeat(list("abcdefgh"), 2), "p": 0.1, "value": [-np.inf, *range(15)]})
    curves(table, "p", "value", ax=ax)
    assert [text.get_text() for text in ax.texts] == ["−∞"]
    assert len({line.get_color() for line in ax.lines}) == 8
    with pytest.raises(KeyError, match="return"):
        curves(table, "p", "return", ax=ax)


def test_users_text_stays_text():
    text, figure = r"_cost in $\nonsense^$", Figure()
    left, right = figure.subplots(1, 2)
    curves(pd.DataFrame({"algorithm": [text], text: [1]}), text, text, ax=left)
    draw_world(rl.puddle_world(SMALL), heat=np.arange(9), title=text, colorbar=text, ax=right)
    figure.savefig(io.BytesIO())  # read as mathematics, it would raise here
    assert [each.get_text().strip() for each in left.get_legend().get_texts()] == [text]


@pytest.mark.parametrize("returns", [[-9, -1000], [-11, -13], [-9, -9], [-0.5, -0.2], [-50, 3], [0, 0], [-9, -np.inf]])
def test_the_return_scale_holds_the_data_and_has_ticks(ax, returns):
    ax.plot(returns)
    low, high = return_scale(ax).get_ylim()
    assert all(low < each < high for each in returns if np.isfinite(each))
    assert 2 <= sum(low <= tick <= high for tick in ax.get_yticks()) <= 12


@pytest.mark.parametrize("rates", [[0.1], [0.0], [0.0, 0.1], [0.001, 0.1]])
def test_a_comparison_shows_returns_falls_the_optimum_and_the_shortest_path(rates):
    table = pd.DataFrame({"algorithm": "SARSA", "p": rates * 2, "trial": np.repeat([0, 1], len(rates))})
    table = table.assign(value=-20 - 10 * table.trial, value_no_attack=-12, failure_probability=0.01, optimum=-11)
    figure = comparison({r"$\nonsense^$": table}, shortest=-9, caption=r"$\nonsense^$")
    figure.savefig(io.BytesIO())
    plt.close(figure)
    top, bottom = ({y for line in ax.lines for y in line.get_ydata()} for ax in figure.axes)
    assert top == {-25, -12, -11, -9} and bottom == {500}
    assert [text.get_text() for text in figure.legends[0].get_texts()][:3] == [
        "SARSA",
        "exact optimum",
        "shortest path",
    ]


def test_a_given_grid_and_moves_outrank_the_worlds_own(ax):
    draw_world(rl.puddle_world("S.\n.G"), policy=[1] * 4, grid="SX .G", moves=[(0, -1)] * 4, ax=ax)
    [arrows] = [each for each in ax.collections if hasattr(each, "U")]
    assert "X" in [text.get_text() for text in ax.texts] and (arrows.U < 0).all() and not arrows.V.any()
