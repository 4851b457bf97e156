"""PettingZoo's parallel environments, as one team."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces

import robustlib as rl

pettingzoo = pytest.importorskip("pettingzoo")


class Relay(pettingzoo.ParallelEnv):
    """Both act, and are paid the sum of their actions. Then Zed leaves, and Amy acts again, but may not play 2."""

    metadata, possible_agents = {}, ["zed", "amy"]

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(3), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def see(self):
        seen = {"observation": self.time, "action_mask": np.int8([1, 1, self.time == 0])}
        return dict.fromkeys(self.agents, seen)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["zed", "amy"], 0
        return self.see(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents and not (self.time and actions["amy"] == 2)
        self.time += 1
        seen, self.agents = self.see(), self.agents[1:]
        ended = {agent: agent not in self.agents for agent in seen}
        reward = dict.fromkeys(seen, sum(actions.values()))
        return seen, reward, ended, dict.fromkeys(seen, False), {agent: {} for agent in seen}


def test_a_team_shares_its_reward_obeys_its_masks_and_outlives_an_agent():
    run = rl.learn(Relay(), rl.QKappa(0.2), episodes=300, alpha=1, epsilon=1)
    assert run.q[0, 0].max() == pytest.approx(4 + 0.9 * 1)  # a tenth of the time Amy is seized, and plays 0
    assert run.policy.act(Relay().reset()[0]) == {"zed": 2, "amy": 2}
    threat = rl.Control([rl.TEAM, rl.Controller("amy")], [0, 1])
    assert rl.simulate(Relay(), run, threat, episodes=2).returns.tolist() == [[2, 2]]


class Pushers(pettingzoo.ParallelEnv):
    """They see nothing, and are paid the sum of all their actions, until the episode is cut short after two steps."""

    metadata, possible_agents = {}, ["zed", "amy"]

    def __init__(self, space, **info):
        self.space, self.infos = space, dict.fromkeys(self.possible_agents, info)

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return self.space

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents, 0
        return dict.fromkeys(self.agents, 0), self.infos

    def step(self, actions):
        self.time += 1
        self.agents = self.agents if self.time < 2 else []
        step = 0, np.sum(list(actions.values())), False, not self.agents
        return *(dict.fromkeys(actions, each) for each in step), self.infos


@pytest.mark.parametrize(
    ("env", "best"),
    [(Pushers(spaces.MultiDiscrete([2, 2])), 4), (Pushers(spaces.Discrete(3), action_mask=np.int8([1, 1, 0])), 2)],
    ids=["several parts each", "masks"],
)
def test_a_team_whose_episodes_are_cut_short(env, best):
    assert rl.learn(env, rl.QLearning(), episodes=100, alpha=1, epsilon=1, gamma=0).q.max() == best


def test_rock_paper_scissors_is_learned_saved_and_played_in_a_new_process(tmp_path):
    pytest.importorskip("pygame")
    env = pettingzoo.make("parallel", "classic/rps-v2")
    run = rl.learn(env, rl.QKappa(0.1), episodes=20, gamma=0.5)
    assert run.steps == 20 * 15 and run.truncated == 20 and not run.q.any()  # what one wins, the other loses
    run.policy.save(tmp_path / "team.npz")
    seen, _ = env.reset(seed=0)
    code = "import sys, robustlib as rl; print(rl.load(sys.argv[1]).act({'player_0': 3, 'player_1': 3}))"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "team.npz"], capture_output=True, encoding="utf-8")
    assert done.stdout.strip() == str(run.policy.act(seen))
    with pytest.raises(TypeError, match="parallel_env"):
        rl.learn(pettingzoo.make("aec", "classic/rps-v2"), rl.QLearning(), episodes=1)


def test_a_team_of_pursuers_learns_a_network(tmp_path):
    pytest.importorskip("pygame")
    env = pettingzoo.make("parallel", "sisl/pursuit-v6", n_pursuers=2, n_evaders=3, obs_range=3, max_cycles=10)
    run = rl.learn_deep(env, rl.QKappa(0.1), steps=40, gamma=0.9, under=rl.attack(0.1))
    run.save(tmp_path / "team.npz")
    seen, _ = env.reset(seed=0)
    assert run.q(seen).shape == (1, 25) and len(run.returns[0]) == 4
    assert rl.load(tmp_path / "team.npz").act(seen) == run.act(seen) and list(run.act(seen)) == env.agents
    assert rl.simulate(env, run, rl.attack(0.1), episodes=2).lengths.tolist() == [[10, 10]]
