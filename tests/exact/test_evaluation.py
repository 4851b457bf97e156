"""`evaluate` and `simulate`, and the policies that they accept."""

import itertools

import numpy as np
import pytest
from brute_force import REWARDS, THREATS, SmallGame, agrees
from scipy import sparse
from test_planning import PUDDLES, moves, near

import robustlib as rl

DIAGONAL = np.full(100, 3)


def test_always_diagonal():
    results = [rl.evaluate(PUDDLES, DIAGONAL, rl.attack(0.1, plays=plays)) for plays in ("worst", "flip", "random")]
    assert [result.value for result in results] == near([-309.167290, -293.804885, -165.836624])
    assert (results[1].failure_probability, results[1].unfinished) == (near(0.285995), 0)
    assert type(results[1].value) is type(results[1].failure_probability) is float


@pytest.mark.parametrize("plan", ["UURRR", "RRUUR"])
def test_a_fixed_plan_in_the_four_by_three_world(plan):
    policy = rl.Policy(np.repeat([["URDL".index(move)] for move in plan], 12, axis=1), ("time", "state"))
    result = rl.evaluate(rl.four_by_three(0), policy, horizon=5)
    assert result.value + result.failure_probability == near(0.32776)  # the value is P(+1) − P(−1)
    assert result.unfinished == near(1 - 0.32776 - result.failure_probability)


def test_a_policy_that_never_ends():
    problem = moves([[0, 1]], [[-1, -1]])
    endless, cut = rl.evaluate(problem, [0, 0]), rl.evaluate(problem, [0, 0], horizon=500)
    assert (endless.value, endless.unfinished, cut.value, cut.unfinished) == (-np.inf, 1, -500, 1)
    assert cut.values[:, 0].tolist() == list(range(-500, 0))
    assert rl.simulate(problem, [0, 0], episodes=2, horizon=500).returns.tolist() == [-500, -500]
    with pytest.raises(ValueError, match="give a horizon"):
        rl.simulate(problem, [0, 0], episodes=2)


def test_an_endless_loss_counts_however_unlikely():
    S = 2000  # 2⁻¹⁹⁹⁸ is 0 in floating point
    P = sparse.lil_array(sparse.eye_array(S, k=1) / 2)
    P[:, -1], P[-2, -2] = 0.5, 1
    P[-2, -1] = 0
    assert rl.evaluate(rl.MDP(P, np.full((S, 1), -1), gamma=1, terminal=[S - 1]), [0] * S).value == -np.inf


def test_a_very_slow_policy_keeps_its_digits():
    """Twelve steps in a row, each at 1 in 1,000, or back to the start."""
    problem = moves([[0, s + 1] for s in range(12)], [[-1, -1]] * 12)
    result = rl.evaluate(problem, [0] * 13, rl.attack(0.001, plays="flip"))
    assert (result.value, result.unfinished) == (near(-sum(1000.0**k for k in range(1, 13))), 0)


def test_a_fair_bet_is_worth_nothing_despite_rounding():
    assert 0.1 * 3 + 0.3 * -1 != 0
    assert rl.evaluate(moves([[0] * 3], [[3, -1, 0]]), [[0.1, 0.3, 0.6]] * 2).value == 0


def test_rewards_that_cancel_have_a_limit_unless_they_alternate():
    lazy = rl.MDP([[[0.75, 0.25]], [[0.25, 0.75]]], [1, -1], gamma=1)
    assert rl.evaluate(lazy, [0, 0]).values == near([2, -2])  # 1 + ½ + ¼ + …
    with pytest.raises(ValueError, match="no limit"):
        rl.evaluate(moves([[1], [2], [0]], [[0], [1], [-1]]), [0] * 4)


def test_an_unbounded_state_matters_only_if_it_is_asked_about():
    result = rl.evaluate(moves([[2], [1]], [[-1], [1]]), [0] * 3)
    assert result.value == -1
    with pytest.raises(ValueError, match="state 1 is unbounded"):
        _ = result.values


@pytest.mark.parametrize("horizon", [None, 3])
def test_the_attacker_sees_the_intention_and_splits_its_ties(horizon):
    P = np.eye(3)[[[1, 1, 2, 1]] * 3]
    problem = rl.MDP(P, [[1, 0, 0, 1]] * 3, gamma=0.5, terminal=[1, 2], failure=[2], actions=(2, 2))
    result = rl.evaluate(problem, [[0.5, 0, 0, 0.5]] * 3, rl.attack(0.2, picks_victim=True), horizon=horizon)
    assert (result.value, result.failure_probability) == (near(0.8), near(0.1))


@pytest.mark.parametrize("threat", THREATS)
def test_it_equals_brute_force(threat):
    compared = 0
    for seed, (rewards, gamma) in enumerate(itertools.product(REWARDS, [0, 0.9, 0.9999] + [1] * 9)):
        game = SmallGame([seed, THREATS.index(threat), 1], threat, rewards, gamma)
        policy = game.some_policy()
        expected = game.evaluated(np.array([policy] * game.M))
        compared += agrees(game, lambda g=game, p=policy: rl.evaluate(g.problem, p, g.control).values, *expected)
    assert compared > 35


@pytest.mark.parametrize("threat", THREATS)
def test_simulation_agrees(threat):
    n, compared = 10_000, 0
    for seed, rewards, gamma, horizon in itertools.product(range(2), ["costs", "prizes"], [0.8, 1], [None, 6]):
        game = SmallGame([seed, THREATS.index(threat), 2], threat, rewards, gamma)
        policy = rl.solve(game.problem, game.control, horizon=horizon) if seed else game.some_policy()
        arguments = game.problem, rl.epsilon_greedy(policy, 0.2), game.control
        exact = rl.evaluate(*arguments, horizon=horizon)
        if horizon:
            assert exact.values[0].flat[0] == near(exact.value)
        if horizon or not exact.unfinished:
            played, compared = rl.simulate(*arguments, episodes=n, seed=seed, horizon=horizon), compared + 1
            assert played.returns.mean() == near(exact.value, 4.5 * played.returns.std() / n**0.5 + 1e-3)
            assert played.failed.mean() == near(exact.failure_probability, 4.5 * 0.5 / n**0.5)
    assert compared >= 8


@pytest.mark.parametrize("horizon", [None, 30])
@pytest.mark.parametrize("threat", [rl.attack(0.1, plays="flip"), rl.attack(0.1, persistence=0.5)])
def test_trials_are_evaluated_one_by_one(threat, horizon):
    actions = np.random.default_rng(0).integers(1, 4, (3, 100))[[2, 0, 2, 1]]
    policy = rl.epsilon_greedy(rl.Policy(actions, ("trial", "state")), 0.2)
    together = rl.evaluate(PUDDLES, policy, threat, horizon=horizon)
    for trial, chosen in enumerate(actions):
        for same in (policy[trial], 0.05 + 0.8 * np.eye(4)[chosen]):
            alone = rl.evaluate(PUDDLES, same, threat, horizon=horizon)
            for name in ("value", "values", "failure_probability", "unfinished"):
                assert getattr(together, name)[trial] == near(getattr(alone, name))


def test_a_policy_with_memory_keeps_it_under_a_threat_without():
    problem = moves([[0, 0]], [[0, 1]])
    policy = rl.Policy(np.array([[0, 0], [1, 1]]), ("last", "state"))  # take the reward only just after an attack
    assert rl.evaluate(problem, policy, horizon=3).value == 0
    assert rl.evaluate(problem, policy, rl.attack(0.25, plays=0), horizon=3).value == near(2 * 0.25 * 0.75)
    with pytest.raises(ValueError, match="for 2 controllers, but the control model has 3"):
        rl.evaluate(problem, policy, rl.budget(2))


def test_epsilon_greedy_draws_only_available_actions():
    problem = moves([[1] * 3], [[0, 10, 99]], available=[[1, 1, 0], [1, 0, 0]])
    assert rl.evaluate(problem, rl.epsilon_greedy([0, 2], 0.2)).value == near(1)  # state 1 is terminal
    assert rl.evaluate(problem, rl.epsilon_greedy(rl.epsilon_greedy([0, 0], 0.5), 0.5)).value == near(3.75)
    with pytest.raises(ValueError, match="epsilon must be a number from 0 to 1"):
        rl.epsilon_greedy([0, 0], 2)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0], "must be 2 actions"),
        (0, "must be 2 actions"),
        (np.zeros((5, 2)), r"got shape \(5, 2\)"),
        (np.zeros((2, 3, 1)), "must be 2 actions"),
        (None, "real numbers"),
        ("up", "real numbers"),
        ([3, 0], "state 0: its action is not one"),
        ([0, -1], "state 1: its action is not one"),
        ([0.5, 0], "state 0: its action is not one"),
        ([np.nan, 0], "state 0: its action is not one"),
        ([2, 0], "state 0: its action is not one"),
        ([[0.9, 0, 0.1], [1, 0, 0]], "state 0: its action is not one"),
        ([[1, 0, 1e-12], [1, 0, 0]], "state 0: its action is not one"),
        ([[0.9, 0, 0], [1, 0, 0]], "state 0: the probabilities sum to 0.9"),
        ([[1.5, -0.5, 0], [1, 0, 0]], "the least is -0.5"),
        (rl.Policy(np.array([[0, 0], [2, 0]]), ("trial", "state")), r"policy\[1\], state 0: its action"),
        (rl.Policy(np.zeros((4, 2), int), ("time", "state")), "give horizon=4"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    problem = moves([[1] * 3], [[0, 0, 0]], available=[[1, 1, 0], [1, 1, 1]])
    with pytest.raises(ValueError, match=message):
        rl.evaluate(problem, policy)
    with pytest.raises(ValueError, match=message):
        rl.simulate(problem, policy, episodes=1, horizon=5)


def test_an_episode_depends_only_on_seed_trial_and_number(monkeypatch):
    arguments = PUDDLES, rl.Policy(np.array([DIAGONAL] * 3), ("trial", "state")), rl.attack(0.3)
    many = rl.simulate(*arguments, episodes=3000, seed=1).returns
    monkeypatch.setenv("ROBUSTLIB_MAX_WORKERS", "1")
    assert (rl.simulate(*arguments, episodes=2000, seed=1).returns == many[:, :2000]).all()
    assert (many[0] != many[1]).any() and (rl.simulate(*arguments, episodes=3000, seed=2).returns != many).any()


def test_a_trajectory_is_the_episode_that_was_counted():
    policy = rl.Policy(np.array([DIAGONAL] * 2), ("trial", "state"))
    played = rl.simulate(PUDDLES, policy, rl.attack(0.3, plays="flip"), episodes=1000)
    for trial, episode in [(0, 0), (1, 1), (1, 999), (0, 500)]:
        steps = played.trajectory(episode, trial)
        assert list(steps) == ["time", "state", "intended", "controller", "executed", "reward", "after"]
        assert (steps.reward.sum(), len(steps)) == (played.returns[trial, episode], played.lengths[trial, episode])
        assert steps.state.tolist() == [0, *steps.after[:-1]] and steps.time.tolist() == list(range(len(steps)))
        assert steps.executed.tolist() == [[3, 1, 2][k] for k in steps.controller]
    with pytest.raises(ValueError, match="episode must be at most 999"):
        played.trajectory(1000)


def test_a_policy_is_refused_where_its_memory_would_mean_something_else():
    counting, bursts = (rl.solve(PUDDLES, each) for each in (rl.budget(2), rl.attack(0.1, persistence=0.5)))
    for policy, threat in [
        (counting.policy, rl.attack(0.1)),
        (rl.epsilon_greedy(counting, 0.1), rl.attack(0.1, persistence=0.5)),
        (bursts, rl.budget(2)),
    ]:
        with pytest.raises(ValueError, match="σ must mean the same.*1 used"):
            rl.evaluate(PUDDLES, policy, threat)
        with pytest.raises(ValueError, match="σ must mean the same"):
            rl.simulate(PUDDLES, policy, threat, episodes=1)
    for policy, threat in [
        (counting, None),
        (counting, rl.attack(0)),
        (counting, rl.budget(2, 0)),
        (bursts, rl.Control([rl.TEAM, rl.Controller(1, 0), rl.Controller(0)], [0.9, 0.05, 0.05])),
    ]:
        unlabelled = rl.Policy(policy.policy.actions, policy.policy.axes)
        assert rl.evaluate(PUDDLES, policy, threat).value == rl.evaluate(PUDDLES, unlabelled, threat).value


def test_an_endless_loss_names_its_trap():
    """State 1 would be a trap too, but nothing leads there."""
    problem = moves([[2, 4], [1, 1], [3, 3], [3, 3]], [[-1, -1]] * 4)
    result = rl.evaluate(problem, rl.Policy(np.array([[0] * 5, [1] * 5]), ("trial", "state")))
    assert (result.trap, repr(result)) == ([3, None], "Evaluation(2 trials, mean value=-inf, trapped in state 3)")
    assert rl.solve(problem).trap is rl.evaluate(problem, [0] * 5, horizon=9).trap is None
    attacked = rl.solve(problem, rl.attack(0.1))
    assert (attacked.trap, repr(attacked)) == (3, "Solution(value=-inf, trapped in state 3)")


def test_the_attackers_table_by_hand():
    problem = moves([[1] * 4], [[-8, -6, -100, -5]], actions=(2, 2))
    table = rl.evaluate(problem, [[0.25, 0, 0, 0.75]] * 2, rl.attack(rates=[0.1, 0.2])).attacker
    assert list(table) == ["state", "controller", "chance", "intended", "executed", "cost"]
    assert table.round(9).values.tolist() == [
        [0, "agent 0", 0.025, (0, 0), (1, 0), 92],
        [0, "agent 1", 0.05, (0, 0), (0, 0), 0],
        [0, "agent 0", 0.075, (1, 1), (0, 1), 1],
        [0, "agent 1", 0.15, (1, 1), (1, 0), 95],
    ]
    assert rl.solve(problem, rl.attack(0.2)).attacker.cost.tolist() == [0, 2]
    assert rl.solve(problem, rl.attack(0.2, plays="flip")).attacker.empty and rl.solve(problem).attacker.empty


def test_the_attackers_table_has_the_axes_of_the_question():
    """Action 1 pays 1, 5 and 2 in turn, so one attack is best kept for the second step."""
    problem = moves([[1, 1], [2, 2], [3, 3]], [[0, 1], [0, 5], [0, 2]])
    policy = rl.Policy(np.array([[0] * 4, [1] * 4]), ("trial", "state"))
    table = rl.evaluate(problem, policy, rl.budget(1), horizon=3).attacker
    assert list(table)[:4] == ["trial", "time", "last", "state"] and set(table["last"]) == {"0 used"}
    on_the_way = table[(table.trial == 1) & (table.time == table.state)]
    assert (on_the_way.executed.tolist(), on_the_way.cost.tolist()) == ([1, 0, 0], [0, 3, 2])


def test_playing_the_attackers_table_does_the_same_harm():
    for seed, rewards in itertools.product(range(15), ["costs", "free", "prizes"]):
        game = SmallGame([seed, 3], "worst", rewards, 1)
        policy, agents = game.some_policy(), range(len(game.actions))
        worst = rl.evaluate(game.problem, policy, game.control)
        plays = [np.zeros((game.S + 2, game.A, n)) + np.eye(n)[0] for n in game.actions]
        for row in worst.attacker.itertuples():
            agent, intended = int(row.controller[-1]), game.problem.labels.actions.number(row.intended)
            plays[agent][row.state, intended] = np.eye(game.actions[agent])[np.ravel(row.executed)[agent]]
        replay = rl.Control([rl.TEAM, *map(rl.Controller, agents, plays)], game.control.transition)
        assert rl.evaluate(game.problem, policy, replay).values == near(worst.values)


def test_results_use_the_problems_names():
    def step(state, action):
        yield (1, "leaking", -1) if state == "leaking" or action[1] == "open" else (1, rl.DONE, -1)

    valves = {"inlet": ["shut", "open"], "drain": ["shut", "open"]}
    problem = rl.MDP.from_function(step, start="full", actions=valves, gamma=1)
    threat = rl.attack(rates=[0, 1])
    best = rl.solve(problem, threat)
    assert best.trap == "leaking" and "trapped in state 'leaking'" in repr(best)
    attack = ["full", "drain", 1, ("shut", "shut"), ("shut", "open"), np.inf]
    assert best.attacker.iloc[0].tolist() == attack
    steps = rl.simulate(problem, best, threat, episodes=1, horizon=2).trajectory()
    assert steps.iloc[0].tolist() == [0, "full", ("shut", "shut"), "drain", ("shut", "open"), -1, "leaking"]


def test_ties_among_thousands_of_actions_are_split_evenly():
    """Rounding tells 0.1 + 0.2 from 0.3. One of the first agent's two harmful actions is a failure."""
    first = np.arange(3**8) // 3**7
    P, R = np.eye(3)[[np.where(first == 1, 2, 1)] * 3], [np.array([1, 0.3, 0.1 + 0.2])[first]] * 3
    problem = rl.MDP(P, R, gamma=1, terminal=[1, 2], failure=[2], actions=(3,) * 8)
    assert rl.evaluate(problem, [0] * 3, rl.attack(0.8), horizon=96).failure_probability == near(0.1 / 2)
