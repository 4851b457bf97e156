import _thread
import functools
import json
import re
import signal
import threading
import time
import types
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pytest

import robustlib as rl
from robustlib.training import translation

WORLD = rl.puddle_world()
Q = np.array([[-8.0, -6.0], [-100.0, -5.0]])
NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def best(q):
    return q.max()


def corner(q, scale, *, row=1):
    return scale * q[row, 0]


def uncompilable(q, shift=0.0):
    return float(json.loads(json.dumps(q.max()))) + shift


def train(rule, problem=WORLD, **settings):
    return rl.learn(problem, rule, **{"episodes": 200, "progress": False} | settings)


def chapter(name):
    """The functions that a chapter defines in its cells, and in its answers, which may define one again."""
    scope = {"__name__": "__main__", "np": np}
    for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]:
        for definition in re.findall(r"^def .*\n(?:    .*\n)+", "".join(cell["source"]) + "\n", re.MULTILINE):
            name = definition[4 : definition.index("(")]
            exec(definition.replace(name, name + "_again", 1) if name in scope else definition, scope)
    return scope


@pytest.mark.parametrize(
    "name, function, parameters, by_hand, library",
    [
        ("05_q_kappa", "v_kappa", {}, -14.6, rl.QKappa(0.2)),
        ("05_q_kappa", "v_kappa_again", {}, -24, rl.QKappa(rl.attack(0.2, picks_victim=True))),
        ("05_q_kappa", "v_max_min", {}, -5.4, None),
        ("06_expected_sarsa_kappa", "v_expected", {"epsilon": 0.1}, -16.495, rl.ExpectedSarsaKappa(0.2)),
        ("06_expected_sarsa_kappa", "v_peeking", {"epsilon": 0.1}, -16.59, None),
    ],
)
def test_the_chapters_own_cells_compile(name, function, parameters, by_hand, library, capsys):
    rule = rl.Rule(chapter(name)[function], kappa=0.2, **parameters)
    assert rl.state_value(rule, Q) == pytest.approx(by_hand)
    if library:
        assert rl.fixed_point(WORLD, rule) == pytest.approx(rl.fixed_point(WORLD, library))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("settings", [{}, {"horizon": 12}, {"trials": 3, "workers": 2}])
def test_max_is_q_learning_bit_for_bit(settings):
    assert np.array_equal(train(best, **settings).q, train(rl.QLearning(), **settings).q)


def test_under_attack_a_rule_updates_the_executed_action():
    ours, executed, intended = (train(a, under=rl.attack(0.3)).q for a in (best, rl.QKappa(0), rl.QLearning()))
    assert np.array_equal(ours, executed) and not np.array_equal(ours, intended)


def test_numbers_change_without_compiling(capsys, monkeypatch):
    assert rl.state_value(rl.Rule(corner, scale=1.0, row=1), Q) == -100
    monkeypatch.setattr(translation, "_compile", None)
    assert rl.state_value(rl.Rule(corner, row=1, scale=np.float32(0.5)), Q) == -50
    assert rl.state_value(functools.partial(corner, scale=2.0, row=0), Q) == -16
    assert rl.state_value(rl.Rule(functools.partial(corner, scale=2.0, row=0), scale=3.0), Q) == -24
    assert capsys.readouterr().err == ""


def test_other_parameters_and_helpers_compile(capsys):
    def weighted(q, weights, pick):
        return (weights * q[0]).sum() + pick(q)

    for weights, value in [([1.0, 0.0], -13), ([0.0, 1.0], -11)]:
        assert rl.state_value(rl.Rule(weighted, weights=np.array(weights), pick=best), Q) == value
    assert rl.state_value(lambda q: corner(q, 0.1), Q) == -10
    assert rl.state_value(numba.njit(best), Q) == -5
    assert capsys.readouterr().err == ""


def test_nothing_is_served_stale(capsys):
    scope = {"__name__": "__main__", "K": 1.0, "W": np.zeros(1), "config": types.ModuleType("config")}
    scope["config"].shift = 0.0
    exec("def helper(q): return K * q[0, 0] + W[0] + config.shift\ndef rule(q): return helper(q)", scope)
    rule = rl.Rule(scope["rule"])
    for change, value in [
        ("", -8),
        ("K = 2.0", -16),
        ("W[0] = 1", -15),
        ("config.shift = 2.0", -13),
        ("def helper(q): return q[0, 1]", -6),
    ]:
        exec(change, scope)
        assert rl.state_value(rule, Q) == value

    def closure(q):
        return k * q[0, 0]

    k = 1.0
    assert rl.state_value(closure, Q) == -8
    k = 3.0
    assert rl.state_value(closure, Q) == -24
    assert capsys.readouterr().err == ""


def test_what_numba_refuses_runs_with_one_line_of_notice(capsys):
    run = train(uncompilable, trials=2)
    assert (
        capsys.readouterr().err == "Numba cannot compile uncompilable faithfully, so it runs as plain Python, slowly.\n"
    )
    assert np.array_equal(run.q, train(rl.QLearning(), trials=2).q)
    assert rl.state_value(rl.Rule(uncompilable, shift=2), Q) == -3
    lock = threading.Lock()  # which can be neither compiled nor hashed
    assert rl.state_value(lambda q: q.min() + lock.locked(), Q) == -100


@pytest.mark.parametrize("helper", [best, uncompilable])
def test_writing_to_q_leaves_the_table_alone(helper):
    def vandal(q):
        value = helper(q)
        q[:] = 7
        return value

    assert np.array_equal(train(vandal).q, train(rl.QLearning()).q)


def objects(q):
    if q.min() < -50:
        raise KeyError("too low")
    return q.max()


def forgets_to_return(q):
    if q.min() > -50:
        return q.max()


@pytest.mark.parametrize(
    "rule, error, text",
    [
        (objects, KeyError, "too low"),
        (forgets_to_return, TypeError, "forgets_to_return returned None, but"),
        (lambda q: q[2, 0], IndexError, "out of bounds"),
        (lambda q: q[0, 0] + 1 // (q.size - 4), ZeroDivisionError, "by zero"),
        (lambda q: misspelt(q), NameError, "misspelt"),  # noqa: F821
        (lambda q: q[0], TypeError, r"returned an array of shape \(2,\)"),
        (lambda q: np.nan if q.min() < -50 else q.max(), FloatingPointError, "gave nan"),
    ],
)
def test_a_fault_stops_the_run_with_the_real_error_and_the_state(rule, error, text):
    with pytest.raises(error, match=text) as caught:
        train(rule, trials=2)
    assert caught.match(r"in state \d+, where q = \[\[")


def test_an_error_that_does_not_repeat_is_still_shown():
    calls = iter(range(150))
    with pytest.raises(LookupError, match="once"):
        train(lambda q: next(calls, 0) != 149 or (_ for _ in "_").throw(LookupError("once")))


def test_nan_marks_an_unavailable_action():
    assert rl.state_value(lambda q: 0.9 * np.nanmax(q) + 0.1 * np.nanmin(q), [1, 3, np.nan]) == pytest.approx(2.8)
    with pytest.raises(FloatingPointError, match="NaN marks an unavailable action"):
        rl.state_value(lambda q: q.mean(), [1, 3, np.nan])


def test_q_has_an_axis_for_each_agent():
    assert rl.state_value(lambda q: q[1, 0, 2], np.arange(24).reshape(2, 3, 4)) == 14


def test_ctrl_c_stops_a_slow_rule():
    calls = []

    def slow(q):
        calls.append(threading.current_thread())
        if len(calls) == 110:
            _thread.interrupt_main()
        time.sleep(0.05 * (len(calls) >= 110))
        return q.max()

    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    with pytest.raises(KeyboardInterrupt):
        train(slow, episodes=10**9)
    signal.signal(signal.SIGINT, inherited)
    calls[-1].join(60)
    assert not calls[-1].is_alive() and len(calls) < 1000


def test_a_rule_has_a_name_and_pickles():
    rule = rl.Rule(lambda q, scale: corner(q, scale), scale=0.5)
    assert rl.state_value(rule, Q) == rl.state_value(cloudpickle.loads(cloudpickle.dumps(rule)), Q) == -50
    assert rl.Rule(best).name == "best" and repr(rl.Rule(corner, scale=0.5)) == "Rule(corner, scale=0.5)"


@pytest.mark.parametrize(
    "function, parameters, text",
    [(corner, {}, "missing.*'scale'"), (best, {"kapa": 1}, "'kapa'"), (0.1, {}, "a rule is a function")],
)
def test_a_wrong_call_is_refused_where_it_is_typed(function, parameters, text):
    with pytest.raises(TypeError, match=text):
        rl.Rule(function, **parameters)


def star(q, kappa):
    score = np.empty_like(q)
    for right in range(2):
        for down in range(2):
            score[right, down] = (1 - kappa) * q[right, down] + kappa / 2 * (q[:, down].min() + q[right].min())
    return score


def test_a_rule_that_gives_scores_intends_the_best_score(capsys):
    assert rl.state_value(rl.Rule(star, kappa=0.2), Q) == pytest.approx(-6.2)
    run = train(rl.Rule(star, kappa=0.5), episodes=20_000, alpha=1, epsilon=0.5)
    assert rl.evaluate(WORLD, run.policy, rl.attack(0.5)).value == pytest.approx(-20.484375, rel=0.01)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("helper", [best, uncompilable])
def test_a_score_never_makes_an_unavailable_action_available(helper):
    assert rl.state_value(lambda q: np.arange(3.0) + helper(np.ones(1)), [5, 4, np.nan]) == 2
    with pytest.raises(FloatingPointError, match="gave nan"):
        rl.state_value(lambda q: np.array([1, np.nan]) + helper(q), [5, 4])


def test_a_rule_that_numba_gets_wrong_runs_as_python(capsys):
    assert rl.state_value(rl.Rule(lambda q, n: q.max() * 10**-n, n=1), Q) == -0.5

    def late(q, n):  # no probe has such values, but the final Q has
        return q.max() + (10**-n if q.min() == -1000 else 0)

    expected = train(rl.Rule(lambda q: q.max() + (0.1 if q.min() == -1000 else 0)), alpha=1)
    assert np.array_equal(train(rl.Rule(late, n=1), alpha=1).q, expected.q)
    assert capsys.readouterr().err.count("runs as plain Python") == 2


def test_an_unassigned_variable_is_pythons_error():
    def forgetful(q):
        if q.min() > -50:
            v = q.max()
        return v

    with pytest.raises(UnboundLocalError):
        train(forgetful)


def test_a_view_that_changes_later_is_not_read_again():
    def weighted(q, weights):
        return q[0, 0] * weights[1]

    whole = np.arange(4.0)
    assert rl.state_value(rl.Rule(weighted, weights=whole[::2]), Q) == -16
    whole += 1
    assert rl.state_value(rl.Rule(weighted, weights=np.array([0.0, 2.0])), Q) == -16


@pytest.mark.parametrize(
    ("rule", "text"), [(lambda q: None, "None"), (lambda q: q[0], "an array"), (lambda q: "1", "'1'")]
)
def test_a_wrong_result_gets_one_sentence_and_no_notice(rule, text, capsys):
    with pytest.raises(TypeError, match=f"^lambda returned {text}"):
        train(rl.Rule(rule))
    assert capsys.readouterr().err == ""


def test_ctrl_c_while_compiling_is_not_taken_for_a_refusal(capsys, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    rule = rl.Rule(lambda q: q[0, 1] + q[1, 1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(translation, "_jit", interrupted)
        rl.state_value(rule, Q)
    assert rl.state_value(rule, Q) == -11
    assert capsys.readouterr().err == ""


def test_helpers_may_recurse_and_take_any_kind_of_argument(capsys):
    def total(row, n):
        if n == 0:
            return 0.0
        return row[n - 1] + total(row, n - 1)

    def line(x, slope=2.0, *, bend=0.0, shift):
        return slope * x + bend * x**2 + shift

    def scaled(x, factor=3.0, *unused):
        return factor * x

    assert rl.state_value(lambda q: line(total(q[0], 2), shift=1.0), Q) == 2 * (-8 - 6) + 1
    assert rl.state_value(lambda q: scaled(q[0, 0]), Q) == 3 * -8
    assert capsys.readouterr().err == ""
