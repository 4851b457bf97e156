"""Turn a sweep's combinations into jobs. A job is one run with all its tests, or one call of `solve`."""

from collections.abc import Iterable
from copy import deepcopy
from functools import cache, partial
from typing import Any
from uuid import uuid4

import numpy as np

from .._digest import digest
from .._threads import on_threads
from ..binding import Binding
from ..exact.evaluation import evaluate
from ..exact.planning import solve
from ..exact.simulation import simulate
from ..problems.mdp import MDP
from ..problems.policy import epsilon_greedy
from ..training.learning import learn
from .axes import described
from .jobs import Job


def plan(combinations: Iterable, learning: dict, under: Any, optimum: bool, store: Any) -> tuple:
    """The jobs, of which equal ones are one; and for each combination its labels, its key and its optimum's key."""
    jobs: dict = {}
    common = digest(learning)
    opened = cache(_opened)

    @cache
    def identity(thing: Any) -> str:
        """A hash of an algorithm or a problem, with all the code and data that it reads."""
        try:
            return digest(opened(thing).env if isinstance(thing, str) else thing)
        except (TypeError, ValueError, ImportError, RecursionError) as error:
            if store is not None:
                raise ValueError(f"a store cannot tell when {thing} changes, for what it reads: {error}") from None
            return uuid4().hex

    @cache
    def bound(problem: Any, control: Any, horizon: Any = None, remembered: tuple = ()) -> tuple:
        """A hash of a problem under a control model, which is checked against it; and what that model remembers."""
        binding = Binding(control, opened(problem).labels, horizon, remembered)
        return digest(identity(problem), binding.timeline), binding.memory

    def add(
        problem: Any, algorithm: Any, attacked: bool, threat: Any, horizon: Any, test_epsilon: float, **own: Any
    ) -> tuple:
        school, problem = problem if isinstance(problem, tuple) else (problem, problem)
        real = threat if attacked else under
        assumed, memory = bound(school, algorithm.control)
        run = digest(identity(algorithm), assumed, bound(school, real), own, common)
        exam = digest(bound(problem, threat, horizon, memory), horizon)
        key = digest(run, exam, test_epsilon)
        work = partial(_learn, school, algorithm, under=real, **own, **learning)
        jobs.setdefault(run, Job(work, {})).tests[key] = problem, threat, horizon, test_epsilon
        if optimum:
            jobs[exam] = Job(_solve, {exam: (problem, threat, horizon)})
        return key, exam

    planned = []
    for combination in combinations:
        chosen = {name: value for name, _, value in combination}
        labels = {name: label for name, label, _ in combination if label is not None}
        chosen["algorithm"] = chosen["algorithm"](chosen["threat"])
        planned.append((described(**chosen) | labels, *add(**chosen)))
    return jobs.values(), planned


def _opened(problem: Any) -> Any:
    if isinstance(problem, MDP):
        return problem
    from ..gym.live import Live

    return Live(problem)


def _learn(
    school: Any, algorithm: Any, tests: list, workers: Any, greedy: bool, test_episodes: int, **learning: Any
) -> list:
    """For each test, a record for each checkpoint and trial: all that is kept of a run."""
    if not isinstance(school, MDP):
        school = deepcopy(school)  # an environment changes as it is used
    if "steps" in learning:
        from ..extensions.deep import learn_deep

        last: Any = learn_deep(school, algorithm, **learning)  # on one thread, since more could change its rounding
    else:
        last = learn(school, algorithm, workers=workers, **learning)
    runs = last.history.values() if "checkpoints" in learning else [last]

    @cache
    def measure(run: Any, problem: Any, threat: Any, horizon: Any, epsilon: float) -> Any:
        policy = epsilon_greedy(getattr(run, "greedy", run) if greedy else run, epsilon)
        if isinstance(problem, MDP):
            got = evaluate(problem, policy, threat, horizon=horizon)
            return got.value, got.failure_probability, got.unfinished
        seen = simulate(
            deepcopy(problem), policy, threat, episodes=test_episodes, seed=learning["seed"], horizon=horizon, q=run
        )
        return np.mean([seen.returns, seen.failed, seen.unfinished], axis=-1)

    def records(run: Any, problem: Any, threat: Any, *rest: Any) -> Any:
        columns = dict(zip(["value", "failure_probability", "unfinished"], measure(run, problem, threat, *rest)))
        columns["value_no_attack"], _, columns["unfinished_no_attack"] = measure(run, problem, None, *rest)
        if "episodes" in learning:
            columns.update(
                training_falls=run.failures,
                training_steps=run.steps,
                training_truncated=run.truncated,
                training_reward=run.reward,
            )
        return np.rec.fromarrays(columns.values(), names=list(columns))  # type: ignore[call-overload]

    return on_threads(lambda i: np.concatenate([records(run, *tests[i]) for run in runs]), len(tests), workers)


def _solve(tests: list, **_: Any) -> list:
    return [solve(problem, threat, horizon=horizon).value for problem, threat, horizon in tests]
