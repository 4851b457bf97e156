"""What a run gives besides Q, and starting from one."""

import pickle

import numpy as np
import pytest

import robustlib as rl

WORLD = rl.puddle_world("S...\n.P..\n...P\n...G", slip=0.1)
FLIP = rl.attack(0.2, plays="flip")
LEARNERS = [rl.Sarsa(), rl.ExpectedSarsaKappa(0.1), rl.QKappaStar(rl.budget(1)), rl.Retrace(rl.QKappa(0.1))]
LEARNERS += [rl.TwoTables(FLIP), rl.Decentralised(rl.QKappa(0.1)), rl.Dyna(rl.QKappaStar(0.1))]


def assert_same(run, other, trials=slice(None)):
    for name in ("q", "visits", "steps", "truncated", "failures", "reward", "returns", "greedy", "policy", "coverage"):
        assert np.array_equal(getattr(run, name), np.asarray(getattr(other, name))[trials]), name


@pytest.mark.parametrize("algorithm", LEARNERS, ids=repr)
def test_continuing_and_checkpoints_equal_one_longer_run(algorithm):
    settings = {"epsilon": rl.decay(0.8, scale=50), "alpha": rl.decay(1, power=0.6), "under": FLIP}
    longer = rl.learn(WORLD, algorithm, episodes=300, trials=2, seed=5, **settings)
    first = rl.learn(WORLD, algorithm, episodes=120, trials=2, seed=5, checkpoints=[50], **settings)
    q = first.q.copy()
    assert_same(rl.learn(WORLD, algorithm, episodes=180, initial=first, **settings), longer)
    assert_same(rl.learn(WORLD, algorithm, episodes=250, initial=first.history[50], **settings), longer)
    assert_same(rl.learn(WORLD, algorithm, episodes=180, initial=pickle.loads(pickle.dumps(first)), **settings), longer)
    assert np.array_equal(first.q, q)


@pytest.mark.parametrize("algorithm", [rl.QKappaStar(FLIP), rl.ExpectedSarsaKappa(0.3)], ids=repr)
def test_trials_side_by_side_learn_as_they_do_alone(algorithm):
    rng = np.random.default_rng(0)
    available = (rng.random((7, 6)) < 0.6) | np.eye(7, 6, dtype=bool) | np.eye(7, 6, -1, dtype=bool)
    P, R = rng.dirichlet(np.ones(7), (7, 6)), rng.integers(-2, 2, (7, 6))
    world = rl.MDP(P, R, gamma=0.9, start=np.full(7, 1 / 7), terminal=[6], actions=(2, 3), available=available)
    settings = {"epsilon": rl.decay(1, 0.1, scale=99), "under": rl.attack(0.2, persistence=0.5), "max_steps": 5}
    many = rl.learn(world, algorithm, episodes=10_000, trials=21, workers=1, **settings)
    assert_same(rl.learn(world, algorithm, episodes=10_000, trials=3, **settings), many, slice(3))
    more = rl.learn(world, algorithm, episodes=10, initial=many, **settings)
    assert np.array_equal(more.q[0], rl.learn(world, algorithm, episodes=10_010, **settings).q[0])


@pytest.mark.parametrize("algorithm", [rl.QLearning(), rl.Sarsa(), rl.QKappa(0.1)], ids=repr)
def test_no_trial_depends_on_its_group(algorithm):
    """Two groups, of 39 and 38, leave places idle. Ties are many, and each trial passes its marks at its own pace."""
    settings = {"episodes": 2700, "checkpoints": [7, 1500], "workers": 1}
    many = rl.learn(rl.puddle_world(), algorithm, trials=77, **settings)
    alone = rl.learn(rl.puddle_world(), algorithm, trials=73, **settings)
    assert (many._progress.size, alone._progress.size) == (39, 1)
    assert_same(alone, many, slice(73))
    assert_same(alone.history[7], many.history[7], slice(73))


def test_a_group_stops_at_a_value_that_overflows():
    loop = rl.MDP([[[0, 1]], [[0, 1]]], [0, -1e308], gamma=1)
    with pytest.raises(FloatingPointError, match="state 1 is no longer finite"):
        rl.learn(loop, rl.QLearning(), episodes=10**9, trials=13, workers=1)


def test_returns_are_the_episodes_own_up_to_a_thousand_and_then_block_means():
    coin = rl.MDP.from_outcomes((1, 1), [0, 0], [0.5, 0.5], [0, 0], [1, 4], [0, 1], gamma=0.5)
    run = rl.learn(coin, rl.QLearning(), episodes=3000, trials=2, checkpoints=[999])
    each = run.history[999].returns
    assert each.shape == (2, 999) and run.returns.shape == (2, 1000)
    assert each.sum(axis=1) == pytest.approx(run.history[999].steps + 3 * 999)  # 1 a step, and 3 more for the last
    assert run.returns[:, :333] == pytest.approx(each.reshape(2, 333, 3).mean(axis=2))
    assert run.returns.mean() == pytest.approx(5, abs=0.1)
    assert rl.learn(coin, rl.QLearning(), episodes=0).returns.shape == (1, 0)


def test_q_starts_at_a_number_or_at_an_array():
    assert (rl.learn(WORLD, rl.QLearning(), episodes=0, initial=7).q == 7).all()
    bursts = rl.attack(0.1, persistence=0.5)
    best = rl.solve(WORLD, bursts, horizon=6)
    run = rl.learn(WORLD, rl.QKappaStar(bursts), episodes=0, horizon=6, initial=best.q)
    assert np.array_equal(run.q[0], best.q)
    assert rl.evaluate(WORLD, run.policy, bursts, horizon=6).value == pytest.approx(best.value)


def test_an_optimistic_start_tries_everything_without_exploring():
    bandit = rl.MDP.from_outcomes((1, 3), [0, 1, 2], [1, 1, 1], [0, 0, 0], [1, 2, 3], [1, 1, 1], gamma=1)
    run = rl.learn(bandit, rl.QLearning(), episodes=10, alpha=1, epsilon=0, initial=9)
    assert run.visits.tolist() == [[[1, 1, 8]]]


@pytest.mark.parametrize(
    ("initial", "message"),
    [(np.zeros((4, 16)), r"shape \(16, 4\)"), (np.nan, "finite"), ("0", "initial")],
)
def test_a_bad_start_is_refused(initial, message):
    with pytest.raises(ValueError, match=message):
        rl.learn(WORLD, rl.QLearning(), episodes=1, initial=initial)


def test_a_run_goes_on_only_as_it_began():
    run = rl.learn(WORLD, rl.QKappa(0.1), episodes=5, trials=2)
    other = rl.puddle_world("S...\n..P.\n...P\n...G", slip=0.1)
    changes = [{"trials": 3}, {"max_steps": 9}, {"under": rl.budget(1)}]
    for world, kappa, settings in [(other, 0.1, {}), (WORLD, 0.2, {}), *((WORLD, 0.1, each) for each in changes)]:
        with pytest.raises(ValueError, match=r"initial=run.q\[0\]"):
            rl.learn(world, rl.QKappa(kappa), episodes=1, initial=run, **settings)


def test_coverage_counts_the_attackers_replacements():
    pays = [5, -1, -1, -1]
    bandit = rl.MDP.from_outcomes((1, 4), range(4), [1] * 4, [0] * 4, pays, [1] * 4, gamma=1, actions=(2, 2))
    settings = {"episodes": 5, "epsilon": 0, "initial": [[1, 0, 0, 0]]}
    assert rl.learn(bandit, rl.QLearning(), **settings).coverage == 1
    assert rl.learn(bandit, rl.QKappa(0.1), **settings).coverage == pytest.approx(1 / 3)
    assert rl.learn(bandit, rl.QKappa(0.1), episodes=100, epsilon=1).coverage == 1


def test_too_many_checkpoints_are_refused_before_they_are_read():
    with pytest.raises(MemoryError, match="100,000,000 checkpoints"):
        rl.learn(WORLD, rl.QLearning(), episodes=10**8, checkpoints=range(10**8))
