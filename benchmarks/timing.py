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


def usual_seconds(job: Callable[[], object], budget: float = 0.25) -> float:
    """The median of as many runs as fill the budget, after a first one. A long job runs once.

    A job that gives a float has timed the part that counts.
    """
    times: list[float] = []
    start = perf_counter()
    while len(times) < 50:
        began, own = perf_counter(), job()
        times.append(own if type(own) is float else perf_counter() - began)
        del own
        if perf_counter() - start > budget * (1 if times[1:] else 8):
            break
    return median(times[1:] or times)
