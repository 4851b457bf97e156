"""Steps of learning per second, beside the peers, whose answers and ours are checked against the exact ones."""

import contextlib
import io
import time

import gymnasium
import numpy as np

import robustlib as rl

CLIFF, START, KAPPA = rl.cliff_walk(), 36, 0.1


def check(run, exact):
    learned = np.median(run()[0][..., START, :].max(axis=-1))
    assert abs(learned - exact) <= 0.01 * abs(exact), f"learned {learned}, but the answer is {exact}"


def speed(run, repeats=5):
    """The best steps per second of `run()`, which gives Q and the steps taken, after one run to warm up."""
    run()
    best = 0
    for _ in range(repeats):
        began = time.perf_counter()
        _, steps = run()
        best = max(best, steps / (time.perf_counter() - began))
    return best


def ours(problem, algorithm, episodes, trials=100, **options):
    def run():
        result = rl.learn(problem, algorithm, episodes=episodes, trials=trials, progress=False, **options)
        return result.q, result.steps.sum()

    return run


def against_jax():
    import jax_peer

    print("\n| Cliff walk, 100 trials, M steps/s | robustlib | JAX | ratio |\n| --- | --- | --- | --- |")
    for algorithm, rule in [
        (rl.QLearning(), {}),
        (rl.QKappa(KAPPA), {"kappa": KAPPA}),
        (rl.ExpectedSarsaKappa(KAPPA), {"kappa": KAPPA, "expected": True}),
    ]:
        exact = rl.fixed_point(CLIFF, algorithm, epsilon=0.5)[START].max()
        # The κ rules depend on states far from the path, so the answers come from a longer run that explores more.
        check(ours(CLIFF, algorithm, 50_000, trials=5, epsilon=0.5), exact)
        check(jax_peer.learner(**rule, trials=5, steps=2_000_000, epsilon=0.5), exact)
        sides = ours(CLIFF, algorithm, 6000), jax_peer.learner(**rule)
        # They take turns, so that a slow spell of the machine falls on both.
        we, peer = np.max([[speed(side, repeats=2) for side in sides] for _ in range(10)], axis=0)
        print(f"| {algorithm.name} | {we / 1e6:.0f} | {peer / 1e6:.0f} | {we / peer:.2f} |")


def v_kappa(q, kappa):
    """Chapter 5's cell."""
    right, down = divmod(q.argmax(), q.shape[1])
    return (1 - kappa) * q[right, down] + kappa / 2 * (q[:, down].min() + q[right, :].min())


def row(name, rates, digits=0):
    print(f"| {name} | " + " | ".join(f"{rate / 1e6:.{digits}f}" for rate in rates) + " |")


def every_algorithm():
    puddles, large = rl.puddle_world(), rl.puddle_world(rl.random_map(0, size=100, density=0.02))
    jobs = {"32 trials": (puddles, 20_000, 32), "4 trials": (puddles, 50_000, 4), "1 trial": (puddles, 200_000, 1)}
    jobs |= {"1 short trial": (puddles, 50_000, 1)}
    jobs |= {"slippery, 32": (rl.puddle_world(slip=0.1), 20_000, 32), "100 × 100, 16": (large, 12_500, 16)}
    print(f"\n| Puddle worlds, M steps/s | {' | '.join(jobs)} |\n" + "| --- " * 7 + "|")
    robust = [kind(KAPPA) for kind in (rl.QKappa, rl.ExpectedSarsaKappa, rl.QKappaStar)]
    for algorithm in [rl.QLearning(), rl.Sarsa(), rl.ExpectedSarsa(), *robust, rl.Rule(v_kappa, kappa=KAPPA)]:
        row(algorithm.name, [speed(ours(world, algorithm, *size)) for world, *size in jobs.values()])


def six_agents():
    """Random outcomes and rewards, with 20 states and 3⁶ joint actions."""
    rng = np.random.default_rng(0)
    P = np.eye(20)[rng.integers(20, size=(3, 20, 729))].mean(axis=0)
    return rl.MDP(P, rng.normal(size=(20, 729)), gamma=0.95, terminal=[19], actions=(3,) * 6)


def other_jobs():
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    taxi, puddles, six, star = gymnasium.make("Taxi-v4"), rl.puddle_world(), six_agents(), rl.QKappaStar(KAPPA)
    masks = [taxi.unwrapped.action_mask(s) for s in range(500)]
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(50, p=0.95, seed=0))
    jobs = {
        "Taxi, Q(κ)": (rl.from_gymnasium(taxi, gamma=1), rl.QKappa(KAPPA), 15_000, 16),
        "Taxi with masks, Q(κ)": (rl.from_gymnasium(taxi, gamma=1, available=masks), rl.QKappa(KAPPA), 15_000, 16),
        "FrozenLake 50 × 50, Q(κ)": (rl.from_gymnasium(lake, gamma=0.99), rl.QKappa(KAPPA), 15_000, 16),
        "memory (bursts), Q(κ)": (puddles, rl.QKappa(rl.attack(KAPPA, persistence=0.5)), 50_000, 4),
        "Retrace Q(κ)": (puddles, rl.Retrace(rl.QKappa(KAPPA)), 50_000, 4),
        "Dyna Q*(κ)": (puddles, rl.Dyna(star), 50_000, 4),
        "six agents, Q(κ)": (six, rl.QKappa(KAPPA), 5000, 1),
        "six agents, Q*(κ)": (six, star, 1000, 1),
        "six agents, Dyna Q*(κ)": (six, rl.Dyna(star), 1000, 1),
        "six agents, Decentralised Q(κ)": (six, rl.Decentralised(rl.QKappa(KAPPA)), 5000, 1),
    }
    print("\n| Other jobs | M steps/s |\n| --- | --- |")
    for name, job in jobs.items():
        row(name, [speed(ours(*job), repeats=3)], digits=2)


class Counted(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def plain_loop(env, episodes):
    q, rng = np.zeros((48, 4)), np.random.default_rng(0)
    for _ in range(episodes):
        (s, _), ended = env.reset(), False
        while not ended:
            a = rng.integers(4) if rng.random() < 0.1 else rng.choice(np.flatnonzero(q[s] == q[s].max()))
            after, reward, ended, _, _ = env.step(a)
            q[s, a] += 0.1 * (reward + (not ended) * q[after].max() - q[s, a])
            s = after
    return q


def table_rl(env, episodes):
    from table_rl import explorers, learners, step_size_schedulers

    explorer, step_size = explorers.ConstantEpsilonGreedy(0.1, 4), step_size_schedulers.ConstantStepSize(0.1)
    agent = learners.QLearning(48, 4, step_size, explorer, discount=1.0)
    for _ in range(episodes):
        (s, _), ended = env.reset(), False
        while not ended:
            s, reward, ended, cut, _ = env.step(agent.act(s, True))
            agent.observe(s, reward, ended, cut, training_mode=True)
    return agent.q


def bettermdptools(env, episodes):
    from bettermdptools.algorithms.rl import RL

    rates = {"init_alpha": 0.1, "min_alpha": 0.1, "init_epsilon": 0.1, "min_epsilon": 0.1}
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        return RL(env).q_learning(gamma=1.0, n_episodes=episodes, **rates)[0]


def robustlib(env, episodes):
    return rl.learn(env, rl.QLearning(), episodes=episodes, gamma=1, progress=False).q


def live():
    print("\n| Q-learning on a live CliffWalking-v1 | k steps/s | robustlib's ratio |\n| --- | --- | --- |")
    rates = []
    for learner in (robustlib, plain_loop, table_rl, bettermdptools):

        def run(learner=learner):
            env = Counted(gymnasium.make("CliffWalking-v1"))
            return learner(env, 1000), env.steps

        check(run, -13)
        rates.append(speed(run, repeats=2))
        print(f"| {learner.__name__.replace('_', ' ')} | {rates[-1] / 1e3:.0f} | {rates[0] / rates[-1]:.1f} |")


def threads():
    one, two = (speed(ours(rl.puddle_world(), rl.QKappa(KAPPA), 50_000, 32, workers=n), repeats=3) for n in (1, 2))
    print(f"\nTwo threads learn {two / one:.2f} times as fast as one.")


def main():
    against_jax()
    every_algorithm()
    other_jobs()
    live()
