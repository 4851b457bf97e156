"""Deep learning, on environments small enough to have answers by hand."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import robustlib as rl
from robustlib.extensions.deep_network import Network
from robustlib.problems.files import write
from robustlib.problems.labels import Labels, Names

pytest.importorskip("threadpoolctl", reason="needs the extra `deep`")
QUICK = {"hidden": (16,), "batch": 32, "learning_rate": 0.02, "epsilon": 1.0}


class TwoSteps(gymnasium.Env):
    """A free step, and then −8 (stay), −6 (down), −100 (right) or −5 (diagonal)."""

    observation_space, action_space = Box(0, 1, (1,)), MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.moved = False
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        ends, self.moved = self.moved, True
        return np.ones(1, np.float32), ends * [[-8, -6], [-100, -5]][action[0]][action[1]], ends, False, {}


class OneState(gymnasium.Env):
    """Pays `pays(rng, action)`. Its observation is an unbounded matrix, and its actions are 5 and 6."""

    observation_space, action_space = Box(-np.inf, np.inf, (2, 1)), Discrete(2, start=5)

    def __init__(self, pays=lambda rng, action: 1.0, terminated=True, truncated=False, sees=1.0):
        self.pays, self.ends, self.sees = pays, (terminated, truncated), np.full((2, 1), sees, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sees, {}

    def step(self, action):
        assert action in self.action_space
        return self.sees, self.pays(self.np_random, action), *self.ends, {}


@pytest.mark.parametrize(
    "algorithm, v, intended",
    [
        (rl.QLearning(), -5, 3),
        (rl.QKappa(0.2), -14.6, 3),
        (rl.QKappaStar(0.2), -6.2, 1),
        (rl.ExpectedSarsa(), -29.75, 3),
    ],
    ids=str,
)
def test_the_target_is_the_backup(algorithm, v, intended):
    run = rl.learn_deep(TwoSteps(), algorithm, steps=3000, gamma=0.9, **QUICK)
    np.testing.assert_allclose(run.q([[0], [1]])[0], [[0.9 * v] * 4, [-8, -6, -100, -5]], rtol=0.03)
    assert run.policy([[1]]).tolist() == [[intended]]
    assert len(run.returns[0]) == 1500 and set(run.returns[0]) == {-8, -6, -100, -5}


def test_memory_gives_q_an_axis_for_the_controller():
    # The team intends the diagonal. Each attacker keeps its agent half of the time, and makes −6 or −100 of it.
    run = rl.learn_deep(TwoSteps(), rl.QKappa(rl.attack(0.2, persistence=0.5)), steps=6000, gamma=1, **QUICK)
    assert run.q([[0], [1]]).shape == (1, 3, 2, 4) and run.policy([[0], [1]]).shape == (1, 3, 2)
    np.testing.assert_allclose(run.q([[0]])[0, :, 0, 0], [-14.6, (-14.6 - 6) / 2, (-14.6 - 100) / 2], rtol=0.03)


@pytest.mark.parametrize(
    "env, value", [(OneState(), 1), (OneState(terminated=False, truncated=True), 2), (OneState(terminated=False), 2)]
)
def test_only_termination_stops_the_bootstrap(env, value):
    run = rl.learn_deep(env, rl.QLearning(), steps=2000, gamma=0.5, max_steps=2, replay=50, **QUICK)
    np.testing.assert_allclose(run.q([env.sees]), value, rtol=0.03)
    assert set(run.returns[0]) == {1 if any(env.ends) else 2}


def test_a_rare_disaster_counts_in_full():
    env = OneState(lambda rng, action: -3.0 if action == 5 else -101.0 if rng.random() < 0.1 else -1.0)
    run = rl.learn_deep(env, rl.QLearning(), steps=3000, gamma=1, trials=3, **QUICK)
    np.testing.assert_allclose(run.q([env.sees]).mean(axis=0), [[-3, -11]], rtol=0.15)


def test_a_seed_fixes_each_trial_and_nothing_global_is_touched():
    def globals_now():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2]

    def learned(**settings):
        run = rl.learn_deep("CartPole-v1", rl.QKappa(0.1), steps=100, gamma=0.9, **QUICK, **settings)
        return run.q(np.zeros((1, 4)))

    before, two = globals_now(), learned(trials=2)
    assert np.array_equal(two, learned(trials=2))
    assert np.array_equal(two[:1], learned())
    assert not np.allclose(two[0], two[1]) and not np.allclose(two[:1], learned(seed=1))
    assert globals_now() == before


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"env": "FrozenLake-v1"}, TypeError, "must be a Box"),
        ({"env": "Pendulum-v1"}, TypeError, "Discrete or MultiDiscrete"),
        ({"env": rl.puddle_world()}, TypeError, "gymnasium.Env"),
        ({"env": OneState(lambda *_: np.nan)}, ValueError, "the reward is nan"),
        ({"env": OneState(sees=np.nan)}, ValueError, "2 finite numbers"),
        ({"algorithm": rl.Sarsa()}, TypeError, "use rl.ExpectedSarsa"),
        ({"algorithm": rl.Dyna(rl.QLearning())}, TypeError, "one-step algorithm"),
        ({"algorithm": rl.Rule(lambda q: q.max())}, TypeError, "one-step algorithm"),
        ({"algorithm": rl.QKappa(rl.attack([0.1, 0.2]))}, ValueError, "depends on the state"),
        ({"algorithm": rl.QKappa(rl.attack([0.1] * 100))}, ValueError, "depends on the state"),
        ({"algorithm": rl.QKappa(rl.attack(0.1, weights=[1, 2, 3]))}, ValueError, "has 3 entries"),
        ({"gamma": 2}, ValueError, "gamma"),
        ({"hidden": (8, 0)}, ValueError, "hidden"),
        ({"steps": 10**10, "replay": 10**10}, MemoryError, "replay"),
        ({"hidden": (10**5, 10**5)}, MemoryError, "networks"),
    ],
)
def test_bad_input_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        rl.learn_deep(**{"env": TwoSteps(), "algorithm": rl.QLearning(), "steps": 8, "gamma": 1, **changes})


def test_one_observation_or_a_list_of_them():
    run = rl.learn_deep(OneState(), rl.QKappa(rl.attack(0.2, persistence=0.5)), steps=0, gamma=1, trials=3)
    seen = [[0.3], [-2.0]]
    assert run.q(seen).shape == (3, 2, 2) and np.array_equal(run.q(seen), run.q([seen])[:, :, 0])
    assert run.policy(seen).shape == (3, 2) and run.policy([seen] * 4).shape == (3, 2, 4)
    assert run.act(seen, trial=2, last=1) == 5 + run.policy(seen)[2, 1]
    with pytest.raises(ValueError, match="trial="):
        run.act(seen, last=0)
    with pytest.raises(ValueError, match="2 finite numbers"):
        run.q([[[0.5]]])


def test_the_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    network = Network(np.array([[0, -np.inf], [1, np.inf]]), 0, 0, rng.normal(size=(11, 5)), rng.normal(size=(6, 3)))
    x, error = rng.random((7, 2)), rng.normal(size=(7, 3))
    z, inputs = network.forward(x)
    for layer, gradient in zip(network.layers, network.backward(error, inputs)):
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-6
            assert ((network.forward(x)[0] - z) * error).sum() / 1e-6 == pytest.approx(gradient[index], abs=1e-4)
            layer[index] -= 1e-6


class Masked(TwoSteps):
    """At the second step the diagonal is unavailable, and so is the disaster."""

    def step(self, action):
        assert not (self.moved and action[0])
        *step, _ = super().step(action)
        return *step, {"action_mask": (np.int8([1, 0]), np.int8([1, 1]))}


def test_a_mask_binds_the_learner_its_target_and_the_attacker():
    run = rl.learn_deep(Masked(), rl.QKappa(0.2), steps=2000, gamma=1, under=rl.attack(0.5), **QUICK)
    np.testing.assert_allclose(run.q([0]), 0.9 * -6 + 0.1 * -8, rtol=0.02)
    assert run.act([1], mask=([1, 0], [1, 1])).tolist() == [0, 1]
    assert run.act([1], mask=([1, 0], [1, 0])).tolist() == [0, 0]
    with pytest.raises(TypeError, match="action_mask"):  # a misnamed mask must not be ignored
        run.act([1], action_mask=([1, 0], [1, 0]))
    assert set(rl.simulate(Masked(), run, rl.attack(0.5), episodes=30).returns.ravel()) == {-6, -8}


@pytest.mark.parametrize(("algorithm", "q"), [(rl.QLearning(), [-5, -10]), (rl.QKappa(0.5), [0, -10])], ids=str)
def test_under_attack_a_baseline_credits_its_intention_and_a_robust_learner_what_was_executed(algorithm, q):
    env = OneState(lambda rng, action: -10.0 * (action == 6))
    run = rl.learn_deep(env, algorithm, steps=3000, gamma=1, under=rl.attack(0.5), **QUICK)
    np.testing.assert_allclose(run.q(env.sees)[0], q, atol=0.7)


class Door(OneState):
    """Action 6 leaves, at a cost of 20. Action 5 pays `rent`, and gets out for nothing with chance `luck`."""

    def __init__(self, rent, luck):
        super().__init__()
        self.rent, self.luck = rent, luck

    def step(self, action):
        if action == 6:
            return self.sees, -20.0, True, False, {}
        return self.sees, self.rent, self.np_random.random() < self.luck, False, {}


@pytest.mark.parametrize(
    ("rent", "luck", "gamma", "action"),
    [(-0.02, 0, 1, 6), (-1, 0, 0.99, 6), (-1, 0, 0.9, 5), (0, 0, 1, 5), (-1, 0.15, 1, 5)],
)
def test_it_stands_still_only_where_that_is_best(rent, luck, gamma, action):
    env = Door(rent, luck)
    assert rl.learn_deep(env, rl.QLearning(), steps=2000, gamma=gamma, **QUICK).act(env.sees) == action


def test_a_saved_run_acts_as_before(tmp_path):
    run = rl.learn_deep(TwoSteps(), rl.QKappaStar(rl.attack(0.2, persistence=0.5)), steps=200, gamma=1, trials=2)
    run.policy.save(tmp_path / "run.npz")
    loaded, seen = rl.load(tmp_path / "run.npz"), np.linspace(0, 1, 9)[:, None]
    assert np.array_equal(loaded.q(seen), run.q(seen)) and np.array_equal(loaded.policy(seen), run.policy(seen))
    assert loaded.act([1], trial=1, last=2) in TwoSteps.action_space and loaded.returns == run.returns
    assert repr(loaded) == repr(run)
    with pytest.raises(ValueError, match="another problem"):
        rl.simulate("CartPole-v1", loaded, episodes=1)
    with pytest.raises(ValueError, match="finite numbers"):
        loaded.act([0, 0], trial=0, last=0)


def test_a_file_of_format_one_keeps_its_meaning(tmp_path):
    """One unbounded input x, doubled, and one layer: Q = 10 + (e^2x − 1, 1 − e^2x), and action 0 stands still."""
    model = dict(chance=np.ones((1, 1, 1, 1)), moves=np.uint32([[[0], [1]]]), weights=np.ones((1, 1, 1, 1)))
    model |= dict(choices=np.array([1]), worst=np.array([False]), alone=True)
    network = dict(network_0=[[[-np.inf], [np.inf]]], network_1=[10.0], network_2=[-50.0])
    network["network_3"] = np.float32([[[1, -1, 0, 0], [0, 0, 9, -9]]])
    labels = Labels(Names([range(1)], ["float32", (1,)]), Names([range(5, 7)]), (0,))
    about = dict(algorithm="QLearning()", target=0, memory=[], returns=[[]])
    write(tmp_path / "old.npz", "deep", labels, about, **model, **network)
    run = rl.load(tmp_path / "old.npz")
    np.testing.assert_allclose(run.q([np.log(3) / 2]), [[12, 8]], rtol=1e-6)
    assert run.act([1.0]) == 6


# The defaults were chosen on other seeds.
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("name", "enough"), [("CartPole-v1", 475), ("Acrobot-v1", -100)])
def test_dqn_reaches_gymnasium_s_threshold_in_four_of_five_trials(name, enough):
    run = rl.learn_deep(name, rl.QLearning(), steps=100_000, gamma=0.99, trials=5, seed=3000)
    scores = rl.simulate(name, run, episodes=10, seed=3000).returns.mean(axis=1)
    print(name, scores)
    assert (scores >= enough).sum() >= 4
