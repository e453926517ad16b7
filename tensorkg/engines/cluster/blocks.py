"""Cells dealt to workers by rows, and jobs that run beside them.

The client holds every factor. A job gets copies, and gives new rows or sums. So it can run again
at any time, and only a job that has ended changes the fit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tensorkg.engines.cells import AnyCells, Cells, degrees
from tensorkg.engines.cluster.ownership import Ownership
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.graph.coords import members
from tensorkg.parts import Parts
from tensorkg.workers import Future, Workers, distributed

Result = TypeVar("Result")

_BYTES_PER_CELL = 60
_ROW_WORK = 4  # beside its cells, in cells


class Copies:
    """The arrays that the workers hold, each under a name. One that has not changed stays."""

    def __init__(self, workers: Workers, edits: Callable[[], int] = lambda: 0) -> None:
        """`edits` counts the times that the engine may have changed any array in place.

        Without it, the caller must drop an array that changes.
        """
        self._workers, self._edits = workers, edits
        self._sent: dict[Any, tuple[np.ndarray, int, Callable[[int], Future]]] = {}

    def of(self, name: Any, array: np.ndarray) -> Callable[[int], Future]:
        sent, edits, _ = self._sent.get(name, (None, 0, None))
        if sent is not array or edits != self._edits():
            self.drop(name)
            self._sent[name] = array, self._edits(), self._workers.broadcast(array)
        return self._sent[name][2]

    def drop(self, *names: Any) -> None:
        """All, if none is named."""
        for name in names or [*self._sent]:
            self._sent.pop(name, None)


class Blocks:
    """Each place owns some rows, and has a layout of the cells with one on these axes.

    `lay_out(engine, cells, ...)` makes that from the cells for each axis, on which the place's
    own rows then count from 0.
    """

    def __init__(
        self,
        cells: Parts,
        axes: Sequence[int],
        dtype: np.dtype,
        lay_out: Callable[..., Any],
    ) -> None:
        self._workers = cells.workers
        self.owned = Ownership.sharing(degrees(cells, axes) + _ROW_WORK, self._workers.count)
        joins = [
            partial(_Block, lay_out, dtype, axes, self.owned, i) for i in range(self.owned.places)
        ]
        self._parts = cells.regrouped(partial(_deal, axes, self.owned), joins)

    def run(
        self,
        jobs: Iterable[Callable[..., Any]],
        arrays: dict[Any, np.ndarray],
        copies: Copies,
        finish: Callable[[Iterator[Any]], Any],
    ) -> Any:
        """Each place's job gets its layout, its rows and the arrays. `finish` gets the results."""
        workers = self._workers

        def attempt(lost: bool) -> Any:
            if lost:
                copies.drop()
            sent = [copies.of(*item) for item in arrays.items()]
            futures = [
                workers.submit(i, partial(_Block.run, job=job), block, *(copy(i) for copy in sent))
                for i, (job, block) in enumerate(zip(jobs, self._parts.futures))
            ]
            return finish(workers.results(futures))

        return workers.retried(attempt)

    def own(self, values: np.ndarray | None, rows: np.ndarray) -> list[Any]:
        """Each place's share of some values, given the row of each."""
        if values is None:
            return [None] * self.owned.places
        return [values[which] for which in members(self.owned.owner(rows), self.owned.places)]


def in_parts(cells: AnyCells, workers: Workers) -> Parts:
    """If they are here, they are sent. The unknown ones stay together, and so in their order."""
    if isinstance(cells, Parts):
        return cells
    shares = np.array_split(np.arange(len(cells.values)), workers.count)
    first, *others = map(cells.where, shares)
    parts = first, *(part._replace(unknown=part.unknown[:, :0]) for part in others)
    return Parts.made(workers, [partial(Cells, *part) for part in parts])


class _Block:
    """A layout on a worker. Its buffers serve one job at a time."""

    def __init__(
        self,
        lay_out: Callable[..., Any],
        dtype: np.dtype,
        axes: Sequence[int],
        owned: Ownership,
        place: int,
        *pieces: Sequence[Cells],
    ) -> None:
        from dask.utils import SerializableLock

        self._rows, self._lock = owned.rows(place), SerializableLock()
        cells = [_joined(own, axis, self._rows) for axis, own in zip(axes, zip(*pieces))]
        self._size = _BYTES_PER_CELL * sum(len(each.values) for each in cells)
        self._engine = CpuEngine(dtype, distributed().get_worker().state.nthreads)
        with self._engine:
            self._layout = lay_out(self._engine, *cells)

    def __sizeof__(self) -> int:
        return self._size  # so that Dask does not take it for cheap to move

    def run(self, *arrays: np.ndarray, job: Callable[..., Result]) -> Result:
        with self._lock, self._engine:
            return job(self._layout, self._rows, *map(self._engine.array, arrays))


def _deal(axes: Sequence[int], owned: Ownership, cells: Cells) -> list[tuple[Cells, ...]]:
    def pieces(axis: int) -> Iterator[Cells]:
        stored, unknown = (
            members(owned.owner(coords[axis]), owned.places)
            for coords in (cells.coords, cells.unknown)
        )
        for own, own_unknown in zip(stored, unknown):
            yield cells.where(own)._replace(unknown=cells.unknown.take(own_unknown, axis=1))

    return [*zip(*map(pieces, axes))]


def _joined(pieces: Sequence[Cells], axis: int, rows: np.ndarray) -> Cells:
    shapes, *arrays = zip(*pieces)
    h, t, m = (len(rows) if each == axis else size for each, size in enumerate(shapes[0]))
    cells = Cells((h, t, m), *(np.concatenate(each, axis=-1) for each in arrays))
    numbers = np.empty(shapes[0][axis], np.int32)
    numbers[rows] = np.arange(len(rows))
    for coords in (cells.coords, cells.unknown):
        coords[axis] = numbers[coords[axis]]
    return cells
