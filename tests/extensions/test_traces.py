"""Retrace(λ) and Q(σ): worked by hand, against the one-step learners, and against exact fixed points."""

from itertools import product

import numba
import numpy as np
import pytest

import robustlib as rl
from robustlib import checks
from robustlib.binding import Binding
from robustlib.extensions.composite import compose
from robustlib.method.values import EXPECTED_KAPPA, backup
from robustlib.sampling import situation

SMALL = "S...\n.P..\n...P\n...G"
STICKY = rl.attack(0.2, persistence=0.5)
ALGORITHMS = [
    rl.QLearning(),
    rl.ExpectedSarsa(),
    rl.QKappa(0.2),
    rl.ExpectedSarsaKappa(0.2),
    rl.QKappaStar(0.2),
    rl.QKappa(rl.attack(0.2, plays="flip")),
    rl.QKappaStar(STICKY),
    rl.ExpectedSarsaKappa(STICKY),
    rl.QKappaStar(rl.budget(2)),
]


def chain(rewards, gamma, actions=(1,)):
    """Every action leads one state along."""
    n, A = len(rewards), np.prod(actions)
    P = np.eye(n + 1)[np.minimum(np.arange(n + 1) + 1, n)][:, None].repeat(A, axis=1)
    return rl.MDP(P, np.outer([*rewards, 0], np.ones(A)), gamma=gamma, terminal=n, actions=actions)


def masked_world(seed):
    rng = np.random.default_rng(seed)
    available = rng.random((6, 6)) < 0.7
    available[np.arange(6), rng.integers(6, size=6)] = True
    P, R = rng.dirichlet(np.ones(6), (6, 6)), rng.normal(size=(6, 6))
    return rl.MDP(P, R, gamma=0.7, actions=(2, 3), available=available)


def one_episode(world, algorithm, q, epsilon, trials, under=None):
    """For trials with α = 1/2 whose Q starts at `q` in every state: the first two actions, and the first state's Q."""
    q = q.reshape(-1, 1, world.n_actions).repeat(world.n_states, axis=1)
    run = rl.learn(
        world, algorithm, episodes=1, trials=trials, alpha=0.5, epsilon=epsilon, under=under, initial=q.squeeze()
    )
    return zip(run.visits[:, :2].argmax(axis=2), run.q[..., 0, :].reshape(trials, -1))


@pytest.mark.parametrize(
    "algorithm, expected",
    [  # δ = 2, 4, 16 and γ = α = 1/2
        (rl.Retrace(rl.QLearning(), lam=1), [(2 + 4 / 2 + 16 / 4) / 2, (4 + 16 / 2) / 2, 8]),
        (rl.Retrace(rl.QLearning(), lam=0.5), [(2 + 4 / 4 + 16 / 16) / 2, (4 + 16 / 4) / 2, 8]),
        (rl.QSigma(rl.QLearning(), n=2), [(2 + 4 / 2) / 2, (4 + 16 / 2) / 2, 8]),
        (rl.QSigma(rl.QLearning(), n=3), [4, 6, 8]),
    ],
    ids=repr,
)
def test_a_chain_by_hand(algorithm, expected):
    assert rl.learn(chain([2, 4, 16], 0.5), algorithm, episodes=1, alpha=0.5).q[0, :3, 0].tolist() == expected


def test_a_cut_episode_bootstraps_and_leaves_no_trace():
    # First episode: δ = 2, 4 gives Q = 2, 2. Second: δ = 2 + 1 − 2 and 4 + 0 − 2.
    run = rl.learn(chain([2, 4, 16], 0.5), rl.Retrace(rl.QLearning(), lam=1), episodes=2, alpha=0.5, max_steps=2)
    assert run.q[0, :3, 0].tolist() == [2 + (1 + 2 / 2) / 2, 3, 0] and run.truncated[0] == 2


def test_a_repeated_step_replaces_its_trace():
    loop = rl.MDP([[[1]]], [1], gamma=0.5)
    run = rl.learn(loop, rl.Retrace(rl.QLearning(), lam=1), episodes=1, alpha=1, max_steps=4)
    assert run.q.item() == 1 + 1 / 2 + 1 / 4 + 1 / 8


@pytest.mark.parametrize(
    "algorithm, under, v, target, behaviour",
    [  # Q = −8 (stay), −6 (down), −100 (right), −5 (diagonal), and ε = 0.4
        (rl.QLearning(), None, -5, [0, 0, 0, 1], [0.1, 0.1, 0.1, 0.7]),
        (rl.QKappa(0.2), None, -14.6, [0, 0.1, 0.1, 0.8], [0.1, 0.1, 0.1, 0.7]),
        (rl.QKappaStar(0.2), None, -6.2, [0.1, 0.9, 0, 0], [0.1, 0.7, 0.1, 0.1]),
        (rl.Sarsa(), None, -14.9, [0.1, 0.1, 0.1, 0.7], [0.1, 0.1, 0.1, 0.7]),
        # Against the mixture, one attacker forces "right" on and the other forces "down" off.
        (rl.ExpectedSarsaKappa(0.2), None, -22.48, [0.1, 0.08, 0.18, 0.64], [0.1, 0.1, 0.1, 0.7]),
        (rl.QKappa(0.2), rl.attack(0.5, plays="flip"), -14.6, [0, 0.1, 0.1, 0.8], [0.1, 0.25, 0.25, 0.4]),
    ],
    ids=str,
)
def test_the_target_policy_is_the_composite_one(algorithm, under, v, target, behaviour):
    q, target = np.array([-8.0, -6, -100, -5]), np.array(target)
    ratio, seen = target / behaviour, set()
    for wrapper, c in [
        (rl.Retrace(algorithm, lam=0.8), 0.8 * np.minimum(1, ratio)),
        (rl.QSigma(algorithm, sigma=0), target),
        (rl.QSigma(algorithm, sigma=0.25), 0.25 * ratio + 0.75 * target),
    ]:
        for (first, second), learned in one_episode(chain([1, 2], 0.9, (2, 2)), wrapper, q, 0.4, 60, under):
            expected = q[first] + 0.5 * (1 + 0.9 * v - q[first] + 0.9 * c[second] * (2 - q[second]))
            assert learned[first] == pytest.approx(expected)
            seen.add(second)
    assert seen == {0, 1, 2, 3}


def test_with_memory_the_trace_follows_who_takes_control():
    control = rl.Control([rl.TEAM, rl.Controller(0, "flip")], [[0.8, 0.2], [0.4, 0.6]])
    q, seen = np.array([5.0, 1, 3, 2]), set()  # the team intends 0, and so executes column 0, or is flipped to 3
    v, target = np.array([0.8 * 5 + 0.2 * 2, 0.4 * 5 + 0.6 * 2]), np.array([[0.8, 0.4], [0.2, 0.6]])
    algorithm = rl.QSigma(rl.QKappa(control), sigma=0)
    for (first, second), learned in one_episode(chain([0, 10], 1, (2,)), algorithm, q, 1.0, 10):
        expected = q[first::2] + 0.5 * (v - q[first::2] + target[second] * (10 - q[3 * second]))
        np.testing.assert_allclose(learned[first::2], expected)
        seen.add(second)
    assert seen == {0, 1}


@pytest.mark.parametrize(
    "control",
    [0.3, STICKY, rl.budget(2), rl.attack(0.3, picks_victim=True), rl.attack(np.linspace(0, 1, 6), plays="random")]
    + [rl.attack(0.3, plays=plays, persistence=0.3) for plays in ("flip", 1)],
    ids=str,
)
def test_the_composite_policy_gives_the_v_of_the_backup(control):
    for seed, kind in product(range(4), [rl.QKappa, rl.ExpectedSarsaKappa, rl.QKappaStar]):
        world, algorithm = masked_world(seed), kind(control)
        model = Binding(algorithm.control, world.labels).model
        M = model.chance.shape[1]
        q = np.random.default_rng(seed).integers(3 if seed % 2 else 1000, size=(6, 6 * M))  # with ties, and without
        q, policy = np.where(np.tile(world.available, M), q, np.nan), np.zeros(6 * M)
        for s, last in np.ndindex(6, M):
            v = back_up_and_compose(model, algorithm.target, q[s], s, last, np.zeros(6), policy)
            assert policy.sum() == pytest.approx(1) and not policy[np.isnan(q[s])].any()
            assert np.nansum(policy * q[s]) == pytest.approx(v)


@numba.njit(_nrt=False)
def back_up_and_compose(model, target, q, s, last, score, executed):
    control, mixes = situation(model, s, last), target == EXPECTED_KAPPA
    v, policy = backup(target, q, control, 0.3 * mixes, score)
    compose(q, control, policy, 0, mixes, executed)
    return v


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
def test_without_a_trace_it_is_the_one_step_learner_bit_for_bit(algorithm):
    for world, settings in [
        (rl.puddle_world(slip=0.1), {}),
        (rl.puddle_world(SMALL), {"under": rl.attack(0.3), "horizon": 5}),
        (masked_world(0), {"max_steps": 7, "alpha": rl.decay(1, power=0.7), "epsilon": rl.decay(1, scale=20)}),
    ]:
        plain = rl.learn(world, algorithm, episodes=100, **settings)
        for wrapper in [rl.Retrace(algorithm, lam=0), rl.QSigma(algorithm, sigma=0, n=1), rl.QSigma(algorithm, 1, 1)]:
            run = rl.learn(world, wrapper, episodes=100, **settings)
            assert np.array_equal(run.q, plain.q) and np.array_equal(run.policy, plain.policy)


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=repr)
def test_traces_do_not_move_the_fixed_point(algorithm):
    rng = np.random.default_rng(0)  # not a puddle world, where equations 5 and 6 can have several fixed points
    P, R = np.eye(6)[rng.integers(6, size=(6, 4))], rng.normal(size=(6, 4))
    world = rl.MDP(P, R, gamma=0.8, start=np.r_[[0.2] * 5, 0], terminal=5, actions=(2, 2))
    exact, live = rl.fixed_point(world, algorithm, epsilon=0.8), ~world.terminal
    for wrapper, under in [(rl.Retrace(algorithm, lam=1), None), (rl.QSigma(algorithm), rl.attack(0.2))]:
        run = rl.learn(
            world, wrapper, episodes=3000, epsilon=0.8, alpha=0.2, under=under if algorithm.control else None
        )
        np.testing.assert_allclose(run.q[0][..., live, :], exact[..., live, :], atol=1e-8)


@pytest.mark.parametrize("wrapper", [rl.Retrace, rl.QSigma])
def test_nor_in_a_stochastic_world_with_masks_and_memory(wrapper):
    world, alpha = masked_world(1), rl.decay(0.5, scale=5)
    run = rl.learn(world, wrapper(rl.QKappaStar(STICKY)), episodes=2000, max_steps=30, epsilon=0.7, alpha=alpha)
    np.testing.assert_allclose(run.q[0], rl.solve(world, STICKY).q, atol=0.08)


def test_large_importance_ratios_do_not_blow_up():
    world = rl.puddle_world(SMALL)
    run = rl.learn(world, rl.QSigma(rl.QKappaStar(0.5), sigma=1, n=20), episodes=3000, trials=4, alpha=0.5)
    assert abs(run.q).max() < 5000


def test_results_depend_on_neither_workers_nor_checkpoints():
    world, retrace = rl.puddle_world(slip=0.2), rl.Retrace(rl.QKappa(0.1))
    one = rl.learn(world, retrace, episodes=500, trials=3, workers=1)
    two = rl.learn(world, retrace, episodes=500, trials=3, workers=2, checkpoints=[1, 7, 100])
    assert np.array_equal(one.q, two.q) and not np.array_equal(one.q[0], one.q[1])


def test_bad_input_is_refused(monkeypatch):
    for wrapper, name, value in [(rl.Retrace, "lam", 1.5), (rl.QSigma, "sigma", -1), (rl.QSigma, "n", 0)]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            wrapper(rl.QLearning(), **{name: value})
    with pytest.raises(TypeError, match="need a target policy"):
        rl.learn(rl.puddle_world(), rl.Retrace(lambda q: q.max()), episodes=1)
    monkeypatch.setattr(checks, "MEMORY_LIMIT", 1_000_000)
    with pytest.raises(MemoryError, match="the traces"):
        rl.learn(rl.puddle_world(), rl.Retrace(rl.QKappaStar(rl.budget(20))), episodes=1)
