"""Which engine runs a job."""

import sys
from typing import Any

from tensorkg.engines.base import Engine
from tensorkg.engines.cpu.engine import CpuEngine


def open_engine(device: str | None, dtype: Any, n_jobs: int | None) -> Engine:
    # A program that has not imported tensorly cannot have switched its backend.
    tensorly = sys.modules.get("tensorly")
    backend = getattr(tensorly, "get_backend", lambda: "numpy")()
    if device is None and backend != "numpy":
        raise ValueError(
            f"tensorly's backend is {backend!r}, but tensorkg has an engine for NumPy only. "
            'Give device="cpu" to use that.'
        )
    if device not in (None, "cpu"):
        raise ValueError(f'There is no engine for device={device!r}. Use device="cpu".')
    return CpuEngine(dtype, n_jobs)
