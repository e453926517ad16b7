"""A thread pool whose results do not depend on its size.

Kernels are serial and release the GIL. Numba's own parallel loops are not used: without TBB,
none of its threading layers is safe under both fork and threads.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  Numba's BLAS must be loaded before it is limited
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


class _SerialBlas:
    """Holds BLAS to one thread while anyone needs that.

    The limit belongs to the process, so overlapping users must share one, or the last to
    finish would restore the wrong value.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limit: Any = None

    def acquire(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._holders.append(threading.get_ident())

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            if not self._holders:
                self._limit.restore_original_limits()

    def forget_other_threads(self) -> None:
        """They do not exist in a forked child, and will never release."""
        self._lock = threading.Lock()
        held, self._holders = (
            self._holders,
            [h for h in self._holders if h == threading.get_ident()],
        )
        if held and not self._holders:
            self._limit.restore_original_limits()


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.forget_other_threads)


def thread_count(n_jobs: Any) -> int:
    """None and -1 mean all usable cores, -2 all but one, and so on."""
    n_jobs = -1 if n_jobs is None else n_jobs
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(joblib.cpu_count() + 1 + int(n_jobs), 1)


class Threads:
    """Lives for one call of the public API, since a pool does not survive a fork."""

    def __init__(self, n_jobs: int | None) -> None:
        self.count = thread_count(n_jobs)

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(self.count, thread_name_prefix="tensorkg")
        _serial_blas.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._pool.shutdown()
        finally:
            _serial_blas.release()

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. The calling thread works too."""
        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))

        def work() -> None:
            try:
                for i in waiting:
                    results[i] = job(items[i])
            finally:
                deque(waiting, maxlen=0)  # after an error or Ctrl-C, nobody starts another

        helpers = [self._pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return results

    def add_up(self, job: Callable[[Item], Sequence[Any]], items: Sequence[Item]) -> list[Any]:
        """The sums of the jobs' results, in the items' order whichever finishes first."""
        totals, early, lock, added = Totals(), {}, threading.Lock(), 0

        def run(i: int) -> None:
            nonlocal added
            early[i] = job(items[i])
            with lock:
                while added in early:
                    totals.add(early.pop(added))
                    added += 1

        self.map(run, range(len(items)))
        return totals.sums


class Totals:
    """Running sums, in float64, of several numbers or arrays."""

    def __init__(self) -> None:
        self.sums: list[Any] = []

    def add(self, parts: Sequence[Any]) -> None:
        if not self.sums:
            self.sums = [np.array(x, np.float64) if np.ndim(x) else float(x) for x in parts]
            return
        for i, part in enumerate(parts):
            self.sums[i] += part if np.ndim(part) else float(part)
