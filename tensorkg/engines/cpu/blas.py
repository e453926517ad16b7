"""Hold BLAS to one thread, since its own pool would fight ours and change the rounding.

MKL and OpenMP builds keep a limit per thread. For the others it belongs to the process, so
overlapping users must share one, or the last to finish would restore the wrong value.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg.cython_blas  # noqa: F401  Numba's BLAS must be loaded before it is limited
from threadpoolctl import OpenBLASController, ThreadpoolController


@cache
def _libraries(per_thread: bool) -> list[Any]:
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set_limits(per_thread: bool, counts: list[int] | None = None) -> list[int]:
    """Set the libraries' thread counts, by default to 1, and give what they were."""
    libraries = _libraries(per_thread)
    before = [library.num_threads for library in libraries]
    # threadpoolctl silently ignores every thread but the first that set a limit.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(libraries, counts or [1] * len(libraries)):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread(force=True)
    return before


def limit_this_thread() -> list[int]:
    return _set_limits(per_thread=True)


class _ProcessLimit:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._original: list[int] = []

    def acquire(self) -> None:
        with self._lock:
            before = _set_limits(per_thread=False)
            self._original = self._original if self._holders else before
            self._holders.append(threading.get_ident())

    def release(self) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            if not self._holders:
                _set_limits(per_thread=False, counts=self._original)

    def forget_other_threads(self) -> None:
        """They do not exist in a forked child, and will never release."""
        self._lock = threading.Lock()
        held = self._holders
        self._holders = [holder for holder in held if holder == threading.get_ident()]
        if held and not self._holders:
            _set_limits(per_thread=False, counts=self._original)


_process_limit = _ProcessLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process_limit.forget_other_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    _process_limit.acquire()
    before = limit_this_thread()
    try:
        yield
    finally:
        _set_limits(per_thread=True, counts=before)
        _process_limit.release()
