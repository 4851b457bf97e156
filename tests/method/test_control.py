import dataclasses

import numpy as np
import pytest

import robustlib as rl
from robustlib.binding import Binding
from robustlib.problems.labels import Names, numbered

WORLD = rl.puddle_world("S...\n..P.\n.P..\n...G")
TEAM, Control, Controller = rl.TEAM, rl.Control, rl.Controller
MODELS = {
    "unequal rates": Control([TEAM, Controller(0), Controller(1, "random")], [0.8, 0.15, 0.05]),
    "both at once": Control([TEAM, Controller((0, 1), "flip")], [0.9, 0.1]),
    "picks its victim": rl.attack(0.1, picks_victim=True),
    "stuck": rl.attack(0.2, plays=1),
    "given policy": Control([TEAM, Controller(1, np.arange(16) % 2)], [0.7, 0.3]),
    "bursts": Control([TEAM, Controller(0)], [[0.9, 0.1], [0.4, 0.6]]),
    "by state": rl.attack(np.linspace(0, 0.3, 16)),
    "by action": Control([TEAM, Controller(1)], lambda action: [0.7, 0.3] if action == 3 else [1, 0]),
    "by time": Control([TEAM, Controller(0)], lambda time, last: [0.5, 0.5] if time == 1 or last else [1, 0]),
    "option": rl.Takeover(Controller(0, 1), initiation=[0, 1, 4], rate=0.3, termination=0.5),
    "budget": rl.budget(1),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_works_in_solve_evaluate_simulate_and_learn(name):
    threat, horizon = MODELS[name], 8 if name == "by time" else None
    best = rl.solve(WORLD, threat, horizon=horizon)
    run = rl.learn(WORLD, rl.QKappaStar(threat), episodes=60_000, alpha=1, epsilon=1, horizon=horizon)
    assert run.policy[0].axes == best.policy.axes and run.q[0].shape == best.q.shape
    assert rl.evaluate(WORLD, run.policy[0], threat, horizon=horizon).value == pytest.approx(best.value, abs=1e-5)
    returns = rl.simulate(WORLD, best.policy, threat, episodes=20_000, horizon=horizon).returns
    assert returns.mean() == pytest.approx(best.value, abs=4 * returns.std() / 20_000**0.5 + 1e-5)


def corridor(n):
    """n steps. At each, action 1 pays 1 and action 0 nothing."""
    P = np.eye(n + 1)[np.minimum(np.arange(n + 1) + 1, n)][:, None].repeat(2, axis=1)
    return rl.MDP(P, np.tile([0.0, 1], (n + 1, 1)), gamma=1, terminal=[n])


@pytest.mark.parametrize(
    ("threat", "value"),
    [
        (rl.attack(0.25), 3 * 0.75),
        (rl.attack(1, plays="flip"), 3),  # intend the opposite
        (Control([TEAM, Controller(0)], [[0.9, 0.1], [0.4, 0.6]]), 3 - 0.1 - 0.15 - 0.175),
        (rl.attack(0.2, persistence=0.5), 3 - 0.2 - 0.28 - 0.312),
        (Control([TEAM, Controller(0)], lambda time: [0, 1] if time == 2 else [1, 0]), 2),
        (rl.Takeover(Controller(0), initiation=[0], termination=0.25), 3 - 1 - 0.75 - 0.75**2),
        (rl.budget(0), 3),
        (rl.budget(2), 1),
    ],
)
def test_values_by_hand(threat, value):
    assert rl.solve(corridor(3), threat, horizon=3).value == pytest.approx(value)


def test_one_transition_updates_every_controller():
    run = rl.learn(corridor(1), rl.QKappa(rl.attack(0.1, persistence=0.5)), episodes=20, alpha=1, epsilon=1)
    assert run.q[0, :, 0].tolist() == [[0, 1], [0, 1]]


def test_agents_split_the_joint_action_as_unravel_index_does():
    executed = Binding(Control([TEAM, Controller((2, 0))], [0.5, 0.5]), numbered(1, (2, 3, 2))).model.moves[1]
    a = np.ravel_multi_index((0, 2, 1), (2, 3, 2))
    assert np.transpose(np.unravel_index(executed[a], (2, 3, 2))).tolist() == [
        [0, 2, 0],
        [1, 2, 0],
        [0, 2, 1],
        [1, 2, 1],
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Control([TEAM, Controller(0)], [0.9, 0.2]), "sum to 1.1"),
        (lambda: Control([TEAM, Controller(0)], [[1, 0], [0.5, 0.6]]), r"transition\[1\].*sum to 1.1"),
        (lambda: Control([TEAM, Controller(0)], [1.5, -0.5]), "the least is -0.5"),
        (lambda: Control([TEAM, Controller(0)], [1]), "2 probabilities"),
        (lambda: Control([TEAM, Controller(0)], lambda state: [1, state == 7]), "'state': 7.*sum to 2"),
        (lambda: Control([TEAM, Controller(0)], lambda s: [1, 0]), "takes 's'"),
        (lambda: Control([TEAM, Controller(0)], lambda time: [1, 0]), "horizon"),
        (lambda: Control([TEAM, Controller(2)], [0.9, 0.1]), "controller 1: there is no agent 2"),
        (lambda: Control([TEAM, Controller(-1)], [0.9, 0.1]), "no agent -1"),
        (lambda: Control([TEAM, Controller((0, 0))], [0.9, 0.1]), "twice"),
        (lambda: Control([Controller(0), TEAM], [0.9, 0.1]), "first controller"),
        (lambda: Control([TEAM, Controller(0, np.ones((16, 2)))], [0.9, 0.1]), "state 0.*sum to 2"),
        (lambda: Control([TEAM, Controller(plays="worst")], [0.9, 0.1]), "seizes nobody"),
        (lambda: Control([TEAM, Controller(plays=1)], [0.9, 0.1]), "seizes nobody"),
        (lambda: Control([TEAM, Controller("north")], [0.9, 0.1]), "no agent 'north'"),
        (lambda: Control([TEAM, Controller(0)], np.full((5, 1, 1, 2), 0.5)), r"shape \(5, 1, 1, 2\)"),
        (lambda: rl.attack(), "p must"),
        (lambda: rl.attack(0.1, rates=[0.1, 0.1]), "either p"),
        (lambda: rl.attack(rates=[0.1, 0.1], picks_victim=True), "either p"),
        (lambda: rl.attack(rates=[0.6, 0.6]), "sum of rates.*1.2"),
        (lambda: rl.attack(rates=[0.1, -0.1]), r"rates\[1\]"),
        (lambda: rl.attack(rates=[0.1] * 3), "3 entries"),
        (lambda: rl.attack(0.1, weights=[2, 1], picks_victim=True), "out of reach"),
        (lambda: rl.attack(1.2), "p must"),
        (lambda: rl.attack([0.1, 0.2]), "16 numbers"),
        (lambda: rl.attack(0.1, plays="wrost"), "wrost"),
        (lambda: rl.attack(0.1, plays=2), "action 2"),
        (lambda: rl.attack(0.1, weights=[1, 1, 1]), "3 entries"),
        (lambda: rl.attack(0.1, weights=[0, 0]), "weights"),
        (lambda: rl.attack(0.1, persistence=2), "persistence"),
        (lambda: rl.Takeover(Controller(0), [16], 0.5), r"0 to 15.*\[16\]"),
    ],
)
def test_a_bad_model_names_the_entry(make, message):
    with pytest.raises(ValueError, match=message):
        rl.solve(WORLD, make())


def one_step(rewards, **settings):
    """Two agents act once."""
    return rl.MDP(np.eye(2)[[[1] * 4] * 2], [rewards] * 2, gamma=1, terminal=[1], actions=(2, 2), **settings)


@pytest.mark.parametrize(
    ("threat", "value"),
    [
        (rl.attack(rates=[0.1, 0.2]), -0.1 * 100 - 0.2 * 10),
        (rl.attack(rates=[0, 0.2]), -0.2 * 10),  # hardening the first agent leaves the second's risk alone
        (rl.attack(rates=[0, 0]), 0),
        (rl.attack(rates=[0.7, 0.3]), -0.7 * 100 - 0.3 * 10),
        (rl.attack(0.5, picks_victim=True), -50),
        (rl.attack(0.5, picks_victim=True, weights=[0, 1]), -5),
    ],
)
def test_each_agent_has_its_own_risk(threat, value):
    assert rl.evaluate(one_step([0, -10, -100, -7]), [0, 0], threat).value == pytest.approx(value)


def test_rates_that_sum_to_1_within_rounding_are_accepted():
    assert rl.attack(rates=[1 / 9] * 9).p == rl.attack(rates=[0.05] * 20).p == 1


@pytest.mark.parametrize("horizon", [None, 1])
def test_a_team_that_is_sure_to_lose_control_still_intends_only_what_is_available(horizon):
    problem, threat = one_step([5, 0, -10, 5], available=[[1, 0, 1, 1]] * 2), rl.attack(1.0, plays="random")
    best = rl.solve(problem, threat, horizon=horizon)
    assert best.value == rl.evaluate(problem, best, threat, horizon=horizon).value == pytest.approx(1.25)
    assert not best.policy.ties[..., 1].any()
    played = rl.simulate(problem, best, threat, episodes=1000, horizon=horizon)
    assert set(played.returns) == {5, -10}


def tank():
    """The search numbers the levels 2, 1 and 0 as states 0, 1 and 2."""

    def step(level, action):
        level += action.count("on") - 1
        yield (1, level, level) if 0 <= level <= 2 else (1, rl.FAILED, -50)

    return rl.MDP.from_function(step, start=2, actions={"north": ["off", "on"], "south": ["off", "on"]}, gamma=0.9)


def test_a_control_model_speaks_of_a_problem_by_its_names():
    by_number = np.zeros((4, 1, 4, 2))
    by_number[..., 0], by_number[0, 0, 2] = 1, [0.5, 0.5]
    named = Control(
        [TEAM, Controller("south")],
        lambda state, action: by_number[2 - state, 0, 2 * (action == ("on", "off"))] if state in (0, 1, 2) else [1, 0],
    )
    for ours, theirs in [
        (named, Control([TEAM, Controller(1)], by_number)),
        (rl.Takeover(Controller("south"), [2], 0.5), rl.Takeover(Controller(1), np.arange(4) == 0, 0.5)),
        (rl.budget(1, "south"), rl.budget(1, 1)),
    ]:
        for mine, expected in zip(*(Binding(each, tank().labels).model for each in (ours, theirs))):
            assert np.array_equal(mine, expected)
    assert Binding(rl.attack(0.1, persistence=0.5), tank().labels).memory == ("team", "north", "south")
    assert Binding(rl.attack(0.1), tank().labels).memory == ()
    with pytest.raises(ValueError, match="no agent 'east'.*the agents are .'north', 'south'."):
        rl.solve(tank(), rl.budget(1, "east"))


@pytest.mark.parametrize("names", [(1, 2), (1, 0), (("pump", 1), ("pump", 2))])
def test_an_attack_finds_each_agent_whatever_it_is_called(names):
    def step(state, action):
        yield 1, rl.DONE, -100 * action[0] - 10 * action[1]

    problem = rl.MDP.from_function(step, start=0, actions=dict.fromkeys(names, [0, 1]), gamma=1)
    assert rl.solve(problem, rl.attack(rates=[0.1, 0.2])).value == pytest.approx(-0.1 * 100 - 0.2 * 10)
    assert rl.solve(problem, rl.attack(0.5, picks_victim=True, weights=[0, 1])).value == pytest.approx(-5)


@pytest.mark.parametrize("name", MODELS)
def test_only_a_model_that_ignores_the_state_binds_without_states(name):
    stateless = WORLD.labels._replace(states=Names([]))
    if name in ("given policy", "by state", "option"):
        with pytest.raises(ValueError, match="depends on the state"):
            Binding(MODELS[name], stateless, 3)
    else:
        models = [Binding(MODELS[name], each, 3).timeline for each in (stateless, WORLD.labels)]
        assert all(map(np.array_equal, *models))


def test_an_attack_cannot_be_changed_behind_its_checks():
    threat = rl.attack(0.1, plays="flip")
    with pytest.raises(dataclasses.FrozenInstanceError):
        threat.p = 7
    with pytest.raises(ValueError, match="p must"):
        dataclasses.replace(threat, p=7)
    assert repr(dataclasses.replace(threat, p=0.2)) == "attack(0.2, plays='flip')"


def test_a_model_for_too_many_steps_is_refused_before_it_is_asked_anything():
    with pytest.raises(MemoryError, match="10,000,000 steps"):
        Binding(Control([TEAM, Controller(0)], lambda time: 1 / 0), WORLD.labels, 10**7)
