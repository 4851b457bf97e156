"""`run.policy` finishes where `run.greedy` is not known to, and is otherwise left alone."""

import numpy as np
import pytest

import robustlib as rl
from robustlib.binding import Binding
from robustlib.problems.labels import numbered
from robustlib.training.finishing import Experience, finishing

SIX = [rl.QLearning(), rl.Sarsa(), rl.ExpectedSarsa(), rl.QKappa(0.1), rl.ExpectedSarsaKappa(0.1), rl.QKappaStar(0.1)]


def mended(outcomes, score, gamma=1.0):
    """Each outcome is (state, action, next state or None, reward), seen once."""
    score = np.array(score, float)
    columns = [
        (s * score.shape[1] + a, s if after is None else after, after is None, 1, r) for s, a, after, r in outcomes
    ]
    seen = Experience(*map(np.array, zip(*columns)))
    nobody = Binding(None, numbered(*score.shape)).model
    return finishing(seen, nobody, score, score[:, None], np.nanargmax(score, axis=1)[:, None], gamma).ravel().tolist()


def test_the_one_state_whose_way_out_costs_least_is_switched():
    circle = [(0, 0, 1, -1), (1, 0, 0, -1), (0, 1, None, -1), (1, 1, None, -1)]
    assert mended(circle, [[-1, -5], [-1, -2]]) == [0, 1]
    assert mended(circle, [[-1, -2], [-1, -5]]) == [1, 0]


@pytest.mark.parametrize(
    ("stay", "leave", "gamma", "action"),
    [(-1, -1000, 1, 1), (0, 1, 1, 1), (0, -1, 1, 0), (0, 0, 1, 0), (1, 50, 1, 0), (-1, -9, 0.9, 1), (-1, -11, 0.9, 0)],
)
def test_it_leaves_only_if_that_is_better_than_staying_for_ever(stay, leave, gamma, action):
    assert mended([(0, 0, 0, stay), (0, 1, None, leave)], [[0, -0.1]], gamma) == [action]


def test_where_nothing_tried_leads_out_it_takes_an_untried_action_that_is_available():
    assert mended([(0, 0, 0, -1)], [[1, np.nan, 0]]) == [2]
    assert mended([(0, 0, 0, 1)], [[1, np.nan, 0]]) == [0]


@pytest.mark.parametrize("algorithm", [*SIX, rl.QKappaStar(rl.attack(0.1, persistence=0.5))], ids=repr)
def test_no_policy_is_worth_minus_infinity(algorithm):
    stuck = 0
    for seed in range(4):
        world = rl.puddle_world(rl.random_map(seed))
        run = rl.learn(world, algorithm, episodes=1500, trials=3, seed=seed)
        assert np.isfinite(rl.evaluate(world, run.policy, algorithm.control or rl.attack(0.1)).value).all()
        stuck += np.isinf(rl.evaluate(world, run.greedy, algorithm.control or rl.attack(0.1)).value).sum()
        assert np.take_along_axis(run.policy.ties, np.asarray(run.policy)[..., None], -1).all()
    assert stuck


def test_q_learning_crosses_the_frozen_lake_without_a_discount():
    lake = rl.from_gymnasium("FrozenLake-v1", gamma=1)
    run = rl.learn(lake, rl.QLearning(), episodes=30_000, trials=3)
    assert rl.evaluate(lake, run.policy).value == pytest.approx(14 / 17, abs=0.03)
    assert rl.evaluate(lake, run.greedy).value.max() < 0.1


@pytest.mark.parametrize(
    "world", [rl.four_by_three(0.1, 0.99), rl.MDP(np.eye(3)[[[1, 2], [2, 0], [0, 1]]], [-1, -2, -4], gamma=0.9)]
)
def test_a_policy_that_is_right_to_go_on_for_ever_is_left_alone(world):
    run = rl.learn(world, rl.QLearning(), episodes=2000, epsilon=0.5, max_steps=50, alpha=0.05, initial=10)
    assert (run.policy == run.greedy)[:, ~world.terminal].all()
    assert rl.evaluate(world, run.policy).unfinished == 1


def jammed_until_it_waits(last, action):
    return [1, 0] if action == 0 else [0.7, 0.3] if last == 0 else [0, 1]


@pytest.mark.parametrize(
    "threat",
    [rl.attack(0.9, plays="flip"), rl.Control([rl.TEAM, rl.Controller(1, plays=0)], jammed_until_it_waits)],
    ids=["standing still is the way to move", "waiting clears a fault"],
)
def test_it_still_waits_where_the_assumed_threat_makes_that_right(threat):
    world = rl.puddle_world("S...\n..P.\n.P..\n...G")
    run = rl.learn(world, rl.QKappaStar(threat), episodes=20_000, alpha=1, epsilon=1)
    assert (np.asarray(run.policy)[..., ~world.terminal] == 0).any()
    assert rl.evaluate(world, run.policy, threat).value == pytest.approx(rl.solve(world, threat).value)


def test_it_knows_nothing_of_outcomes_that_the_trial_never_met():
    def world(unlikely):  # action 0 stands still, but for a chance that is too small to be met
        row, probability, ends = [0, 0, 1], [1 - 1e-12, 1e-12, 1], [0, unlikely, 1]
        return rl.MDP.from_outcomes((1, 2), row, probability, [0, 0, 0], [-1, -1, -1000], ends, gamma=1)

    for unlikely in (0, 1):
        run = rl.learn(world(unlikely), rl.QLearning(), episodes=5, epsilon=1)
        assert (run.greedy[0, 0], run.policy[0, 0]) == (0, 1)


def test_a_large_tangle_is_left_only_where_that_pays():
    rng = np.random.default_rng(0)
    for prize, action in [(-11, 0), (-9, 1)]:  # to go on for ever is worth −10
        outcomes = [(s, 0, after, -1) for s in range(1000) for after in rng.choice(1000, 3, replace=False)]
        outcomes += [(s, 1, None, prize) for s in range(1000)]
        assert mended(outcomes, [[0, -1]] * 1000, gamma=0.9) == [action] * 1000
