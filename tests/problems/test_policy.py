"""Labels, and a policy at work: acting, showing itself, and being saved."""

import dataclasses
import enum
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import robustlib as rl
from robustlib.problems.labels import Labels, Names


class Tank(NamedTuple):
    level: int
    weather: str


@dataclasses.dataclass(frozen=True)
class Room:
    lit: frozenset


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


def ring(states, actions=None, start=0):
    """Each state leads to the next. The action that pays in the i-th is i modulo 2 for agent a, and the last for b."""
    actions = actions or {"a": ["x", "y"], "b": [0.5, 1.5, None]}

    def step(state, action):
        i = states.index(state)
        yield 1, states[(i + 1) % len(states)], action == ("xy"[i % 2], None)

    return rl.MDP.from_function(step, start=states[start], actions=actions, gamma=0.5)


def reloaded(policy, folder):
    policy.save(folder / "policy.npz")
    return rl.load(folder / "policy.npz")


def test_nested_forms_are_numbered_with_the_last_component_fastest(tmp_path):
    names = Names([range(-1, 1), range(3), range(5, 7)], {7: None, "b": (["int8", (2,)],)})
    assert names.number({"b": ([1, 6],), 7: np.array(0)}) == 6 + 2 + 1
    assert [names.number(each) for each in names] == list(range(12))
    policy = rl.Policy(np.arange(12)[::-1], ("state",), labels=Labels(names, names, (0, 1, 2)))
    action = reloaded(policy, tmp_path).act({7: -1, "b": (np.array([0, 5]),)})
    assert repr(action) == "{7: 0, 'b': (array([2, 6], dtype=int8),)}"
    assert policy.table().iloc[0].tolist() == [0, 2, 6]
    for stranger in ({7: 1, "b": ([1, 6],)}, {7: 0}, {7: 0, "b": ([1],)}, 3, None):
        with pytest.raises(ValueError, match="is not one of"):
            names.number(stranger)


def test_acting_needs_each_axis_that_matters():
    actions = np.zeros((2, 3, 2, 100), int)
    actions[1, 2, 1, 7] = 2
    policy = rl.Policy(actions, ("trial", "time", "last", "state"), rl.puddle_world(), memory=("team", "thief"))
    assert policy.act(7, time=2, last=1, trial=1) == policy[1].act(7, time=2, last=1) == (1, 0)
    assert policy[1:].act(7, time=2, last=1) == policy[1][2][1].act(np.int8(7), time=50) == (1, 0)
    assert policy[1].act(7, time=2, last=0) == (0, 0)
    for given, message in [
        ({}, "trial=, on which"),
        ({"trial": 0}, "time=, on which"),
        ({"trial": 0, "time": 3}, "at most 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy.act(7, **given)
    for state in (-1, 100, 0.5, "7"):
        with pytest.raises(ValueError, match="not one of the states"):
            policy[0][0][0].act(state)
    assert rl.Policy(np.array([3, 5]), ("state",)).act(1) == 5


@pytest.mark.parametrize(
    "states",
    [
        ["low", "hög", "1", 1],
        [Tank(0, "dry"), Tank(np.int64(1), "wet"), (np.float32(0.1), (None, np.inf)), 10**30],
        [Room(frozenset("abc")), Room(frozenset()), Colour.RED, Colour.GREEN],
    ],
)
def test_a_loaded_policy_knows_the_states_by_their_names(states, tmp_path):
    problem = ring(states)
    loaded = reloaded(rl.solve(problem).policy, tmp_path)
    assert [loaded.act(state) for state in states] == [("x", None), ("y", None)] * 2
    assert rl.evaluate(problem, loaded).value == pytest.approx(2)
    assert rl.evaluate(ring(states, start=1), loaded).value == pytest.approx(2)  # found in another order


def test_a_file_keeps_the_axes_and_holds_no_pickle(tmp_path):
    actions = np.random.default_rng(0).integers(4, size=(2, 3, 2, 100))
    policy = rl.Policy(actions, ("trial", "time", "last", "state"), rl.puddle_world(), memory=("0 used", "1 used"))
    loaded = reloaded(policy, tmp_path)
    assert (loaded == policy).all() and (loaded.axes, loaded.memory) == (policy.axes, policy.memory)
    assert [file.name for file in tmp_path.iterdir()] == ["policy.npz"]
    with np.load(tmp_path / "policy.npz", allow_pickle=False) as file:
        assert dict(file)["format"] == 1


def test_names_that_a_file_cannot_hold_are_refused_and_the_older_file_stays(tmp_path):
    reloaded(rl.solve(ring([0, 1])).policy, tmp_path)
    for problem in ring([object(), 1]), ring([0, 1], {"lamp": list(Colour)}):
        with pytest.raises(ValueError, match="cannot be saved"):
            rl.solve(problem).policy.save(tmp_path / "policy.npz")
    assert rl.load(tmp_path / "policy.npz").act(1) == ("y", None)


def test_a_damaged_file_is_refused_or_still_right(tmp_path):
    file = tmp_path / "policy.npz"
    policy = rl.solve(ring([0, 1, 2, 3])).policy
    policy.save(file)
    whole = file.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 0x10]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    for content in [b"", whole[:200], b"0,1,2", pickle.dumps(policy), *flipped]:
        file.write_bytes(content)
        try:
            assert rl.load(file).table().equals(policy.table())
        except ValueError as error:
            assert "policy.npz is damaged" in str(error)
    policy.save(file)
    edited = {name: array for name, array in np.load(file).items() if name != "actions"}
    for arrays, message in [(edited, "damaged"), ({"actions": [1]}, "not written by"), ({"format": 2}, "newer")]:
        np.savez(file, **arrays)
        with pytest.raises(ValueError, match=message):
            rl.load(file)


def test_a_policy_for_another_problem_is_refused(tmp_path):
    loaded = reloaded(rl.solve(ring([0, 1])).policy, tmp_path)
    swapped = {"b": [0.5, 1.5, None], "a": ["x", "y"]}
    for other in ring([0, 2]), ring([0, 1], swapped), ring([0, 1], (3, 2)), ring([0, 1], 7), rl.puddle_world():
        with pytest.raises(ValueError, match="for another problem|2 is not one of the states"):
            rl.evaluate(other, loaded)


def test_a_saved_policy_keeps_to_its_map(tmp_path):
    policy = rl.solve(rl.puddle_world("S.\n.G")).policy
    loaded = reloaded(reloaded(policy, tmp_path), tmp_path)
    for other in map(rl.puddle_world, ["SP\n.G", "S..G"]):
        with pytest.raises(ValueError, match="saved for another map"):
            rl.evaluate(other, loaded)
        assert rl.evaluate(other, dataclasses.replace(loaded, grid=())).value == rl.evaluate(other, policy).value
    slippery = rl.puddle_world("S.\n.G", slip=0.5, gamma=0.9)
    assert rl.evaluate(slippery, loaded).value == rl.evaluate(slippery, policy).value < -1


def test_indexing_gives_a_policy_only_where_whole_policies_are_left():
    actions = np.arange(24).reshape(2, 3, 4)
    policy = rl.Policy(actions, ("trial", "time", "state"))
    for index, axes in [(np.int64(1), policy.axes[1:]), (slice(1), policy.axes), ([1, 0], policy.axes)]:
        assert policy[index].axes == axes and (policy[index] == actions[index]).all()
    for found in policy[0, 1], policy[:, :2], policy[None], policy[actions > 5], policy[0][:2], policy[0][0][3]:
        assert not isinstance(found, rl.Policy)


def test_a_pickle_leaves_out_the_problem():
    policy = rl.solve(ring([0, 1], {"a": ["x", "y"], "b": [None, 0], **{n: [0, 1, 2] for n in range(6)}})).policy
    content = pickle.dumps(policy)
    copy = pickle.loads(content)
    assert len(content) < 1500 and (copy.ties == policy.ties).all() and copy.act(1) == policy.act(1)


def test_a_policy_shows_what_each_agent_does():
    problem = ring([Tank(0, "dry"), Tank(1, "wet")])
    table = rl.solve(problem).policy.table()
    assert table["a"].to_dict() == {Tank(0, "dry"): "x", Tank(1, "wet"): "y"} and list(table) == ["a", "b"]
    assert rl.solve(problem, horizon=3).policy.table().equals(table)


def test_what_probabilities_say_of_a_terminal_state_is_not_read():
    problem = rl.MDP(np.eye(2)[[[1, 1], [1, 1]]], [[1, 3], [0, 0]], gamma=1, terminal=1, available=[[1, 1], [1, 0]])
    assert rl.evaluate(problem, [[0.5, 0.5], [np.nan, 7]]).value == pytest.approx(2)
