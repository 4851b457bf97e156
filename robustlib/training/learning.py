"""`learn`: check the settings, and run the trials on threads."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from operator import length_hint
from typing import Any

import numpy as np

from .._digest import digest
from .._threads import count_workers, on_threads, progress_bar, show_progress
from ..binding import Binding
from ..checks import fits, floats, whole
from ..method.control import Threat
from ..method.values import EXPECTED_KAPPA
from ..problems.mdp import MDP, step_limit
from ..problems.policy import Policy
from .algorithms import OneStep
from .ledger import Ledger
from .progress import WORTH_COMPILING, Progress, group_size
from .rules import as_algorithm, faithfully
from .runs import Run
from .schedules import Schedule, as_schedule, varies
from .sources import TableSource


def learn(
    problem: Any,
    algorithm: Any,
    *,
    episodes: int,
    trials: int = 1,
    seed: int = 0,
    alpha: float | Schedule = 0.1,
    epsilon: float | Schedule = 0.1,
    max_steps: int | None = None,
    under: Threat | None = None,
    workers: int | None = None,
    horizon: int | None = None,
    checkpoints: Iterable[int] = (),
    progress: bool = True,
    gamma: float | None = None,
    initial: Any = 0.0,
) -> Run:
    """Learn from experience, in independent trials. Trial i depends only on `seed` and i.

    `problem` is an MDP, or a Gymnasium or PettingZoo environment or an id, with discount `gamma` (by default 1).
    `algorithm` is one of ours, or your own function of one state's Q-values (see `Rule`). `alpha` and `epsilon`
    are numbers or `decay` schedules. `max_steps` (by default 5 per state, and at least 500) truncates an episode,
    which still bootstraps. `under` trains under real attacks. With a `horizon`, episodes end after that many steps
    and Q gains a time axis. `checkpoints` lists episode counts at which to keep the run, in `.history`.

    `initial` is where Q starts: a number, or an array shaped like one trial's `.q`. Or it is a `Run` of this problem
    and algorithm, whose trials go on for `episodes` more, just as in one longer run. Give its other settings again.
    """
    horizon = None if horizon is None else whole("horizon", horizon, 1)
    source = _source(problem, gamma, horizon)
    algorithm = as_algorithm(algorithm)
    episodes = whole("episodes", episodes)
    trials = whole("trials", trials, 1)
    seed = whole("seed", seed, most=2**128)
    workers = count_workers(workers)
    S, A = source.available.shape
    assumed = Binding(algorithm.control, source.labels, horizon)
    real = Binding(under, source.labels, horizon)
    M = len(assumed.memory) or 1
    settings = source.settings | {"max_steps": step_limit(S, max_steps)}

    origin = repr(algorithm), horizon, real.memory, settings, S, A, source.table
    earlier = initial if isinstance(initial, Run) else None
    before = 0
    if earlier:
        if digest(earlier._origin) != digest(origin) or trials not in (1, len(earlier.steps)):
            raise ValueError(
                f"{earlier} can go on only with its own problem, algorithm, trials, step limits and memory of attacks. "
                "To start another run from what it learned, give initial=run.q[0]"
            )
        trials = len(earlier.steps)
        before = earlier.episodes

    fits("learning", 8000, checkpoints=length_hint(checkpoints))
    checkpoints = {whole("a checkpoint", each, before, before + episodes) for each in checkpoints}
    stops = sorted({*checkpoints, before + episodes})
    weight = source.weight + algorithm.weight
    fits("learning", weight, states=S, joint_actions=A, controllers=M, trials=trials, checkpoints=len(stops))
    ledger = Ledger(stops, trials, earlier._ledger if earlier else None)
    like = Policy(np.zeros(0), ("trial", *assumed.axes), source.problem, memory=assumed.memory, labels=source.labels)
    long = source.threaded and trials * episodes >= WORTH_COMPILING
    alpha = as_schedule("alpha", alpha)
    epsilon = as_schedule("epsilon", epsilon)
    drifts = algorithm.target == EXPECTED_KAPPA and (varies(epsilon) or before > 0)

    def work() -> Run:
        job = algorithm.job(
            source.labels, assumed.model, real.model, alpha=alpha, epsilon=epsilon, drifts=drifts, **settings
        )
        if algorithm.hooks != OneStep.hooks or algorithm.chooses:  # it must be told when an episode begins
            job = job._replace(home=-1)
        history = dict(earlier.history) if earlier else {}
        if earlier:
            state = copy.deepcopy(earlier._progress)
        else:
            size = group_size(algorithm, job, S * A, trials, workers) if long else 1
            state = Progress(algorithm, job, source, _first_q(initial, source, horizon, M), trials, seed, size)

        def tick() -> None:
            show_progress(bar, int(state.now.episode.sum()) - trials * before)

        def train(group: int) -> None:
            for _ in state.advance(group, algorithm, job, source, ledger, stop, long):
                if not source.threaded:
                    tick()

        for stop in stops:
            if source.threaded:
                on_threads(train, -(-trials // state.size), workers, tick)
            else:
                list(map(train, range(trials)))
            kept = state if stop == stops[-1] else copy.deepcopy(state)
            now = kept.now
            tallies = now.steps.copy(), now.truncated.copy(), now.failures.copy(), now.reward.copy()
            run = Run(algorithm, stop, *tallies, {}, kept, ledger, job, like, source.experience, origin)
            if stop in checkpoints:
                history[stop] = run
        return replace(run, history=history)

    with source.borrowed(), progress_bar(trials * episodes, "episodes", progress) as bar:
        return faithfully(work)


def _source(problem: Any, gamma: float | None, horizon: int | None) -> Any:
    if isinstance(problem, MDP):
        return TableSource(problem, gamma, horizon)
    if not isinstance(problem, str) and not hasattr(problem, "reset"):
        raise TypeError(f"problem must be an MDP, or a Gymnasium environment or its id, not {problem!r}")
    from ..gym.source import LiveSource

    return LiveSource(problem, gamma, horizon)


def _first_q(initial: Any, source: Any, horizon: int | None, M: int) -> np.ndarray:
    """Q (time·S, M·A), from a number or from the axes that users see."""
    rows, A = source.available.shape
    shape = (horizon or 1, M, rows // (horizon or 1), A)
    seen = tuple(n for n, present in zip(shape, [horizon, M > 1, True, True]) if present)
    q = floats("initial", initial)
    if q.shape not in [(), seen]:
        raise ValueError(f"initial must be a number, a Run, or one trial's Q, of shape {seen}; got shape {q.shape}")
    q = np.broadcast_to(q, seen).reshape(shape).swapaxes(1, 2).reshape(rows, M * A)
    available = np.tile(source.available, M) if source.table else q != -np.inf  # as an earlier run found the masks
    if not np.isfinite(q[available]).all() or not available.any(axis=1).all():
        raise ValueError("initial must be finite for every action that may be available")
    return np.where(available, q, np.nan)
