"""A PettingZoo parallel environment as one team."""

from statistics import fmean
from typing import Any

import gymnasium
from gymnasium.spaces import Dict

from .numbering import MASK


class Team(gymnasium.Env):
    """Observations and actions stay PettingZoo's dicts by agent. The reward is the mean of the agents' rewards.

    The episode lasts until every agent has left. One that leaves early keeps its last observation.
    """

    def __init__(self, env: Any) -> None:
        self.parallel = env
        self._max_episode_steps = getattr(env.unwrapped, "max_cycles", None)
        self.observation_space = Dict()
        self.action_space = Dict()
        for agent in env.possible_agents:
            seen = env.observation_space(agent)
            if isinstance(seen, Dict):  # PettingZoo may put the mask here, but it is no part of the state
                seen = Dict({key: seen[key] for key in seen if key != MASK})
            self.observation_space[agent] = seen
            self.action_space[agent] = env.action_space(agent)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        self._seen, infos = self.parallel.reset(seed=seed, options=options)
        return self._seen, self._info(infos)

    def step(self, action: Any) -> tuple:
        seen, rewards, ended, _, infos = self.parallel.step({agent: action[agent] for agent in self.parallel.agents})
        self._seen = self._seen | seen
        over = not self.parallel.agents
        terminated = over and all(ended.values())
        return self._seen, fmean(rewards.values()), terminated, over and not terminated, self._info(infos)

    def _info(self, infos: dict) -> dict:
        """Each agent's info, and their masks, which PettingZoo puts either there or in the observations."""
        masks = {}
        for agent in self.parallel.agents:
            seen = self._seen[agent]
            holder = seen if isinstance(seen, dict) and MASK in seen else infos[agent]
            if holder.get(MASK) is not None:
                masks[agent] = holder[MASK]
        return {**infos, MASK: masks or None}

    def close(self) -> None:
        self.parallel.close()
