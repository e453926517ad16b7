"""The timing method, shared by tensorkg and its peers. Standard library only."""

from collections.abc import Callable
from statistics import median
from time import perf_counter


def seconds(job: Callable[[], object]) -> float:
    start = perf_counter()
    job()
    return perf_counter() - start


def median_seconds(job: Callable[[], object], repeats: int) -> float:
    return median(seconds(job) for _ in range(repeats))


def sweep_seconds(fit: Callable[[int], object], short: int, long: int, repeats: int) -> float:
    """What one more sweep costs: a long fit less a short one, over the extra sweeps."""
    gaps = [seconds(lambda: fit(long)) - seconds(lambda: fit(short)) for _ in range(repeats)]
    return median(gaps) / (long - short)
