"""Progress bars, on standard error."""

import sys
from collections.abc import Collection
from time import perf_counter
from typing import Any

from tqdm import tqdm

_LONG_JOB = 2.0  # seconds


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would leave a thread running for the life of the process


def progress_bar(
    steps: Collection[Any] | None,
    title: str,
    unit: str,
    verbose: bool | None,
    began: float | None = None,
    done: int = 0,
) -> tqdm:
    """Shown at once if `verbose`, never if it is False, and otherwise once the job is long."""
    spent = 0 if began is None else perf_counter() - began
    return _Bar(
        steps,
        desc=title,
        unit=unit,
        initial=done,
        disable=sys.stderr is None or (verbose is not None and not verbose),
        delay=0 if verbose else max(_LONG_JOB - spent, 0),
        mininterval=0.5,
    )
