"""Slices kept as fibres, for models with one entity factor and a core per slice.

Slices are hypersparse. Each keeps only its non-empty rows, or its non-empty columns if they
are fewer (it is then *flipped*). A fibre is one of these: its *anchor* is the entity that its
cells share, and its *members* are the others. One gather per fibre, y = Σ value · A[member],
serves both the projection and the next entity step.
"""

import numpy as np

from tensorkg.compiling import kernel, prefetch
from tensorkg.engines.base import Hals, Solve, Solved
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.gather import LOOKAHEAD
from tensorkg.engines.cpu.layout import (
    SparseRows,
    balanced_blocks,
    empty,
    follow,
    runs,
    sort_into_rows,
)
from tensorkg.engines.cpu.solving import RowSolver, accumulate, gather_rows, tile_rows
from tensorkg.engines.cpu.threads import Threads
from tensorkg.graph.coords import distinct, pack

_FEW_FIBRES = 12


class CpuSlices:
    """See `engines.base.Slices`."""

    def __init__(self, cells: Cells, rank: int, dtype: np.dtype, threads: Threads) -> None:
        n, _, m = cells.shape
        self.squared_norm = float(cells.values @ cells.values)
        unknown = len(cells.values) + np.arange(cells.unknown.shape[1])
        cells = cells.storing_unknown()
        heads, tails, relations = cells.coords
        self._threads, self._tile = threads, tile_rows(rank)

        def fibre_counts(ends: np.ndarray) -> np.ndarray:
            return np.bincount(distinct(pack([relations, ends])) // (ends.max() + 1), minlength=m)

        self._flipped = fibre_counts(tails) < fibre_counts(heads)
        anchors, members = np.where(self._flipped[relations], [tails, heads], [heads, tails])
        order = sort_into_rows(members, n)[1]
        for keys, size in ((anchors, n), (relations, m)):
            order = sort_into_rows(keys, size, order)[1]
        self._unknown = follow(order, unknown)
        anchors, members, relations = anchors[order], members[order], relations[order]
        pointers = runs(relations, anchors)
        self._fibres = SparseRows(pointers, (members,), cells.values[order].astype(dtype))
        self._anchors = anchors[pointers[:-1]]
        count = len(self._anchors)
        self._cut_into_pieces(relations[pointers[:-1]], m, rank)

        # What each fibre sends to its members, then what it sends to its anchor. The first
        # half holds y until then.
        self._messages = empty((2, count, rank), dtype)
        self._projection = empty((m, rank, rank), dtype)
        self._spares = empty((len(self._spilled), rank, rank), dtype)
        self._solution = empty((n, rank), dtype)
        fibres = np.arange(count, dtype=np.int32)
        sources = np.append(count + fibres, np.repeat(fibres, np.diff(pointers)))
        weights = np.append(np.ones(count, dtype), self._fibres.weights)
        pointers, order = sort_into_rows(np.append(self._anchors, members), n)
        rows = SparseRows(pointers, (sources[order],), weights[order])
        self._solver = RowSolver(rows, follow(order, count + self._unknown), rank, threads)

    def _cut_into_pieces(self, slices: np.ndarray, m: int, rank: int) -> None:
        """A piece is the part of a slice in one block: its slice, target, and range of fibres.

        A slice's first piece is projected in place. Any other goes to a spare matrix.
        """
        starts = np.searchsorted(slices, np.arange(m))
        work = (np.diff(self._fibres.pointers) + 4 + rank / 4) * max(rank, 32)
        work[starts[starts < len(work)]] += rank**2
        blocks = balanced_blocks(work)
        cuts = np.setdiff1d([start for start, _ in blocks], starts)
        self._spilled = slices[cuts]
        starts = np.append(starts, cuts)
        order = np.argsort(starts, kind="stable")
        starts, owners = starts[order], np.append(np.arange(m), self._spilled)[order]
        pieces = np.column_stack([owners, order, starts, np.append(starts[1:], len(work))])
        reach = np.minimum(starts, len(work) - 1)  # empty slices at the end join the last block
        self._blocks = [pieces[slice(*np.searchsorted(reach, span))] for span in blocks]

    def impute(self, values: np.ndarray) -> None:
        self._fibres.weights[self._unknown] = values
        self._solver.vary(values)

    def project(self, entities: np.ndarray) -> np.ndarray:
        self._entities = entities
        self._threads.map(
            lambda pieces: _project(
                pieces, self._flipped, self._anchors, *self._fibres,
                entities, self._tile, self._messages[0], self._projection, self._spares,
            ),
            self._blocks,
        )  # fmt: skip
        for spare, owner in zip(self._spares, self._spilled):
            self._projection[owner] += spare
        return self._projection

    def solve_entities(
        self, cores: np.ndarray, rule: Solve | Hals, extra: np.ndarray | None = None
    ) -> Solved:
        if isinstance(rule, Hals):
            self._solution[:] = self._entities
        self._threads.map(
            lambda pieces: _send_messages(
                pieces, self._flipped, self._anchors,
                self._entities, cores, self._tile, self._messages,
            ),
            self._blocks,
        )  # fmt: skip
        messages = self._messages.reshape(-1, self._solution.shape[1])
        return self._solver.solve((messages,), rule, self._solution, extra)


@kernel
def _take_rows(matrix: np.ndarray, index: np.ndarray, first: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        prefetch(matrix[index[min(first + i + LOOKAHEAD, len(index) - 1)]])
        source, target = matrix[index[first + i]], out[i]
        for c in range(len(target)):
            target[c] = source[c]


@kernel
def _project(
    pieces: np.ndarray,
    flipped: np.ndarray,
    anchors: np.ndarray,
    pointers: np.ndarray,
    members: tuple[np.ndarray],
    values: np.ndarray,
    entities: np.ndarray,
    tile: int,
    gathered: np.ndarray,
    out: np.ndarray,
    spares: np.ndarray,
) -> None:
    rank = entities.shape[1]
    anchored = np.empty((tile, rank), entities.dtype)
    part = np.empty((rank, rank), entities.dtype)
    for i in range(len(pieces)):
        k, target, start, stop = pieces[i]
        total = out[k] if target == k else spares[target - len(out)]
        if start == stop:
            total.fill(0)
        for first in range(start, stop, tile):
            count = min(tile, stop - first)
            a, y = anchored[:count], gathered[first : first + count]
            gather_rows(pointers, members, values, (entities,), first, y)
            _take_rows(entities, anchors, first, a)
            left, right = (y, a) if flipped[k] else (a, y)
            np.dot(left.T, right, total if first == start else part)
            if first > start:
                accumulate(total, part)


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
            _take_rows(entities, anchors, first, a)
            for rows, out, plain in (
                (y, messages[1][first:last], flipped[k]),
                (a, y, not flipped[k]),
            ):
                if plain or copied:
                    np.dot(rows, core if plain else transposed, out)
                else:
                    np.dot(rows, core.T, out)
