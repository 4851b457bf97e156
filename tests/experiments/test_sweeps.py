"""Sweeps agree with `learn` and `evaluate` called by hand, wherever they run, and their store is never stale."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import robustlib as rl
from robustlib.experiments import plans

MAP = "S...\n.P..\n..P.\n...G"
WORLD = rl.puddle_world(MAP)
FLIP = [rl.attack(p, plays="flip") for p in (0.01, 0.2)]


def same(a, b):
    pd.testing.assert_frame_equal(a, b, check_exact=True)


@pytest.fixture
def trained(monkeypatch):
    """The keywords of every call that a sweep makes to `learn`."""
    calls = []
    monkeypatch.setattr(
        plans, "learn", lambda *given, **keywords: calls.append(keywords) or rl.learn(*given, **keywords)
    )
    return calls


def test_every_row_is_what_learn_and_evaluate_give():
    worlds = {"small": WORLD, "slides": rl.four_by_three()}
    settings = {"alpha": [0.1, 0.5], "attacked": [False, True], "horizon": [7, 40], "test_epsilon": [0, 0.1]}
    table = rl.sweep(
        worlds, [rl.Sarsa(), rl.QKappa], FLIP, episodes=60, checkpoints=[9], trials=3, seed=5, optimum=True, **settings
    )
    assert len(table) == 2**8 * 3
    assert not table.duplicated(["problem", "algorithm", "p", *settings, "episodes", "trial"]).any()
    for row in table.sample(60, random_state=0).itertuples():
        world, threat = worlds[row.problem], rl.attack(row.p, plays="flip")
        algorithm = rl.Sarsa() if row.algorithm == "SARSA" else rl.QKappa(row.p)
        under = threat if row.attacked else None
        run = rl.learn(world, algorithm, episodes=row.episodes, trials=3, seed=5, alpha=row.alpha, under=under)
        policy = rl.epsilon_greedy(run.policy[row.trial], row.test_epsilon)
        got, calm = (rl.evaluate(world, policy, each, horizon=row.horizon) for each in (threat, None))
        assert (row.value, row.failure_probability, row.unfinished) == (
            got.value,
            got.failure_probability,
            got.unfinished,
        )
        assert (row.value_no_attack, row.unfinished_no_attack) == (calm.value, calm.unfinished)
        assert (row.training_falls, row.training_steps) == (run.failures[row.trial], run.steps[row.trial])
        assert row.optimum == rl.solve(world, threat, horizon=row.horizon).value
        assert row.kappa == (0 if row.algorithm == "SARSA" else row.p)


def test_a_corridor_by_hand():
    """One move from the goal, a flip stops the team with probability p / 2, so it needs 1 / (1 − p / 2) steps."""
    (row,) = rl.sweep(rl.puddle_world("SG"), rl.QLearning(), FLIP[1], episodes=300, optimum=True).itertuples()
    assert (row.value, row.optimum, row.value_no_attack) == pytest.approx((-1 / 0.9, -1 / 0.9, -1))
    assert (row.failure_probability, row.training_falls, row.p, row.horizon) == (0, 0, 0.2, "none")


@pytest.mark.parametrize(
    ("algorithms", "settings", "runs"),
    [
        (rl.Sarsa(), {}, 1),
        (rl.Sarsa(), {"horizon": [5, 9], "test_epsilon": [0, 0.1], "checkpoints": [1, 2]}, 1),
        (rl.Sarsa(), {"attacked": True}, 3),
        (rl.QKappa, {}, 2),
        ({"matched": rl.QKappa, "held": rl.QKappa(0.2)}, {}, 2),
        (rl.PerThreat(rl.QKappa), {}, 3),
    ],
)
def test_nothing_is_trained_twice(trained, algorithms, settings, runs):
    rl.sweep(WORLD, algorithms, [*FLIP, 0.2], episodes=5, **{"horizon": 5} | settings)
    assert len(trained) == runs


def test_learn_in_one_problem_and_be_tested_in_another():
    school = rl.puddle_world(MAP, gamma=0.5)
    table = rl.sweep([(school, WORLD)], rl.QLearning(), 0.1, episodes=200, trials=2, horizon=50)
    policy = rl.learn(school, rl.QLearning(), episodes=200, trials=2).policy
    assert table.value.tolist() == rl.evaluate(WORLD, policy, rl.attack(0.1), horizon=50).value.tolist()


def test_schedules_step_limits_and_general_threats():
    threat, alpha = rl.budget(1), rl.decay(0.5, scale=10)
    table = rl.sweep(WORLD, rl.PerThreat(rl.QKappa), {"one": threat}, episodes=30, alpha=alpha, max_steps=2, horizon=9)
    run = rl.learn(WORLD, rl.QKappa(threat), episodes=30, alpha=alpha, max_steps=2)
    assert table.training_truncated[0] == run.truncated[0] > 0
    assert table.value[0] == rl.evaluate(WORLD, run.policy, threat, horizon=9).value[0]
    assert table.threat[0] == "one" and np.isnan(table.p[0])


def test_rows_say_which_kappa_they_have():
    def pessimist(q, kappa):
        return (1 - kappa) * q.max() + kappa * q.min()

    algorithms = [rl.QKappa(0), rl.QKappa(0.1), rl.Dyna(rl.Rule(pessimist, kappa=0.1))]
    table = rl.sweep(WORLD, algorithms, 0.1, episodes=300, horizon=50)
    assert table.kappa.tolist() == [0, 0.1, 0.1]
    assert rl.chapter.summary(table)["Q(κ)", "mean"].tolist() == table.value[:2].round(1).tolist()


def test_other_keywords_go_to_learn():
    table = rl.sweep(WORLD, rl.QLearning(), 0.3, episodes=200, under=FLIP[1], horizon=9)
    assert table.training_steps[0] == rl.learn(WORLD, rl.QLearning(), episodes=200, under=FLIP[1]).steps[0]
    with pytest.raises(TypeError, match="alhpa"):
        rl.sweep(WORLD, rl.Sarsa(), episodes=5, alhpa=0.5)


TIMED = rl.Control([rl.TEAM, rl.Controller(0)], lambda time: [1, 0] if time else [0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problems": 3}, "but got 3"),
        ({"problems": []}, "no value for problem"),
        ({"algorithms": [rl.Sarsa(), rl.Sarsa]}, "expected an algorithm"),
        ({"algorithms": [rl.QKappa, rl.QKappa(0.2)]}, r"'Q\(κ\)' would have the same labels"),
        ({"algorithms": rl.QKappa, "threats": rl.budget(1)}, r"PerThreat\(rl.QKappa\)"),
        ({"threats": [0.1, "flip"]}, "expected a control model"),
        ({"threats": TIMED, "horizon": 5, "attacked": True}, "depends on the time step"),
        ({"attacked": "no"}, "attacked must be"),
        ({"trials": 10**9}, "this sweep needs"),
        ({"checkpoints": range(10**8), "episodes": 10**8}, "100,000,001 checkpoints"),
        ({"algorithms": [rl.Sarsa(), rl.QKappaStar(rl.budget(2))]}, "0 used"),
        ({"episodes": None}, "episodes must be"),
        ({"alpha": [0.1, 2]}, "alpha must be"),
        ({"horizon": [5, 0]}, "horizon must be"),
    ],
)
def test_bad_input_is_refused_before_any_work(trained, change, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        rl.sweep(**{"problems": WORLD, "algorithms": rl.Sarsa(), "threats": FLIP, "episodes": 5} | change)
    assert not trained


@pytest.mark.parametrize("change", [{"alpha": [0.1, 2]}, {"horizon": [5, 0]}, {"checkpoints": [6]}], ids=str)
def test_a_bad_setting_stops_the_first_algorithm(trained, change):
    with pytest.raises(ValueError, match=f"{next(iter(change)).rstrip('s')} must be"):
        rl.sweep(WORLD, [rl.Sarsa(), rl.QLearning()], episodes=5, workers=1, **change)
    assert len(trained) <= 2


def test_an_environment_gives_what_its_table_does(tmp_path, trained):
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    table = rl.from_gymnasium(env, gamma=1)
    problems = {"live": env, "exact": (env, table)}
    grid = {"episodes": 300, "trials": 2, "gamma": 0.9, "horizon": 50, "test_episodes": 400, "store": tmp_path}
    rows = rl.sweep(problems, rl.Dyna(rl.QLearning()), FLIP[1], **grid)
    live, exact = rows.value.to_numpy().reshape(2, 2)
    assert live == pytest.approx(exact, abs=0.08) and (exact < 0.9).all() and (rows.value_no_attack == 1).all()
    same(rl.sweep(problems, rl.Dyna(rl.QLearning()), FLIP[1], **grid), rows)
    assert len(trained) == 1


def test_a_deep_run_is_tested_as_simulate_does():
    settings = {"steps": 300, "gamma": 0.99, "trials": 2}
    rows = rl.sweep("CartPole-v1", rl.QKappa, 0.2, test_episodes=3, **settings)
    run = rl.learn_deep("CartPole-v1", rl.QKappa(0.2), **settings)
    assert rows.value.tolist() == rl.simulate("CartPole-v1", run, rl.attack(0.2), episodes=3).returns.mean(1).tolist()
    assert rows.steps.tolist() == [300, 300]


def small(**changes):
    grid = {"problems": WORLD, "algorithms": [rl.Sarsa(), rl.QKappa], "threats": FLIP}
    return rl.sweep(**grid | {"episodes": 80, "trials": 4, "horizon": 30} | changes)


def test_the_numbers_do_not_depend_on_where_they_are_made():
    alone = small(workers=1, optimum=True)
    for workers in (2, 3, 7):
        same(small(workers=workers, optimum=True), alone)
    with ThreadPoolExecutor(2) as pool:
        same(small(executor=pool, optimum=True), alone)


def test_a_lambda_runs_on_a_pool_of_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        same(small(algorithms=lambda q: q.max(), executor=pool), small(algorithms=lambda q: q.max()))


def test_a_job_left_over_shares_out_its_trials(trained, monkeypatch):
    monkeypatch.delenv("ROBUSTLIB_MAX_WORKERS", raising=False)
    small(workers=2)
    assert [call["workers"] for call in trained] == [1, 1, 2]


def test_memory_does_not_grow_with_finished_runs():
    world = rl.puddle_world(rl.random_map(0, size=30))

    def peak(runs):
        tracemalloc.start()
        rl.sweep(world, rl.Sarsa(), episodes=1, trials=20, alpha=np.linspace(0.1, 1, runs), horizon=2, workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(20) - peak(2) < 3 * 20 * 900 * 4 * 8  # the Q of three runs, where 18 more were made


def test_a_store_gives_the_same_table_without_the_work(tmp_path, trained):
    store = tmp_path / "mes données" / "store"
    first = small(store=store, optimum=True)
    assert len(trained) == 3
    same(small(store=str(store), optimum=True), first)
    reordered = small(store=store, threats=FLIP[::-1], optimum=True)
    same(reordered.sort_values(["algorithm", "p", "trial"], ascending=[False, True, True], ignore_index=True), first)
    assert len(trained) == 3
    small(store=store, problems=[rl.puddle_world("SG"), WORLD])
    assert len(trained) == 6


def test_a_store_serves_a_sweep_with_fewer_tests(tmp_path, trained):
    whole = small(store=tmp_path, optimum=True)
    part = small(store=tmp_path, optimum=True, threats=FLIP[1])
    same(part, whole[whole.p == 0.2].reset_index(drop=True))
    assert len(trained) == 3


@pytest.mark.parametrize(
    "change",
    [
        {"problems": rl.puddle_world(MAP.replace("..P.", "P.P."))},
        {"problems": rl.puddle_world(MAP, gamma=0.9)},
        {"problems": [(rl.puddle_world(MAP, gamma=0.3), WORLD)]},
        {"problems": [(WORLD, rl.puddle_world(MAP, slip=0.1))]},
        {"algorithms": [rl.ExpectedSarsa(), rl.QKappaStar]},
        {"threats": [0.01, 0.2]},
        {"threats": [rl.attack(p, plays="flip", weights=[1, 3]) for p in (0.01, 0.2)]},
        *({name: 0.3} for name in ("alpha", "epsilon", "test_epsilon")),
        *({name: 3} for name in ("episodes", "trials", "seed", "max_steps", "horizon")),
        {"alpha": rl.decay(0.1)},
        {"checkpoints": [3]},
        {"attacked": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_change_is_never_served_from_the_store(tmp_path, change):
    before, fresh = small(store=tmp_path, optimum=True), small(optimum=True, **change)
    assert before.value.tolist() != fresh.value.tolist()
    same(small(store=tmp_path, optimum=True, **change), fresh)


def test_a_threat_that_reads_a_file_is_never_stale(tmp_path):
    file = tmp_path / "p.txt"
    threat = rl.Control([rl.TEAM, rl.Controller(0)], lambda: np.loadtxt(file))
    for text in ("0.9 0.1", "0.5 0.5"):
        file.write_text(text, encoding="utf-8")
        grid = {"algorithms": rl.QKappa(threat), "threats": [None, threat]}
        same(small(store=tmp_path, **grid), small(**grid))


def test_a_rule_is_recomputed_when_a_global_of_its_helper_changes(tmp_path, trained):
    scope = {}
    exec("def mix(a, b): return (1 - K) * a + K * b\ndef rule(q): return mix(q.max(), q.min())", scope)
    tables = []
    for scope["K"] in (0.0, 0.5, 0.0):
        tables.append(small(algorithms=scope["rule"], store=tmp_path))
    assert len(trained) == 2
    assert tables[0].value.tolist() == tables[2].value.tolist() == small(algorithms=rl.QLearning()).value.tolist()
    assert tables[0].value.tolist() != tables[1].value.tolist()


def test_a_rule_that_cannot_be_hashed_runs_but_is_not_stored(tmp_path):
    lock = threading.Lock()

    def rule(q):
        with lock:
            return q.max()

    assert small(algorithms=rule).value.tolist() == small(algorithms=rl.QLearning()).value.tolist()
    with pytest.raises(ValueError, match="a store cannot tell when Rule.rule. changes"):
        small(algorithms=rule, store=tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    ],
    ids=["empty", "half-written", "one bit"],
)
def test_a_damaged_entry_is_recomputed(tmp_path, trained, damage):
    first = small(store=tmp_path)
    victim = min(tmp_path.glob("*/*"))
    victim.write_bytes(damage(victim.read_bytes()))
    for _ in range(2):
        same(small(store=tmp_path), first)
        assert len(trained) == 4


def wait_for_entries(store, n, running):
    deadline = time.monotonic() + 300
    while len(list(store.glob("*/*"))) < n:
        assert running() and time.monotonic() < deadline
        time.sleep(0.002)


LONG = "rl.sweep(rl.puddle_world(), rl.QKappa, [p / 50 for p in range(24)], episodes=50_000, trials=4, horizon=20, {})"


@pytest.mark.slow
def test_it_resumes_after_kill_9(tmp_path, trained):
    script = "import sys, robustlib as rl;" + LONG.format("store=sys.argv[1], workers=1")
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as process:
        try:
            wait_for_entries(tmp_path, 4, lambda: process.poll() is None)
        finally:
            process.kill()
    resumed = eval(LONG.format("store=tmp_path"))
    assert 0 < len(trained) <= 24 - 3
    same(resumed, eval(LONG.format("")))


@pytest.mark.slow
def test_an_edit_to_the_library_is_never_served_from_the_store(tmp_path):
    shutil.copytree(Path(rl.__file__).parent, tmp_path / "robustlib")
    file = tmp_path / "robustlib" / "experiments" / "plans.py"
    value = "print(rl.sweep(rl.puddle_world('SG'), rl.QLearning(), episodes=99, horizon=5, store='store').value[0]);"
    edit = "f = pathlib.Path('robustlib/experiments/plans.py');"
    edit += "f.write_bytes(f.read_bytes().replace(b'return got.value', b'return 2 * got.value'));"

    def run(code):
        command = [sys.executable, "-c", "import pathlib, robustlib as rl;" + code]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.split()

    # The first process goes on with the code that it has loaded, and must not file that under the new source.
    assert run(value + edit + value) == ["-1.0", "-1.0"]
    assert b"return 2 * got.value" in file.read_bytes()
    assert run(value) == ["-2.0"]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


NOTEBOOK = """
import dataclasses, numpy as np, robustlib as rl

@dataclasses.dataclass
class Weights:
    low: float
    def mix(self, a, b): return (1 - self.low) * a + self.low * b

def mix(a, b, kappa): return (1 - kappa) * a + kappa * b
def pessimist(q, kappa): return mix(np.max(q), np.min(q), kappa)
weights = Weights(0.3)
algorithms = {
    "SARSA": rl.Sarsa(),
    "compiled": rl.PerThreat(lambda threat: rl.Rule(pessimist, kappa=threat.p)),
    "plain Python": lambda q: weights.mix(q.max(), q.min()),
}
"""


@pytest.mark.slow
def test_dask_gives_the_same_numbers_for_a_readers_own_rules(client):
    exec(NOTEBOOK, scope := {"__name__": "__main__"})
    assert os.getpid() not in client.run(os.getpid).values()
    grid = {"algorithms": scope["algorithms"], "optimum": True}
    table = small(executor=client, **grid)
    same(table, small(**grid))
    assert set(table[table.algorithm == "compiled"].kappa) == {0.01, 0.2}


@pytest.mark.slow
def test_dask_passes_on_a_rules_error(client):
    exec("def rule(q): return {}['missing']", scope := {"__name__": "__main__"})
    with pytest.raises(KeyError, match="missing"):
        small(algorithms=scope["rule"], executor=client)


@pytest.mark.slow
def test_a_worker_with_an_old_copy_of_a_readers_module_is_refused(client, tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text("K = 0.1\ndef rule(q): return q.max() - K", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    client.run(exec, f"import sys; sys.path.append({str(tmp_path)!r})", {})
    module = __import__("my_rules")
    module.K = 0.2
    with pytest.raises(RuntimeError, match="a worker has other code"):
        small(algorithms=module.rule, executor=client)


@pytest.mark.slow
def test_dask_survives_a_worker_killed_part_way(client, tmp_path):
    import psutil

    victim = psutil.Process(min(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as background:
        sweep = background.submit(
            eval, LONG.format("store=store, executor=client"), {"rl": rl, "store": tmp_path, "client": client}
        )
        wait_for_entries(tmp_path, 2, sweep.running)
        victim.kill()
        assert len(list(tmp_path.glob("*/*"))) < 24
        same(sweep.result(), eval(LONG.format("")))
    assert victim.pid not in client.run(os.getpid).values()
