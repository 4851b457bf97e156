"""Run independent pieces of work on threads, with a progress bar and a prompt Ctrl-C."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any

from joblib import cpu_count  # unlike os.cpu_count, it knows of a container's limit
from tqdm import tqdm

from .checks import whole

_thread = threading.local()  # on our own threads, `stop` is the event that cancels their work


def count_workers(workers: int | None = None) -> int:
    """`workers`, or the cores that this process may use, and never more than ROBUSTLIB_MAX_WORKERS."""
    workers = cpu_count() if workers is None else whole("workers", workers, 1)
    cap = os.getenv("ROBUSTLIB_MAX_WORKERS", "").strip()
    if not cap:
        return workers
    return min(workers, whole("ROBUSTLIB_MAX_WORKERS", int(cap) if cap.isdecimal() else cap, 1))


def budgets(budget: int = 4000) -> Iterator[int]:
    """Sizes for successive calls of a kernel, which cannot be interrupted: each takes some tens of milliseconds."""
    while True:
        if hasattr(_thread, "stop") and _thread.stop.is_set():
            raise CancelledError
        began = time.perf_counter()
        yield budget
        took = time.perf_counter() - began
        if took < 0.01:
            budget = min(budget * 8, 2**24)
        elif took > 0.1:
            budget -= budget // 2


def progress_bar(total: int, unit: str, show: bool = True) -> Any:
    """A bar that appears after a second and goes when done. TQDM_DISABLE=1 turns all of them off.

    It is text in a notebook too, since a widget that has gone is still saved, and reopens as an error.
    """
    hidden = not show or bool(os.getenv("TQDM_DISABLE"))
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    return tqdm(
        total=total, unit=f" {unit}", unit_scale=total > 9999, leave=False, delay=1, disable=hidden, file=stream
    )


def show_progress(bar: Any, done: int) -> None:
    """Move the bar on. Until something is done the wait is for Numba, and it says so."""
    bar.bar_format = None if done else "compiling, {elapsed}"
    bar.update(done - bar.n)


def on_threads(work: Callable, n: int, workers: int | None = None, tick: Callable = lambda: None) -> list:
    """[work(0), …, work(n − 1)], with a `tick` ten times a second. An error or Ctrl-C stops every thread.

    Long work must draw on `budgets`, where it is stopped. Inside other such work, this runs on the thread it is on.
    """
    if hasattr(_thread, "stop"):
        return [work(i) for i in range(n)]
    results: list = [None] * n
    pending = iter(range(n))  # shared by the threads, since a future for each piece would cost 20 µs
    stop = threading.Event()

    def serve() -> None:
        _thread.stop = stop
        for i in pending:
            if not stop.is_set():
                results[i] = work(i)

    workers = count_workers(workers)
    pool = ThreadPoolExecutor(workers)
    try:
        running = {pool.submit(serve) for _ in range(min(workers, n))}
        while running:
            done, running = wait(running, 0.1, FIRST_EXCEPTION)
            for future in done:
                future.result()
            tick()
    finally:
        stop.set()
        pool.shutdown(wait=False)  # a thread may be compiling, which takes seconds and cannot be stopped
    return results
