"""What a user waits for in a new process, and how time and memory grow with the job."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import robustlib as rl

FIRST = {
    "`import robustlib`": "",
    "first `learn`": "rl.learn(rl.puddle_world(), rl.QKappa(0.1), episodes=1000)",
    "first `solve`": "rl.solve(rl.puddle_world(), rl.attack(0.1))",
    "first `learn` and `evaluate`": "w = rl.puddle_world(); "
    "rl.evaluate(w, rl.learn(w, rl.QKappa(0.1), episodes=1000).policy, rl.attack(0.1))",
}


def twice(code):
    """The seconds that a new process takes with nothing compiled, and then those of a second one."""
    took = []
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "TQDM_DISABLE": "1"}
        for _ in range(2):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", f"import robustlib as rl; {code}"], env=env, check=True)
            took.append(time.perf_counter() - began)
    return took


def start_up():
    print("\n| Seconds in a new process | nothing compiled yet | after that |\n| --- | --- | --- |")
    for name, code in FIRST.items():
        cold, warm = map(min, zip(*(twice(code) for _ in range(3))))
        print(f"| {name} | {cold:.2f} | {warm:.2f} |")


def growth():
    print("\n| Q(κ) | M steps | seconds | ns a step | peak MB |\n| --- | --- | --- | --- | --- |")
    for size, trials, episodes in [(32, 10, 20_000), (101, 10, 20_000), (32, 100, 20_000), (32, 10, 200_000)]:
        world = rl.puddle_world(rl.random_map(0, size=size, density=0.02))
        rl.learn(world, rl.QKappa(0.1), episodes=episodes, trials=trials, max_steps=1)  # loads the compiled loop
        tracemalloc.start()
        began = time.perf_counter()
        steps = rl.learn(world, rl.QKappa(0.1), episodes=episodes, trials=trials, progress=False).steps.sum()
        took, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        job = f"{size**2:,} states, {trials} trials, {episodes:,} episodes"
        print(f"| {job} | {steps / 1e6:.0f} | {took:.2f} | {took / steps * 1e9:.0f} | {peak / 1e6:.1f} |")


def main():
    start_up()
    growth()
