"""Do a sweep's jobs on threads or on an executor, and keep each result under a hash of all that it depends on."""

import sys
from collections.abc import Callable, Collection
from concurrent.futures import as_completed
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from .._digest import digest
from .._source import fingerprint
from .._threads import count_workers, on_threads, progress_bar


class Job(NamedTuple):
    """`work` takes the `tests`, which are filed by their hashes, and gives an array for each."""

    work: Callable
    tests: dict

    def run(self, workers: int | None = 1, progress: bool = False) -> dict:
        return dict(zip(self.tests, self.work([*self.tests.values()], workers=workers, progress=progress)))


def do(jobs: Collection[Job], trials: int, store: Any, executor: Any, workers: int | None, progress: bool) -> dict:
    """The result of every test, from the store if it is there. Only this process touches the store."""
    source = fingerprint()
    results = {}
    if store is not None:
        software = digest(source, sys.version, [version(name) for name in ("numpy", "numba", "scipy")])
        store = Path(store, software[:16]).expanduser()
        store.mkdir(parents=True, exist_ok=True)
        for _, tests in jobs:
            for key in list(tests):
                with suppress(Exception), open(store / f"{key}.npz", "rb") as file:  # missing, cut short or damaged
                    results[key] = np.load(file)["result"]
                    del tests[key]
    todo = [job for job in jobs if job.tests]

    def finish(made: dict) -> None:
        for key, result in made.items():
            results[key] = result
            if store:
                np.savez(store / key, result=result)
        bar.update()

    with progress_bar(len(todo), "jobs", progress) as bar:
        if executor is None:
            # One job to a thread. Jobs too few to fill a last round take turns instead, and share out their trials.
            over = len(todo) % count_workers(workers)
            split = len(todo) - over * (over < trials)
            on_threads(lambda i: finish(todo[i].run()), split, workers)
            for job in todo[split:]:
                finish(job.run(workers, progress))
        else:
            pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
            # Plain pickle can send neither a lambda, nor a function that a notebook defines.
            futures = [pool.submit(_remote, cloudpickle.dumps(job), digest(source, job)) for job in todo]
            try:
                for future in as_completed(futures):
                    finish(future.result())
            finally:
                for future in futures:
                    future.cancel()
    return results


def _remote(pickled: bytes, expected: str) -> dict:
    job = cloudpickle.loads(pickled)
    if digest(fingerprint(), job) != expected:
        raise RuntimeError("a worker has other code than this process, in robustlib or in your module: restart both")
    return job.run()
