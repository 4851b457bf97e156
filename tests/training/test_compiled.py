"""What a reader notices of compilation and threads, tried in a process of its own."""

import gc
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robustlib as rl
from robustlib import _jit, _threads
from robustlib.training import loop

V = "import robustlib as rl; print(rl.state_value(rl.QKappa(0.25), [4, 8]))"
EDIT = """
import pathlib, robustlib.method.controllers
file = pathlib.Path(robustlib.method.controllers.__file__)
file.write_text(file.read_text("utf-8").replace("value < lowest", "value > lowest"), "utf-8")
"""
FULL_DISK = """
import pathlib
def full(self, data):
    raise OSError(28, "No space left on device")
pathlib.Path.write_bytes = full
"""


def python(code, folder, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_the_cache_serves_only_whole_code_from_todays_source(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    copy = tmp_path / "été 2" / "robustlib"
    shutil.copytree(Path(rl.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert python(V, copy.parent) == "7.0"
    [entry] = copy.glob("**/*.nbc")
    whole = entry.read_bytes()
    assert python(V, copy.parent) == "7.0" and entry.read_bytes() == whole
    entry.write_bytes(whole[:2000] + bytes(len(whole) - 2000))
    assert python(V, copy.parent) == "7.0"
    assert python(EDIT + V, copy.parent) == "7.0"  # this process had already read the source
    assert python(FULL_DISK + V, copy.parent) == "8.0"
    assert python(V, copy.parent) == "8.0"


def test_an_edited_equation_may_use_numpy_and_is_checked_and_labelled(tmp_path):
    copy = shutil.copytree(Path(rl.__file__).parent, tmp_path / "robustlib", ignore=shutil.ignore_patterns("*.nbc"))
    values = copy / "method" / "values.py"
    source = values.read_text("utf-8")
    label = "import robustlib as rl; print(rl.chapter.parameters({'trials': 1}, trials=1))"
    values.write_text(source, "utf-8", newline="\r\n")
    assert python(label, tmp_path) == "The default experiment"

    values.write_text(source.replace("+= worth(q, control, a)", "+= np.sort(q)[a] + q.min() / 8"), "utf-8")
    assert python(V, tmp_path) == "8.5"
    assert python(V, tmp_path) == "8.5"  # from the cache
    with pytest.raises(AssertionError, match="IndexError"):
        values.write_text(source.replace("+= worth(q, control, a)", "+= q[a + 1]"), "utf-8")
        python(V, tmp_path)
    assert python(label, tmp_path).startswith("Your own experiment, with method = your own")


def test_with_nowhere_to_write_there_is_no_cache(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "makedirs", refuse)
    assert _jit.kernel(lambda x: x + 1)(1) == 2


def test_a_second_process_compiles_nothing(tmp_path):
    code = """
import numba.core.event, robustlib as rl
with numba.core.event.install_recorder("numba:compile") as events:
    rl.learn(rl.cliff_walk(), rl.QKappa(0.1), episodes=13_000, trials=16, workers=1)
print(len(events.buffer))"""
    rl.learn(rl.cliff_walk(), rl.QKappa(0.2), episodes=13_000, trials=16, workers=1)
    assert python(code, tmp_path) == "0"


def test_it_gives_the_same_numbers_without_numba(tmp_path):
    code = """
import robustlib as rl
world, threat = rl.puddle_world("S..\\n.P.\\n..G", slip=0.1), rl.attack(0.2, persistence=0.5)
rule = rl.Rule(lambda q: q.mean())
for algorithm in rl.ExpectedSarsaKappa(threat), rl.Retrace(rl.QKappa(0.1)), rl.Dyna(rl.QKappa(0.1)), rule:
    run = rl.learn(world, algorithm, episodes=30, under=threat)
    print(run.q.sum().round(6), rl.evaluate(world, run.policy, threat).value.round(4))
masked = rl.MDP([[[1], [1], [1]]], [[1, 2, 3]], gamma=0.5, available=[[True, False, True]])
print(rl.learn(masked, rl.QLearning(), episodes=2, epsilon=1, max_steps=20).visits)"""
    assert python(code, tmp_path, NUMBA_DISABLE_JIT="1") == python(code, tmp_path)


def test_the_compiled_loops_stay_within_their_arrays(tmp_path):
    tests = Path(__file__).parent
    chosen = [f"{tests / 'test_learning.py'}::test_only_available_actions_are_ever_intended_or_executed"]
    chosen += [f"{tests / 'test_runs.py'}::test_trials_side_by_side_learn_as_they_do_alone"]
    code = f"import pytest; raise SystemExit(pytest.main({chosen!r} + ['-q', '-p', 'no:cacheprovider']))"
    assert "14 passed" in python(code, tmp_path, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize("algorithm", [rl.QKappa(0.1), rl.ExpectedSarsaKappa(0.1)], ids=repr)
def test_the_backup_becomes_vector_instructions(algorithm, monkeypatch):
    made = []
    monkeypatch.setattr(_jit._Cache, "load_overload", lambda *_: None)
    monkeypatch.setattr(loop, "_loops", {})
    monkeypatch.setattr(loop, "kernel", lambda *given: made.append(_jit.kernel(*given)) or made[-1])
    rl.learn(rl.puddle_world(), algorithm, episodes=13_000, trials=16, workers=1)
    code = made[0].inspect_llvm(made[0].signatures[0])
    assert re.search(r"fcmp olt <\d+ x double>", code)  # the attacker's min
    assert "masked.gather" not in code and "masked.scatter" not in code  # they are slower than one load after another


def test_compiling_leaves_the_garbage_collector_as_it_was():
    assert _jit.kernel(lambda x: x + 2)(1) == 3 and gc.isenabled()
    gc.disable()
    try:
        assert _jit.kernel(lambda x: x * 4)(1) == 4 and not gc.isenabled()
    finally:
        gc.enable()


def test_ctrl_c_stops_every_thread_of_an_endless_run(tmp_path):
    code = """
import _thread, signal, threading
import robustlib as rl
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
world = rl.MDP([[[1]]], [-1], gamma=0.5)
for problem in world, rl.to_gymnasium(world, max_steps=10**15):
    rl.learn(problem, rl.QLearning(), episodes=1, max_steps=1)
    threading.Timer(0.3, _thread.interrupt_main).start()
    try:
        rl.learn(problem, rl.QLearning(), episodes=1, trials=50, max_steps=10**15)
    except KeyboardInterrupt:
        print("stopped")"""
    assert python(code, tmp_path).split() == ["stopped"] * 2  # the process can exit only once the threads have


def test_a_container_with_few_cores_gets_few_threads(monkeypatch):
    monkeypatch.delenv("ROBUSTLIB_MAX_WORKERS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 2)
    assert _threads.count_workers() == 2


def test_importing_loads_nothing_heavy(tmp_path):
    code = "import robustlib, sys; print({'numba', 'pandas', 'matplotlib', 'gymnasium', 'torch'} & set(sys.modules))"
    assert python(code, tmp_path) == "set()"
