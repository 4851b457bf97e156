"""Gymnasium's tables in, and our problems out."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

import robustlib as rl

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))  # its version differs between releases
MAP = "S..\n.P.\n..G"
THREATS = {
    "nobody": None,
    "worst": rl.attack(0.3),
    "flip": rl.attack(0.3, plays="flip"),
    "persistent": rl.attack(0.2, persistence=0.6),
    "budget": rl.budget(1),
    "takeover": rl.Takeover(rl.Controller(1, plays=1), initiation=[1], termination=0.5, rate=0.4),
    "timed": rl.Control([rl.TEAM, rl.Controller(0)], lambda time: [0.5, 0.5] if time == 1 else [1, 0]),
}


@pytest.mark.parametrize(
    ("name", "gamma", "horizon", "value"),
    [
        ("CliffWalking-v1", 1, None, -13),
        ("CliffWalking-v1", 0.9, None, -(1 - 0.9**13) / 0.1),  # not −10, although the table goes on from the goal
        ("FrozenLake-v1", 1, 100, 0.744190),
        ("FrozenLake-v1", 1, None, 14 / 17),
        ("FrozenLake8x8-v1", 1, 200, 0.913220),
    ],
)
def test_known_values(name, gamma, horizon, value):
    assert rl.solve(rl.from_gymnasium(name, gamma=gamma), horizon=horizon).value == pytest.approx(value, abs=2e-6)


@pytest.mark.parametrize(("name", "options"), [("CliffWalkingSlippery-v1", {}), (TAXI, {"is_rainy": True})])
def test_values_agree_with_value_iteration_on_gymnasium_s_own_table(name, options):
    env, v = gymnasium.make(name, **options), np.zeros(500)
    table = np.array([[(each + [(0, 0, 0, 0)] * 2)[:3] for each in row.values()] for row in env.unwrapped.P.values()])
    p, after, reward, ends = np.moveaxis(table, -1, 0)
    for _ in range(300):
        v = (p * (reward + 0.9 * (1 - ends) * v[after.astype(int)])).sum(axis=2).max(axis=1)
    problem = rl.from_gymnasium(env, gamma=0.9)
    assert rl.solve(problem).values[~problem.terminal] == pytest.approx(v[~problem.terminal], abs=2e-6)
    assert problem.start == pytest.approx(env.unwrapped.initial_state_distrib)


def test_our_cliff_is_gymnasium_s():
    for ours, theirs in zip(rl.cliff_walk(0.9).table, rl.from_gymnasium("CliffWalking-v1", gamma=0.9).table):
        assert np.array_equal(ours, theirs)


def test_a_hole_in_the_ice_is_a_failure():
    env = gymnasium.make("FrozenLake-v1", desc=["SG", "HH"])  # the second hole cannot be entered
    right = [2] * 4  # which slips up or down, each a third of the time
    assert rl.evaluate(rl.from_gymnasium(env, gamma=1), right).failure_probability == pytest.approx(0.5)
    assert rl.evaluate(rl.from_gymnasium(env, gamma=1, failure=()), right).failure_probability == 0


class Published(gymnasium.Env):
    """States 5 and 6, actions −1 and 0. Entering state 6 ends the episode only after action 0."""

    observation_space, action_space = spaces.Discrete(2, start=5), spaces.Discrete(2, start=-1)

    def __init__(self, last=((1, 5, 4, True),)):
        self.P = {5: {-1: [(1, 6, 1, False)], 0: [(1, 6, 2, True)]}, 6: {-1: [(1, 6, 3, True)], 0: last}}


def test_a_table_whose_spaces_do_not_start_at_zero():
    assert rl.solve(rl.from_gymnasium(Published(), gamma=0.5, start=0)).q.tolist() == [[3, 2], [3, 4]]
    masked = rl.from_gymnasium(Published(last=[]), gamma=0.5, start=0, available=[[1, 1], [1, 0]])
    assert rl.solve(masked).value == 2.5


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: "Blackjack-v1", {}, "no table.*rl.learn"),
        (lambda: "CartPole-v1", {}, "no table"),
        (lambda: wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), abs), {}, "TransformReward"),
        (lambda: gymnasium.make(TAXI, fickle_passenger=True), {}, "fickle"),
        (lambda: "CliffWalking-v1", {"failure": [40]}, "state 40, but no episode ends there"),
        (Published, {}, "start="),
        (Published, {"start": [1, 0, 0]}, "start must be"),
        (lambda: Published([(1, 5, 4)]), {"start": 0}, "must list"),
        (lambda: Published([(1, 7, 4, True)]), {"start": 0}, r"P\[6\]\[a\] must list"),
        (lambda: Published([(0.5, 5, 4, True)]), {"start": 0}, "state 1, action 1: probabilities sum to 0.5"),
    ],
)
def test_a_table_that_is_missing_or_untrue_is_refused(make, options, message):
    with pytest.raises(ValueError, match=message):
        rl.from_gymnasium(make(), gamma=1, **options)


class Toll(FrozenLakeEnv):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1, *rest


class Mirrored(gymnasium.ObservationWrapper):
    """Numbers the seven cells from the right, and publishes the table in those numbers."""

    def __init__(self, env, toll=0):
        super().__init__(env)
        self.P = {
            6 - s: {a: [(p, 6 - after, r - toll, ends) for p, after, r, ends in row[a]] for a in row}
            for s, row in env.unwrapped.P.items()
        }

    def observation(self, observation):
        return 6 - observation


ROW = {"desc": ["SFFFFFG"], "is_slippery": False}


def test_a_table_that_a_new_step_or_reset_may_have_made_untrue_is_refused():
    patched = FrozenLakeEnv(**ROW)
    patched.step = lambda action: None
    for env in Toll(**ROW), wrappers.TimeLimit(Toll(**ROW), 9), patched:
        with pytest.raises(ValueError, match="the new `step`"):
            rl.from_gymnasium(env, gamma=1)

    class Later(FrozenLakeEnv):
        def reset(self, **options):
            super().reset(**options)
            self.s = 4
            return 4, {}

    with pytest.raises(ValueError, match="start="):
        rl.from_gymnasium(Later(**ROW), gamma=0.5)
    assert rl.solve(rl.from_gymnasium(Later(**ROW), gamma=0.5, start=4)).value == pytest.approx(0.5)


def test_a_wrapper_s_own_table_is_read():
    env = wrappers.TimeLimit(Mirrored(Toll(**ROW), toll=1), 50)
    assert rl.solve(rl.from_gymnasium(env, gamma=1, start=6)).value == pytest.approx(-5)
    with pytest.raises(ValueError, match="start="):  # the lake's own start is in the lake's numbers
        rl.from_gymnasium(env, gamma=1)
    with pytest.raises(ValueError, match="TransformReward"):
        rl.from_gymnasium(wrappers.TransformReward(env, abs), gamma=1, start=6)


@pytest.mark.parametrize("nothing", [{}, [], {a: [] for a in range(4)}])
def test_a_terminal_state_needs_no_outcomes(nothing):
    env = FrozenLakeEnv()
    for s in 5, 7, 11, 12, 15:
        env.P[s] = nothing
    assert rl.solve(rl.from_gymnasium(env, gamma=1)).value == pytest.approx(14 / 17, abs=1e-5)
    del env.P[3][2]
    with pytest.raises(ValueError, match=r"P\[3\]"):
        rl.from_gymnasium(env, gamma=1)


@pytest.mark.parametrize("flat", [False, True])
def test_gymnasium_can_sample_by_the_mask(flat):
    available = [[True, False, False, False, True, False]]
    env = rl.to_gymnasium(rl.MDP(np.ones((1, 6, 1)), [0], gamma=0.5, actions=(2, 3), available=available), flat=flat)
    env.action_space.seed(0)
    for info in env.reset(seed=0)[1], env.step(0)[4]:
        drawn = {tuple(np.ravel(env.action_space.sample(mask=info["action_mask"]))) for _ in range(40)}
        assert drawn == ({(0,), (4,)} if flat else {(0, 0), (0, 1), (1, 0), (1, 1)})
        assert flat or info["joint_action_mask"].tolist() == [[1, 0, 0], [0, 1, 0]]


def test_numbering():
    space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Tuple([spaces.MultiDiscrete([2, 4], start=[1, 0])])])
    numbering = rl.Numbering(space)
    assert numbering.shape == (3, 2, 4) and numbering.number((0, ([2, 3],))) == 1 * 8 + 1 * 4 + 3
    assert all(numbering.element(i) in space and numbering.number(numbering.element(i)) == i for i in range(24))
    for wrong in [(2, ([1, 0],)), (0, ([0, 0],)), (0, ([1],)), (0.5, ([1, 0],)), None, "abc"]:
        with pytest.raises(ValueError, match="is not one of"):
            numbering.number(wrong)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("name", THREATS)
def test_check_env(name, flat):
    horizon = 6 if name == "timed" else None
    env = rl.to_gymnasium(rl.puddle_world(MAP), THREATS[name], horizon=horizon, flat=flat)
    check_env(env)
    assert isinstance(env.action_space, spaces.Discrete if flat else spaces.MultiDiscrete)


@pytest.mark.parametrize(("name", "horizon"), [*((name, 4) for name in THREATS), ("worst", None), ("persistent", None)])
def test_the_best_policy_earns_its_exact_value_in_the_environment(name, horizon):
    # Every reward differs, so that a wrong attacker, time or last controller shows.
    rng = np.random.default_rng(1)
    P, R = rng.dirichlet([0.3] * 4, (4, 4)), rng.normal(size=(4, 4)) * 3
    problem = rl.MDP(P, R, gamma=0.9, start=[0.5, 0.5, 0, 0], terminal=3, actions=(2, 2))
    best, env = (
        rl.solve(problem, THREATS[name], horizon=horizon),
        rl.to_gymnasium(problem, THREATS[name], horizon=horizon),
    )
    policy, returns = np.asarray(best.policy), np.zeros(700)
    assert rl.Numbering(env.observation_space).shape == policy.shape
    for episode in range(len(returns)):
        (seen, _), discount, over = env.reset(seed=None if episode else 0), 1.0, False
        while not over:
            seen, reward, over, _, _ = env.step(np.array(divmod(policy[tuple(np.atleast_1d(seen))], 2)))
            returns[episode], discount = returns[episode] + discount * reward, discount * 0.9
    assert returns.mean() == pytest.approx(best.value, abs=3.5 * returns.std() / len(returns) ** 0.5)


def test_a_step_says_what_happened():
    env = rl.to_gymnasium(rl.puddle_world(MAP), rl.attack(1, weights=[0, 1]), horizon=9)
    assert env.reset(seed=0)[0].tolist() == [0, 0]
    seen, *step, info = env.step([1, 0])  # we intend to go right, and the attacker adds down
    assert seen.tolist() == [1, 4] and step == [-1000, True, False]
    assert [info[key] for key in ("intended", "controller", "executed", "failure")] == [2, 2, 3, True]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_a_horizon_ends_an_episode_and_a_step_limit_cuts_it():
    for options, flags in [({"horizon": 2}, (True, False)), ({"max_steps": 2}, (False, True))]:
        env = rl.to_gymnasium(rl.puddle_world(MAP), **options)
        env.reset(seed=0)
        assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), flags]


def test_nobody_executes_an_unavailable_action():
    problem = rl.MDP(np.ones((1, 3, 1)), [[1, 2, -9]], gamma=0.5, available=[[True, True, False]])
    for threat in None, rl.attack(0.5), rl.attack(0.5, plays="random"):
        env = rl.to_gymnasium(problem, threat)
        check_env(env)
        assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
        assert {env.step(2)[1] for _ in range(50)} == {1, 2}
    for wrong in 3, -1, 0.5, [0, 1], None:
        with pytest.raises(ValueError, match="is not one of"):
            env.step(wrong)


def test_copies_are_independent_and_seeded():
    env = rl.to_gymnasium(rl.cliff_walk(), rl.attack(0.5, plays="random"))
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env)), gymnasium.make(env.spec, render_mode=None)]
    copies.append(gymnasium.make(env.spec).unwrapped)
    for each in copies:
        each.reset(seed=5)
    walks = np.array([[each.step(0)[0] for each in copies] for _ in range(30)])
    assert (walks == walks[:, :1]).all() and len(set(walks[:, 0])) > 1


def test_a_run_on_it_can_be_continued():
    env, settings = rl.to_gymnasium(rl.puddle_world(MAP), THREATS["flip"]), {"trials": 2}
    half = rl.learn(env, rl.QLearning(), episodes=20, **settings)
    whole = rl.learn(env, rl.QLearning(), episodes=40, **settings)
    assert np.array_equal(rl.learn(env, rl.QLearning(), episodes=20, initial=half, **settings).q, whole.q)


def test_flat_spaces_can_be_learned_in_with_their_masks():
    problem = rl.MDP(np.ones((1, 4, 1)), [[1, 2, 3, 4]], gamma=0, actions=(2, 2), available=[[1, 0, 1, 1]])
    env = rl.to_gymnasium(problem, max_steps=50, flat=True)
    run = rl.learn(env, rl.QLearning(), episodes=1, alpha=1, epsilon=1, gamma=0)
    assert run.q.tolist() == [[[1, -np.inf, 3, 4]]]


def test_a_control_model_may_use_the_problem_s_names():
    def step(state, action):
        yield 1, {"dawn": "dusk", "dusk": rl.DONE}[state], 10 * (action[0] == "on") + (action[1] == "on")

    problem = rl.MDP.from_function(step, start="dawn", actions={"amy": ["off", "on"], "bob": ["off", "on"]}, gamma=1)
    at_dusk = rl.Control([rl.TEAM, rl.Controller("amy")], lambda state: [state != "dusk", state == "dusk"])
    env = rl.to_gymnasium(problem, at_dusk)
    env.reset(seed=0)
    assert [env.step([1, 1])[1] for _ in range(2)] == [11, 1]


def test_without_gymnasium_the_error_says_what_to_install():
    code = "import sys; sys.modules['gymnasium'] = None; import robustlib as rl; rl.from_gymnasium('Taxi-v4', gamma=1)"
    assert (
        "pip install gymnasium" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
