"""`Attacked` and `simulate` on live environments, against exact values and values by hand."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import robustlib as rl

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))  # its version differs between releases
THREATS = {
    "worst": rl.attack(0.2),
    "flip": rl.attack(0.2, plays="flip"),
    "persistent": rl.attack(0.1, persistence=0.7),
    "by state": rl.attack(np.linspace(0.4, 0, 16)),
    "budget": rl.budget(1),
    "timed": rl.Control([rl.TEAM, rl.Controller(0)], lambda time: [0.3, 0.7] if time == 1 else [1, 0]),
}


def lake():
    """Reaching the goal within 12 steps pays 1."""
    return gymnasium.make("FrozenLake-v1", desc=["SFFF", "FFFH", "FFGF", "HFFF"], max_episode_steps=12)


def agrees(returns, value):
    return returns.mean() == pytest.approx(value, abs=3.5 * returns.std() / returns.size**0.5)


class Pays(gymnasium.Env):
    """One step, which pays 10 times the first agent's action plus the second's."""

    observation_space, action_space = spaces.Discrete(1, start=7), spaces.MultiDiscrete([2, 3], start=[1, 4])

    def __init__(self, **info):
        self.info = info

    def reset(self, *, seed=None, options=None):
        return 7, self.info

    def step(self, action):
        assert action in self.action_space
        return 7, 10 * action[0] + action[1], True, False, {"failure": action[0] == 1}


@pytest.mark.parametrize("name", THREATS)
def test_the_best_plan_earns_its_exact_value_on_the_lake(name):
    best = rl.solve(rl.from_gymnasium(lake(), gamma=1), THREATS[name], horizon=12)
    assert agrees(rl.simulate(lake(), best, THREATS[name], episodes=1000).returns, best.value)


def test_every_form_of_a_policy_earns_its_exact_value():
    problem, threat = rl.from_gymnasium(lake(), gamma=0.9), THREATS["flip"]
    policy = rl.solve(problem).policy
    forms = [policy, np.asarray(policy).tolist(), policy.act]
    played = [rl.simulate(lake(), each, threat, episodes=100).returns for each in forms]
    assert played[0].shape == (100,) and (played == played[0]).all()
    sloppy = rl.epsilon_greedy(policy, 0.5)
    exact = rl.evaluate(rl.from_gymnasium(lake(), gamma=1), sloppy, threat, horizon=5)
    played = rl.simulate(lake(), sloppy, threat, episodes=1500, horizon=5)
    assert agrees(played.returns, exact.value) and agrees(played.unfinished, exact.unfinished)
    assert played.lengths.max() == 5


def test_the_attacker_minimises_each_trial_s_own_q():
    run = rl.learn(Pays(), rl.QLearning(), episodes=60, trials=2, alpha=1, epsilon=1)
    run.q[1] *= -1  # the second trial's attacker is misled into leaving the best action alone
    threat = rl.attack(1, weights=[1, 0])
    played = rl.simulate(Pays(), run, threat, episodes=3)
    assert played.returns.tolist() == [[16] * 3, [26] * 3] and played.failed.tolist() == [[True] * 3, [False] * 3]
    assert np.array_equal(rl.simulate(Pays(), run.greedy, threat, episodes=3, q=run).returns, played.returns)


def test_a_step_says_what_happened_and_the_attacker_obeys_the_mask():
    env = rl.Attacked(Pays(action_mask=([1, 1], [0, 1, 1])), rl.attack(1, weights=[0, 1]), q=lambda seen: range(6))
    env.reset(seed=0)
    _, reward, *_, info = env.step([2, 6])
    assert reward == 25 and [info[key] for key in ("intended", "controller", "executed")] == [5, 2, 4]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([2, 6])


def test_an_attacker_without_memory_reads_its_own_row_of_a_q_that_has_one():
    q = [[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5], [5, 5, 5, 5, 0, 5]]
    played = rl.simulate(Pays(), lambda seen: [2, 6], rl.attack(1, weights=[0, 1]), episodes=1, q=lambda seen: q)
    assert played.returns == [25]


def test_attacks_leave_the_environment_s_own_random_numbers_alone():
    def walk(env):
        env.reset(seed=3)
        return [env.step(0)[:2] for _ in range(30)]

    stuck = rl.attack(0.5, plays=0)
    assert walk(rl.Attacked("CliffWalkingSlippery-v1", stuck)) == walk(gymnasium.make("CliffWalkingSlippery-v1"))


@pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity)")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", TAXI, "CartPole-v1"])
def test_check_env_accepts_it(name):
    env = gymnasium.make(name)
    threat = rl.attack(0.3, persistence=0.5)
    check_env(rl.Attacked(env, threat, q=lambda seen: np.arange(env.action_space.n)), skip_render_check=True)


def test_a_seed_fixes_each_episode():
    def played(**settings):
        return rl.simulate("CartPole-v1", lambda seen: int(seen[3] > 0), THREATS["flip"], **settings).returns

    assert np.array_equal(played(episodes=2), played(episodes=3)[:2])
    assert not np.array_equal(played(episodes=2), played(episodes=2, seed=1))


def test_an_agent_of_stable_baselines_learns_under_attack_and_is_judged():
    sb3 = pytest.importorskip("stable_baselines3")
    threat = THREATS["flip"]
    agent = sb3.DQN("MlpPolicy", rl.Attacked(lake(), threat), seed=0, learning_rate=0.01).learn(400)
    actions, _ = agent.predict(np.arange(16), deterministic=True)
    exact = rl.evaluate(rl.from_gymnasium(lake(), gamma=1), actions, threat, horizon=12)
    played = rl.simulate(lake(), lambda seen: agent.predict(seen, deterministic=True)[0], threat, episodes=300)
    assert played.returns.mean() == pytest.approx(exact.value, abs=0.1)
    assert played.unfinished.mean() == pytest.approx(exact.unfinished, abs=0.1)


@pytest.mark.parametrize(
    ("env", "policy", "options", "error", "message"),
    [
        ("FrozenLake-v1", [0] * 16, {"control": rl.attack(0.1)}, TypeError, "needs q="),
        (
            "FrozenLake-v1",
            [0] * 16,
            {"control": rl.attack(1), "q": lambda seen: [1, 2]},
            ValueError,
            "size 2 into shape",
        ),
        ("FrozenLake-v1", [0] * 15, {}, ValueError, "another problem"),
        ("FrozenLake-v1", [4] * 16, {}, ValueError, "at most 3"),
        ("FrozenLake-v1", lambda seen: 4, {}, ValueError, "4 is not one of"),
        ("CartPole-v1", lambda seen: 0, {"control": THREATS["by state"]}, ValueError, "depends on the state"),
        ("Pendulum-v1", lambda seen: 0, {}, TypeError, "Box.* is not supported"),
        ("CliffWalking-v1", lambda seen: 0, {"control": THREATS["timed"]}, ValueError, "needs a horizon"),
        ("CliffWalking-v1", lambda seen: 0, {}, ValueError, "give a horizon"),
        ("CartPole-v1", lambda seen: 0, {"horizon": 0}, ValueError, "horizon must be a whole number"),
    ],
)
def test_what_cannot_be_played_is_refused(env, policy, options, error, message, monkeypatch):
    monkeypatch.setattr("robustlib.gym.simulation.LONGEST", 50)
    with pytest.raises(error, match=message):
        rl.simulate(env, policy, episodes=1, **options)


def test_a_plan_or_a_memory_that_does_not_fit_is_refused():
    problem = rl.from_gymnasium(lake(), gamma=1)
    with pytest.raises(ValueError, match="time.* must be at most 4"):
        rl.simulate(lake(), rl.solve(problem, horizon=5), episodes=9)
    with pytest.raises(ValueError, match="σ"):
        rl.simulate(lake(), rl.solve(problem, rl.budget(1), horizon=12), rl.attack(0.1), episodes=1)


def test_a_timed_model_takes_the_horizon_of_an_environment_that_has_no_limit():
    right_at_once = rl.Control([rl.TEAM, rl.Controller(0, plays=1)], lambda time: [time > 0, time == 0])
    assert rl.simulate("CliffWalking-v1", lambda seen: 0, right_at_once, episodes=1, horizon=3).returns == [-102]


def test_a_horizon_may_be_a_whole_float():
    assert rl.simulate("CliffWalking-v1", lambda seen: 0, episodes=1, horizon=5e0).lengths.tolist() == [5]


def test_a_policy_s_memory_is_checked_against_attacks_that_begin_late():
    world = rl.puddle_world("S..\n..G")
    policy = rl.solve(world, rl.attack(0.1, persistence=0.5)).policy
    late = rl.Control([rl.TEAM, rl.Controller(0, "random")], lambda time: [time == 0, time > 0])
    with pytest.raises(ValueError, match="σ must mean the same"):
        rl.simulate(rl.to_gymnasium(world), policy, late, episodes=1, horizon=4)
