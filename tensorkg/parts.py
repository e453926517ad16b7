"""Data that is either whole and here, or in parts on a cluster. Code for one serves for both.

A graph's parts each hold all the links between some pairs of entities. So whatever concerns one
triple, its repeats, its mirror or its inverse can be done part by part.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, attrgetter, itemgetter
from typing import Any, TypeVar

from tensorkg.workers import Future, Workers

Result = TypeVar("Result")


@dataclass(frozen=True)
class Parts:
    """A value for each of the first places of a cluster."""

    workers: Workers
    futures: Sequence[Future]

    @classmethod
    def made(cls, workers: Workers, jobs: Sequence[Callable[[], Any]]) -> "Parts":
        return cls(workers, [workers.submit(place, job) for place, job in enumerate(jobs)])

    def map(self, jobs: Sequence[Callable[[Any], Any]]) -> "Parts":
        """Each part through a job of its own."""
        pairs = enumerate(zip(jobs, self.futures))
        return Parts(self.workers, [self.workers.submit(place, *pair) for place, pair in pairs])

    def regrouped(
        self, deal: Callable[[Any], Sequence[Any]], joins: Sequence[Callable[..., Any]]
    ) -> "Parts":
        """Each part is dealt into a piece per join, which makes a new part of all its pieces."""
        dealt = mapped(self, deal)
        pieces = (mapped(dealt, itemgetter(place)).futures for place in range(len(joins)))
        futures = [self.workers.submit(i, joins[i], *own) for i, own in enumerate(pieces)]
        return Parts(self.workers, futures)

    @cached_property
    def shape(self) -> Any:
        """Of parts that are graphs or cells: the whole tensor's, which each of them has."""
        return next(each(self, attrgetter("shape")))

    @cached_property
    def unknown(self) -> Any:
        """Their unknown cells, all of which the first part has."""
        return next(each(self, attrgetter("unknown")))


def mapped(data: Any, change: Callable[[Any], Any]) -> Any:
    """The data after a change that can be made part by part. `change` must be picklable."""
    return data.map([change] * len(data.futures)) if isinstance(data, Parts) else change(data)


def each(data: Any, job: Callable[[Any], Result]) -> Iterator[Result]:
    """What the job finds in each part, in turn."""
    found = mapped(data, job)
    return data.workers.results(found.futures) if isinstance(data, Parts) else iter([found])


def total(data: Any, job: Callable[[Any], Any]) -> Any:
    """The sum of that, for numbers or arrays."""
    return reduce(add, each(data, job))
