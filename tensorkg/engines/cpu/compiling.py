"""How kernels are compiled. They check no bounds, so their callers validate first."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    # Sums may be reordered for SIMD. Full `fastmath` would also delete the tests for NaN.
    compiled = numba.njit(
        function, nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy"
    )
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder is writable: compile in every process
            compiled.enable_caching()
    return compiled
