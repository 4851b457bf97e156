"""`solve`: published and hand-worked values, hard cases at γ = 1, and random games against brute force."""

import itertools
import pickle

import numpy as np
import pytest
from brute_force import REWARDS, THREATS, SmallGame, agrees
from scipy import sparse

import robustlib as rl

PUDDLES = rl.puddle_world()


def near(expected, within=1e-6):
    return pytest.approx(np.array(expected), abs=within, rel=1e-10)


def moves(after, reward, **settings):
    """A deterministic problem, in which action a leads from s to after[s][a]. The last state is terminal."""
    after, reward = np.array([*after, [0] * len(after[0])]), np.array([*reward, [0] * len(after[0])])
    return rl.MDP(np.eye(len(after))[after], reward, terminal=[len(after) - 1], **{"gamma": 1, **settings})


def solved(problem, control=None):
    """The solution, once its policy is seen to be worth what it claims."""
    solution = rl.solve(problem, control)
    assert rl.evaluate(problem, solution.policy, control).values == near(solution.values)
    return solution


def arrows(step_reward):
    world = rl.four_by_three(step_reward)
    letters = np.where(world.terminal, "*", np.array(list("URDL"))[np.asarray(rl.solve(world).policy)])
    letters[5] = "#"
    return "/".join(map("".join, letters.reshape(3, 4)))


def test_the_four_by_three_world_has_the_books_values():
    expected = [0.811558, 0.867808, 0.917808, 1, 0.761558, 0, 0.660274, -1, 0.705308, 0.655308, 0.611416, 0.387925]
    assert solved(rl.four_by_three()).values == near(expected)
    assert solved(rl.four_by_three(gamma=0.9)).value == near(0.296467)
    assert solved(rl.four_by_three(0.1, gamma=0.99)).values[~rl.four_by_three().terminal] == near([10] * 9)


def test_the_four_by_three_policy_changes_with_the_reward():
    expected = ["RRR*/U#R*/RRRU", "RRR*/U#U*/URUL", "RRR*/U#U*/ULLL", "RRR*/U#L*/ULLD"]
    assert [arrows(reward) for reward in (-3, -0.3, -0.04, -0.01)] == expected
    edges = [-1.64971, -1.56426, -0.73114, -0.45262, -0.08499, -0.04483, -0.02736, -0.02215]
    below, above = ([arrows(edge + step) for edge in edges] for step in (-1e-5, 1e-5))
    assert above[:-1] == below[1:] and all(a != b for a, b in zip(above, below))


@pytest.mark.parametrize(
    ("name", "gamma", "kappa", "horizon", "value"),
    [
        ("CliffWalking-v1", 1, 0, None, -13),
        ("CliffWalking-v1", 0.9, 0, None, -7.458134),
        ("CliffWalking-v1", 1, 0.1, None, -36.162997),
        ("CliffWalking-v1", 1, 0.2, None, -87.055952),
        ("CliffWalking-v1", 1, 0.5, None, -14851.643621),
        ("CliffWalking-v1", 1, 0.8, None, -86553222561),  # these three by policy iteration in exact fractions
        ("CliffWalking-v1", 1, 0.9, None, -829930111111021),
        ("CliffWalking-v1", 1, 0.95, None, -7.440056346947368e18),
        ("CliffWalking-v1", 1, 1, None, -np.inf),
        ("FrozenLake-v1", 1, 0, 100, 0.744190),
        ("FrozenLake-v1", 1, 0, None, 14 / 17),
        ("FrozenLake8x8-v1", 1, 0, 200, 0.913220),
        ("FrozenLake8x8-v1", 1, 0, None, 1),
    ],
)
def test_gymnasium_values_and_policies(name, gamma, kappa, horizon, value):
    problem, threat = rl.from_gymnasium(name, gamma=gamma), rl.attack(kappa)
    solution = rl.solve(problem, threat, horizon=horizon)
    assert solution.value == near(value)
    assert rl.evaluate(problem, solution.policy, threat, horizon=horizon).value == near(value)


def test_values_lost_in_rounding_are_an_error_and_not_minus_infinity():
    with pytest.raises(ValueError, match="lost in rounding"):
        rl.solve(rl.from_gymnasium("CliffWalking-v1", gamma=1), rl.attack(0.999))


def test_the_puddle_worlds_optimum():
    rates = [0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.5]
    worst = [-9, -10.504490, -11.125647, -12.704914, -14.117964, -16.804460, -20.484375]
    flip = [-9, -10.504487, -11.120421, -12.673802, -13.780727, -15.504891, -16.850153]
    assert [solved(PUDDLES, rl.attack(p)).value for p in rates] == near(worst)
    assert [solved(PUDDLES, rl.attack(p, plays="flip")).value for p in rates] == near(flip)
    assert rl.solve(PUDDLES, rl.attack(0.1), horizon=20).value == near(-14.073981)


@pytest.mark.parametrize(
    ("threat", "value"),
    [
        (rl.attack(0.1, plays="random"), -12.673802),
        (rl.attack(0.1, plays=0), -11.793955),
        (rl.attack(0.1, weights=[3, 1]), -13.988979),
        (rl.attack(0.05, persistence=0.5), -13.580987),
        (rl.attack(0.05, persistence=0.8), -15.375622),
        (rl.attack(np.repeat([0.01, 0.3], 50)), -12.222354),
    ],
)
def test_the_puddle_world_under_other_threats(threat, value):
    assert solved(PUDDLES, threat).value == near(value)


def test_the_game_on_which_equation_5_cycles():
    P, R = np.eye(2)[[[0, 1, 1, 0], [0, 0, 0, 1]]], [[-2, -4, 0, -1], [0, -5, -4, -5]]
    assert solved(rl.MDP(P, R, gamma=0.9, actions=(2, 2)), rl.attack(0.5)).values == near([-12.155172, -13.189655])


def test_one_state_by_hand():
    solution = solved(moves([[1] * 4], [[-8, -6, -100, -5]], actions=(2, 2)), rl.attack(0.2))
    assert (solution.value, solution.policy[0], solution.q[0].tolist()) == (near(-6.2), 1, [-8, -6, -100, -5])


def test_an_unavailable_action_wins_neither_min_nor_max():
    solution = solved(moves([[1] * 3], [[1, 3, -9]], available=[[1, 1, 0], [1, 1, 1]]), rl.attack(0.1))
    assert (solution.value, solution.q[0].tolist()) == (near(2.8), [1, 3, -np.inf])
    trapped = solved(moves([[1, 0]], [[0, -1]], available=[[0, 1], [1, 1]]))
    assert (trapped.value, trapped.policy[0], trapped.policy.ties[0].tolist()) == (-np.inf, 1, [False, True])


def test_it_does_not_stop_when_only_the_policy_is_stable():
    P = [[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]]
    assert solved(rl.MDP(P, [[0, 0], [0, 1], [4, 2]], gamma=0.9)).values == near([26.244, 29.484, 33.484])


@pytest.mark.parametrize(
    ("after", "reward", "kappa", "value"),
    [
        ([[1]], [[-1]], 0, -1),
        ([[0, 1]], [[-1, -1]], 0, -1),
        ([[0, 1]], [[-1, -1]], 0.5, -2),
        ([[0, 1]], [[-1, -1]], 1, -np.inf),  # the attacker keeps the team in a costly loop,
        ([[1, 0]], [[5, 0]], 1, 0),  # or in a free one
        ([[1, 0]], [[-1, 0]], 0, 0),  # a free loop beats a costly exit, though they look tied
        ([[0, 1]], [[0, 5]], 0, 5),  # and the other way round
        ([[0, 1]], [[1, -3]], 0.5, -2),  # a loop that pays is bounded if the attacker can end it
        ([[0, 1], [2, 2]], [[0, 1], [-2, -2]], 0, 0),  # with a horizon, one could take the 1 at the last step
        ([[0, 1]], [[-1e-12, -1]], 0, -1),
        ([[0, 1]], [[-1, -1e30]], 0, -1e30),
    ],
)
def test_loops_without_discounting(after, reward, kappa, value):
    assert solved(moves(after, reward), rl.attack(kappa)).value == near(value)


def test_values_that_are_unbounded_or_have_no_limit_are_errors():
    with pytest.raises(ValueError, match="unbounded.*gamma < 1, or a horizon"):
        rl.solve(rl.four_by_three(0.1))
    with pytest.raises(ValueError, match="no limit.*gamma < 1, or a horizon"):
        rl.solve(moves([[1], [0]], [[1], [-1]]))


@pytest.mark.parametrize("gamma", [0, 0.5, 0.999, 1 - 1e-6, 1 - 1e-9, 1 - 1e-13])
def test_a_slight_edge_is_found_at_any_gamma(gamma):
    """Two loops, whose rewards differ by far less than the rounding of their values. The poorer one starts better."""
    solution = solved(moves([[0, 1], [0, 0]], [[1, 0], [2 + 1e-6] * 2], gamma=gamma))
    assert solution.value == near(max(1, gamma * (2 + 1e-6) / (1 + gamma)) / (1 - gamma))


def test_the_gamblers_ties_are_kept():
    capital, stake = np.indices((101, 51))
    P = sum(p * np.eye(101)[(capital + sign * stake).clip(0, 100)] for p, sign in [(0.4, 1), (0.6, -1)])
    allowed = stake <= np.minimum(capital, 100 - capital)
    solution = solved(rl.MDP(P, np.arange(101) == 100, gamma=1, start=50, terminal=[0, 100], available=allowed))
    assert solution.value == near(0.4)
    assert np.flatnonzero(solution.policy.ties[51]).tolist() == [0, 1, 49] and solution.policy[51] != 0


def test_results_have_the_axes_that_the_question_has():
    for threat, memory in [(rl.attack(0.1), ()), (rl.attack(0.1, persistence=0.5), (3,))]:
        for horizon, time in [(None, ()), (1, (1,)), (7, (7,))]:
            solution = rl.solve(PUDDLES, threat, horizon=horizon)
            assert solution.values.shape == solution.policy.shape == (*time, *memory, 100)
            assert solution.q.shape == solution.policy.ties.shape == (*time, *memory, 100, 4)
            assert solution.policy.axes == ("time",) * len(time) + ("last",) * len(memory) + ("state",)


def test_an_attacker_that_comes_at_one_time_step():
    problem = moves([[0, 0, 1]], [[1, -10, 0]])
    threat = rl.Control([rl.TEAM, rl.Controller(0)], lambda time: [time != 2, time == 2])
    solution = rl.solve(problem, threat, horizon=5)
    assert solution.values[:, 0] == near([1, 0, -8, 2, 1]) and solution.policy[:2, 0].tolist() == [0, 2]
    assert rl.evaluate(problem, [0, 0], threat, horizon=5).value == -6
    assert rl.simulate(problem, [0, 0], threat, horizon=5, episodes=1).trajectory().reward.tolist() == [1, 1, -10, 1, 1]


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="must be an MDP"):
        rl.solve("FrozenLake-v1")
    with pytest.raises(ValueError, match="horizon must be a whole number"):
        rl.solve(PUDDLES, horizon=0)
    with pytest.raises(MemoryError, match="1,000,000,000 steps"):
        rl.solve(PUDDLES, horizon=10**9)
    with pytest.raises(ValueError, match="available"):
        rl.solve(moves([[0, 1]], [[-1e308, 0]]))


@pytest.mark.parametrize("threat", THREATS)
def test_it_equals_brute_force(threat):
    compared = 0
    for seed, (rewards, gamma) in enumerate(itertools.product(REWARDS, [0, 0.9, 0.9999] + [1] * 9)):
        game = SmallGame([seed, THREATS.index(threat)], threat, rewards, gamma)
        compared += agrees(game, lambda game=game: solved(game.problem, game.control).values, *game.solved())
        assert game.live(rl.solve(game.problem, game.control, horizon=4).values[0]) == near(game.planned(4))
    assert compared > 35


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_more_attack_never_helps_and_no_policy_beats_the_optimum(gamma):
    for seed, rewards in itertools.product(range(10), ["costs", "free", "prizes"]):
        game, above = SmallGame(seed, "worst", rewards, gamma), np.inf
        for threat in map(rl.attack, [0, 0.1, 0.5, 1]):
            values = rl.solve(game.problem, threat).values
            assert (values <= above + 1e-6).all()
            assert (rl.evaluate(game.problem, game.some_policy(), threat).values <= values + 1e-6).all()
            above = values


def tabulated(after, p):
    """A sparse P, from the next states (S, A, outcomes) and their probabilities."""
    S, A, n = after.shape
    return sparse.csr_array((np.resize(p, after.size), (np.arange(S * A).repeat(n), after.ravel())), (S * A, S))


@pytest.mark.parametrize(("forward", "gamma", "kappa"), [(1, 0.99, 0), (1, 1, 0), (0.8, 1, 0), (1, 1, 0.2)])
def test_a_chain_of_100_000_states(forward, gamma, kappa):
    s = np.arange(100_000)
    back, on = np.maximum(s - 1, 0), np.minimum(s + 1, s[-1])
    P = tabulated(np.array([[back, on], [on, back]]).transpose(2, 0, 1), [forward, 1 - forward])
    values = rl.solve(rl.MDP(P, np.full((len(s), 2), -1), gamma=gamma, terminal=[s[-1]]), rl.attack(kappa)).values
    steps = (s[-1] - s[100:]) / (2 * (forward - kappa) - 1)  # distance over drift, away from the wall
    np.testing.assert_allclose(values[100:], -steps if gamma == 1 else (gamma**steps - 1) / (1 - gamma), 1e-10, 1e-6)


@pytest.mark.parametrize("gamma", [0.95, 1])
@pytest.mark.parametrize("rewards", ["costs", "prize"])
@pytest.mark.parametrize("graph", ["grid", "random"])
def test_larger_problems_equal_plain_value_iteration(graph, rewards, gamma):
    """These take the faster routes. States are shuffled, and some are terminal, and some absorbing."""
    rng, n = np.random.default_rng(0), 45
    S, (row, col) = n * n, np.divmod(np.arange(n * n), n)
    steps = [(row + r).clip(0, n - 1) * n + (col + c).clip(0, n - 1) for r, c in [(-1, 0), (0, 1), (1, 0), (0, -1)]]
    after = np.array([[steps[(a + veer) % 4] for veer in (0, 1, -1)] for a in range(4)]).transpose(2, 0, 1)
    after, name = after if graph == "grid" else rng.integers(S, size=after.shape), rng.permutation(S)
    after[name] = name[after]
    after[:40] = np.arange(40)[:, None, None]
    P, rate = tabulated(after, [0.8, 0.1, 0.1]), rng.uniform(0, 0.2, S)
    R = -rng.uniform(1, 2, (S, 4)) if rewards == "costs" else (P @ (np.arange(S) < 20)).reshape(S, 4)
    R[:40], v = 0, np.zeros(S)
    for _ in range(1500):
        q = (R + gamma * (P @ v).reshape(S, 4)).T.copy()
        v = (1 - rate) * q.max(axis=0) + rate * q.min(axis=0)
    solution = solved(rl.MDP(P, R, gamma=gamma, terminal=range(0, 40, 2)), rl.attack(rate))
    assert solution.values == near(v) and solution.q == near(q.T)


@pytest.mark.parametrize("gamma", [0.99, 1 - 1e-9, 1])
def test_a_large_random_problem_that_never_ends(gamma):
    """Action 0 pays 1 everywhere, and no action pays more."""
    rng = np.random.default_rng(0)
    P = tabulated(rng.integers(5000, size=(5000, 2, 3)), [0.5, 0.3, 0.2])
    problem = rl.MDP(P, np.c_[np.ones(5000), rng.random(5000)], gamma=gamma)
    if gamma < 1:
        np.testing.assert_allclose(rl.solve(problem).values, 1 / (1 - gamma), 1e-10, 1e-6)
        assert rl.evaluate(problem, np.zeros(5000)).unfinished == near(1)
    else:
        with pytest.raises(ValueError, match="unbounded"):
            rl.solve(problem)


def test_a_loop_whose_rewards_cancel_only_within_rounding_is_free():
    """Each step pays a rise in height. The exit is at height 0, so it is best to wander for ever."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        P, height = np.zeros((5, 2, 5)), np.r_[0.1 * rng.permutation(4), 0]
        P[:, 0, 4], P[:, 1, :4] = 1, rng.dirichlet(np.ones(4), 5)
        problem = rl.MDP(P, P @ height - height[:, None], gamma=1, terminal=[4])
        average = np.linalg.matrix_power(P[:4, 1, :4], 1000) @ height[:4]
        assert rl.solve(problem).values[:4] == near(average - height[:4])


@pytest.mark.parametrize(("slip", "gamma", "attacks"), [(0, 1, 40), (0.1, 0.95, 12)])
def test_a_large_budget_equals_a_long_horizon(slip, gamma, attacks):
    world = rl.puddle_world("S...\n..P.\n....\n...G", slip=slip, gamma=gamma)
    threat = rl.budget(attacks)
    assert solved(world, threat).values == near(rl.solve(world, threat, horizon=1100).values[0])


@pytest.mark.parametrize("threat", [None, rl.attack(0.1), rl.attack(0.1, persistence=0.5)])
def test_a_slippery_map_on_which_it_pays_to_wait_equals_a_long_horizon(threat):
    world = rl.puddle_world(rl.random_map(0, size=30), slip=0.02, gamma=0.95)
    assert solved(world, threat).values == near(rl.solve(world, threat, horizon=450).values[0])


def test_a_solution_can_be_pickled_whatever_its_control_model():
    best = rl.solve(PUDDLES, rl.Control([rl.TEAM, rl.Controller(0)], lambda state: [0.9, 0.1]))
    assert pickle.loads(pickle.dumps(best)).attacker.equals(best.attacker)


def test_a_budget_on_a_random_graph_equals_a_long_horizon():
    rng = np.random.default_rng(0)
    problem = rl.MDP(tabulated(rng.integers(300, size=(300, 3, 3)), [0.5, 0.3, 0.2]), rng.random((300, 3)), gamma=0.95)
    assert solved(problem, rl.budget(8)).values == near(rl.solve(problem, rl.budget(8), horizon=400).values[0])


@pytest.mark.parametrize("threat", [None, rl.attack(0.1), rl.budget(2)])
def test_few_states_with_many_actions_equal_a_long_horizon(threat):
    rng = np.random.default_rng(0)
    P = tabulated(rng.integers(15, size=(15, 256, 3)), [0.5, 0.3, 0.2])
    problem = rl.MDP(P, rng.normal(size=(15, 256)), gamma=0.9, terminal=[14], actions=(4,) * 4)
    assert solved(problem, threat).values == near(rl.solve(problem, threat, horizon=250).values[0])


def test_two_slippery_chains_that_never_meet():
    """Each ends at its own prize, so the states cannot all be ordered from the best one."""
    n = 5000
    s = np.arange(n)
    back, on = np.maximum(s - 1, 0), np.minimum(s + 1, n - 1)
    after = np.array([[back, on], [on, back]]).transpose(2, 0, 1)
    R = np.full(2 * n, -1.0)
    R[n - 1], R[-1] = 7, -3
    problem = rl.MDP(tabulated(np.r_[after, after + n], [0.8, 0.2]), R, gamma=1, terminal=[n - 1, 2 * n - 1])
    steps = (n - 1 - s[100:]) / 0.6  # distance over drift, away from the wall
    assert rl.solve(problem).values.reshape(2, n)[:, 100:] == near([7 - steps, -3 - steps])
