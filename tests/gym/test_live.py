"""Learning on a live environment. The strongest check is that it matches the compiled loop bit for bit."""

import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import robustlib as rl

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))  # its version differs between releases
ALGORITHMS = [
    rl.QLearning(),
    rl.Sarsa(),
    rl.ExpectedSarsa(),
    rl.QKappa(0.2),
    rl.ExpectedSarsaKappa(0.2),
    rl.QKappaStar(rl.attack(0.2, persistence=0.5)),
]


class Scripted(gymnasium.Env):
    """Each episode begins at its first observation, and plays back its steps whatever the action."""

    def __init__(self, *episodes, actions=None, observations=None, masks=None):
        self.observation_space, self.action_space = observations or spaces.Discrete(3), actions or spaces.Discrete(1)
        self.episodes, self.masks, self.resets, self.taken = episodes, masks or (lambda seen: None), 0, []

    def reset(self, *, seed=None, options=None):
        seen, *self.steps = self.episodes[self.resets % len(self.episodes)]
        self.resets += 1
        return seen, {"action_mask": self.masks(seen)}

    def step(self, action):
        assert action in self.action_space
        self.taken.append(action)
        step = self.steps.pop(0)
        return *step, {"action_mask": self.masks(step[0])}


def assert_same(run, other):
    for name in ("q", "visits", "steps", "truncated", "failures", "reward", "policy"):
        assert np.array_equal(getattr(run, name), getattr(other, name)), name


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
def test_the_cliff_is_learned_exactly_as_from_its_table(algorithm):
    settings = {"episodes": 20, "trials": 2, "max_steps": 80, "checkpoints": [7], "epsilon": rl.decay(0.5, scale=5)}
    live = rl.learn("CliffWalking-v1", algorithm, gamma=0.9, **settings)
    table = rl.learn(rl.cliff_walk(0.9), algorithm, **settings)
    assert_same(live, table)
    assert_same(live.history[7], table.history[7])
    assert live.truncated.all() and live.policy.problem is None


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
def test_two_agents_with_masks_and_under_attack_learn_exactly_as_from_the_table(algorithm, horizon):
    rng = np.random.default_rng(0)
    available = rng.random((6, 6)) < 0.6
    available[:, 0] = available[4:] = True
    P, R = np.eye(6)[rng.integers(6, size=(6, 6))], rng.normal(size=(6, 6))
    problem = rl.MDP(P, R, gamma=0.8, terminal=[4, 5], failure=5, actions=(2, 3), available=available)
    # With ε = 0 no random number is spent on the actions of a state whose mask has not been seen.
    settings = {"episodes": 150, "under": rl.attack(0.3, persistence=0.5), "horizon": horizon}
    settings["epsilon"] = 0 if horizon else 0.3
    live = rl.learn(rl.to_gymnasium(problem), algorithm, gamma=0.8, **settings)
    table = rl.learn(problem, algorithm, **settings)
    seen = np.broadcast_to(live.visits.any(axis=-1)[..., None], live.visits.shape)
    q, expected = (np.moveaxis(run.q, -3, 0) if run.q.ndim > seen.ndim else run.q[None] for run in (live, table))
    assert np.array_equal(q[:, seen], expected[:, seen]) and np.array_equal(live.visits, table.visits)
    assert live.failures == table.failures > 0 and np.isinf(q).any()


@pytest.mark.parametrize("algorithm", ALGORITHMS[:4], ids=str)
@pytest.mark.parametrize(("terminated", "truncated", "target"), [(True, False, 1), (False, True, 5.5), (True, True, 1)])
def test_a_time_limit_bootstraps_and_the_end_does_not(algorithm, terminated, truncated, target):
    env = Scripted([1, (2, 5, True, False)], [0, (1, 1, terminated, truncated)])
    run = rl.learn(env, algorithm, episodes=2, alpha=1, gamma=0.9)
    assert run.q[0, :, 0] == pytest.approx([target, 5, 0]) and run.truncated == [not terminated]


def test_an_unavailable_action_does_not_win_the_attacker_s_min():
    class Pays(Scripted):
        def step(self, action):
            seen, _, terminated, *rest = super().step(action)
            return seen, [1, 3, -99][action] * terminated, terminated, *rest

    env = Pays([0, (1, 0, False, False), (2, 0, True, False)], actions=spaces.Discrete(3), masks=lambda s: [1, 1, 0])
    run = rl.learn(env, rl.QKappa(0.1), episodes=60, alpha=1, epsilon=1, under=rl.attack(0.5, plays="random"))
    assert run.q[0, :2] == pytest.approx(np.array([[2.8, 2.8, -np.inf], [1, 3, -np.inf]])) and 2 not in env.taken


def test_spaces_that_do_not_start_at_zero_and_a_mask_for_each_agent():
    env = Scripted(
        [np.array([11, -1]), (np.array([10, 0]), np.float32(7), np.True_, np.False_)],
        observations=spaces.MultiDiscrete([2, 3], start=[10, -1]),
        actions=spaces.MultiDiscrete([2, 2], start=[5, -1]),
        masks=lambda seen: (np.int8([0, 1]), np.int8([1, 1])),
    )
    run = rl.learn(env, rl.QLearning(), episodes=20, alpha=1, epsilon=1)
    assert run.q[0, 3].tolist() == [-np.inf, -np.inf, 7, 7] and {tuple(a) for a in env.taken} == {(6, -1), (6, 0)}
    env = Scripted(
        [4, (4, 1, True, False)], observations=spaces.Discrete(1, start=4), actions=spaces.Discrete(2, start=-7)
    )
    assert rl.learn(env, rl.QLearning(), episodes=20, alpha=1, epsilon=1).q.tolist() == [[[1, 1]]]


def test_taxi_never_tries_a_masked_action():
    env = gymnasium.make(TAXI)
    run = rl.learn(env, rl.QKappa(0.1), episodes=20, under=rl.attack(0.3))
    masks, seen = np.array([env.unwrapped.action_mask(s) for s in range(500)], bool), run.visits[0].any(axis=1)
    assert not run.visits[0][~masks].any() and (np.isfinite(run.q[0]) == masks)[seen].all() and seen.sum() > 100
    assert run.steps <= 20 * 200 and run.truncated > 0


def test_blackjack_sticks_on_twenty():
    env = gymnasium.make("Blackjack-v1")
    run, hands = rl.learn(env, rl.QLearning(), episodes=5000, alpha=rl.decay(1)), rl.Numbering(env.observation_space)
    assert hands.shape == (32, 11, 2)
    stick, hit = run.q[0, hands.number((20, 10, 0))]
    assert stick == pytest.approx(0.44, abs=0.2) and hit < 0


def test_a_seed_fixes_everything_whatever_the_workers_or_the_environment_s_past():
    env, settings = gymnasium.make("FrozenLake-v1"), {"episodes": 150, "under": rl.attack(0.1), "seed": 3}
    run = rl.learn(env, rl.QKappa(0.1), trials=3, workers=1, **settings)
    assert_same(run, rl.learn(env, rl.QKappa(0.1), trials=3, workers=2, checkpoints=[1, 40], **settings))
    assert_same(run, rl.learn("FrozenLake-v1", rl.QKappa(0.1), trials=3, **settings))
    assert np.array_equal(run.visits[0], rl.learn(env, rl.QKappa(0.1), **settings).visits[0])
    assert len({*run.steps, *rl.learn(env, rl.QKappa(0.1), **settings | {"seed": 4}).steps}) == 4


def test_a_rule_of_one_s_own():
    def greedy(q):
        return q.max()

    assert_same(*(rl.learn("CliffWalking-v1", each, episodes=10) for each in (greedy, rl.QLearning())))
    with pytest.raises(FloatingPointError, match="NaN marks an unavailable action"):
        rl.learn(TAXI, lambda q: q.sum(), episodes=1)


@pytest.mark.parametrize(
    "algorithm",
    [rl.Retrace(rl.QKappa(0.1)), rl.Decentralised(rl.QKappa(0.1)), rl.TwoTables(rl.attack(0.1, plays="random"))],
    ids=str,
)
def test_every_learner_learns_the_cliff_exactly_as_from_its_table(algorithm):
    assert_same(
        *(rl.learn(each, algorithm, episodes=20, max_steps=80) for each in ("CliffWalking-v1", rl.cliff_walk()))
    )


def test_a_horizon_beyond_the_time_limit_is_refused():
    with pytest.raises(ValueError, match="horizon=40.*20 steps"):
        rl.learn(gymnasium.make("FrozenLake-v1", max_episode_steps=20), rl.QLearning(), episodes=1, horizon=40)


def test_continuing_equals_one_longer_run():
    first = rl.learn("FrozenLake-v1", rl.Sarsa(), episodes=60, trials=2)
    longer = rl.learn("FrozenLake-v1", rl.Sarsa(), episodes=100, trials=2)
    for _ in range(2):
        assert_same(rl.learn("FrozenLake-v1", rl.Sarsa(), episodes=40, initial=first), longer)


def test_one_environment_serves_one_run_at_a_time():
    errors = []

    def second_run():
        with pytest.raises(RuntimeError, match="another run") as caught:
            rl.learn(gymnasium.Wrapper(env), rl.QLearning(), episodes=1)
        errors.append(caught)

    def meanwhile(seen):
        thread = threading.Thread(target=second_run)
        thread.start()
        thread.join()

    env = Scripted([0, (1, 0, True, False)], masks=meanwhile)
    rl.learn(env, rl.QLearning(), episodes=1)
    assert len(errors) == 2 and env.resets == 1


def two(masks):
    return Scripted([0, (0, 0, False, True)], actions=spaces.Discrete(2), masks=masks)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: "CartPole-v1", TypeError, "Box.* is not supported"),
        (lambda: Scripted(actions=spaces.Box(0, 1)), TypeError, "Box.* is not supported"),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2), TypeError, "not a vector"),
        (lambda: Scripted(observations=spaces.MultiDiscrete([10] * 30)), MemoryError, "observations"),
        (lambda: Scripted([3]), ValueError, "3 is not one of"),
        (lambda: Scripted([0, (-1, 0, False, False)]), ValueError, "-1 is not one of"),
        (lambda: Scripted([1, (0, np.nan, True, False)]), ValueError, "state 1, action 0: the reward is nan"),
        (lambda: two(lambda seen: [0, 0]), ValueError, "allows nothing"),
        (lambda: two(lambda seen: [1, 1, 1]), ValueError, "must be an array of shape"),
        (lambda: two(lambda seen, masks=[[1, 0], [0, 1]]: masks.pop()), ValueError, "has changed"),
        (lambda: Scripted([0], actions=spaces.MultiDiscrete([2, 2]), masks=lambda s: np.ones(4)), ValueError, "shape"),
        (lambda: np.eye(2), TypeError, "must be an MDP, or a Gymnasium environment"),
        (lambda: rl.puddle_world(), ValueError, "built with gamma=1"),
    ],
)
def test_what_cannot_be_learned_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        rl.learn(make(), rl.QLearning(), episodes=1, gamma=0.9)


def test_a_warm_start_keeps_the_masks_that_an_earlier_run_found():
    q = rl.learn(TAXI, rl.QLearning(), episodes=2).q[0]
    assert np.isinf(q).any() and np.array_equal(rl.learn(TAXI, rl.QKappa(0.1), episodes=0, initial=q).q[0], q)


def test_a_stop_before_the_first_episode_keeps_the_seed():
    def run(**settings):
        return rl.learn("FrozenLake-v1", rl.QLearning(), trials=2, **{"episodes": 50} | settings)

    for stopped in run(checkpoints=[0]), run(initial=run(episodes=0)):
        assert np.array_equal(stopped.visits, run().visits)
