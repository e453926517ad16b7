"""Slices that keep two rows per fibre, so that one gather serves both steps of a sweep.

Each slice is held by its rows or by its columns, whichever are fewer.
"""

import numpy as np

from tensorkg.compiling import kernel, prefetch
from tensorkg.engines.base import Hals, Solve, Solved
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.fibres import Fibres
from tensorkg.engines.cpu.gather import take_rows
from tensorkg.engines.cpu.layout import SparseRows, empty, follow, sort_into_rows, taken
from tensorkg.engines.cpu.solving import RowSolver, tile_rows
from tensorkg.engines.cpu.threads import Threads

_FEW_FIBRES = 12


class CpuSlices:
    """See `engines.base.Slices`."""

    def __init__(
        self, cells: Cells, flipped: np.ndarray, rank: int, dtype: np.dtype, threads: Threads
    ) -> None:
        n, _, m = cells.shape
        self.squared_norm = float(cells.values @ cells.values)
        self._fibres = fibres = Fibres(cells, flipped, rank, dtype)
        self._threads, count = threads, len(fibres.anchors)

        # What each fibre sends to its members, then what it sends to its anchor. The first
        # half holds its sum until then.
        self._messages = empty((2, count, rank), dtype)
        self._projection = empty((m, rank, rank), dtype)
        self._solution = empty((n, rank), dtype)
        numbers, (pointers, (members,), values) = np.arange(count, dtype=np.int32), fibres.rows
        sources = np.append(count + numbers, np.repeat(numbers, np.diff(pointers)))
        weights = np.append(np.ones(count, dtype), values)
        pointers, order = sort_into_rows(np.append(fibres.anchors, members), n)
        rows = SparseRows(pointers, (taken(sources, order),), taken(weights, order))
        self._solver = RowSolver(rows, follow(order, count + fibres.unknown), rank, threads)

    def impute(self, values: np.ndarray) -> None:
        self._fibres.rows.weights[self._fibres.unknown] = values
        self._solver.vary(values)

    def project(self, entities: np.ndarray) -> np.ndarray:
        self._entities = entities
        return self._fibres.project(
            entities, entities, self._projection, self._messages[0], self._threads
        )

    def solve_entities(
        self, cores: np.ndarray, rule: Solve | Hals, extra: np.ndarray | None = None
    ) -> Solved:
        fibres, rank = self._fibres, self._solution.shape[1]
        if isinstance(rule, Hals):
            self._solution[:] = self._entities
        tile = tile_rows(rank)
        self._threads.map(
            lambda pieces: _send_messages(
                pieces, fibres.flipped, fibres.anchors, self._entities, cores, tile, self._messages
            ),
            fibres.blocks,
        )
        return self._solver.solve((self._messages.reshape(-1, rank),), rule, self._solution, extra)


@kernel
def _send_messages(
    pieces: np.ndarray,
    flipped: np.ndarray,
    anchors: np.ndarray,
    entities: np.ndarray,
    cores: np.ndarray,
    tile: int,
    messages: np.ndarray,
) -> None:
    """y Rᵀ for the anchor and A[anchor] R for the members, with R transposed if flipped."""
    rank = entities.shape[1]
    anchored = np.empty((tile, rank), entities.dtype)
    transposed = np.empty((rank, rank), entities.dtype)
    for i in range(len(pieces)):
        k, _, start, stop = pieces[i]
        core = cores[k]
        prefetch(core.ravel())
        # BLAS is slow on a transposed view, so a copy pays unless the fibres are few.
        copied = stop - start > _FEW_FIBRES
        for c in range(rank if copied else 0):
            for d in range(rank):
                transposed[c, d] = core[d, c]
        for first in range(start, stop, tile):
            last = min(first + tile, stop)
            a, y = anchored[: last - first], messages[0][first:last]
            take_rows(entities, anchors[first:last], a)
            for rows, out, plain in (
                (y, messages[1][first:last], flipped[k]),
                (a, y, not flipped[k]),
            ):
                if plain or copied:
                    np.dot(rows, core if plain else transposed, out)
                else:
                    np.dot(rows, core.T, out)
