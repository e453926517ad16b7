"""A thread pool whose results do not depend on its size.

Kernels are serial and release the GIL. Numba's own parallel loops are not used: without TBB,
none of its threading layers is safe under both fork and threads.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
import numpy as np

from tensorkg.engines.cpu.blas import limit_this_thread, serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")


def _prepare_worker() -> None:
    limit_this_thread()
    np.seterr(all="ignore")


class Threads:
    """Lives for one call of the public API, since a pool does not survive a fork."""

    def __init__(self, n_jobs: int | None) -> None:
        """None and -1 mean all usable cores, -2 all but one, and so on."""
        if n_jobs is not None and (
            isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0
        ):
            raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
        self._jobs = -1 if n_jobs is None else int(n_jobs)
        self.uses_every_core = self._jobs == -1

    @cached_property
    def count(self) -> int:
        return self._jobs if self._jobs > 0 else max(joblib.cpu_count() + 1 + self._jobs, 1)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(serial_blas())
            stack.enter_context(np.errstate(all="ignore"))  # results are checked, not steps
            self._pool = stack.enter_context(
                ThreadPoolExecutor(max(self.count - 1, 1), "tensorkg", initializer=_prepare_worker)
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def __getstate__(self) -> dict[str, Any]:
        """Without the pool, so that a cluster can move or spill a layout."""
        return {name: x for name, x in vars(self).items() if name not in ("_pool", "_stack")}

    def map(self, job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results in order. The calling thread works too, so a job may itself call this."""
        if len(items) < 2:
            return [*map(job, items)]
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
        if len(items) == 1:
            totals.add(job(items[0]))
            return totals.sums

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
            self.sums = [
                np.array(x, np.float64) if getattr(x, "ndim", 0) else float(x) for x in parts
            ]
            return
        for i, part in enumerate(parts):
            self.sums[i] += part if getattr(part, "ndim", 0) else float(part)
