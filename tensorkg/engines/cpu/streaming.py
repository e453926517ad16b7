"""Slices for a large graph: nothing is kept per fibre but its cells.

Every slice is held twice, by rows and by columns. A tile of entities then finds its whole
right-hand side in its own fibres, whose sums go through a core and are dropped.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Hals, Solve, Solved
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.fibres import Fibres
from tensorkg.engines.cpu.layout import balanced_blocks, empty, runs, sort_into_rows
from tensorkg.engines.cpu.solving import Step, gather_rows
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import Span
from tensorkg.graph.coords import HEAD, TAIL

_TILE_NUMBERS = 100_000  # so that a tile's right-hand sides stay in cache
_FIBRES_PER_PRODUCT, _FEWEST_TILES = 32, 16


class StreamedSlices:
    """See `engines.base.Slices`. It may own only some of the entities, and do their share.

    `sides` are the cells with one of those as the head, and the cells with one as the tail. On
    that axis, the owned entities count from 0.
    """

    def __init__(
        self, sides: Sequence[Cells], rank: int, dtype: np.dtype, threads: Threads
    ) -> None:
        count, _, m = sides[0].shape
        self.squared_norm = float(sides[0].values @ sides[0].values)
        self._threads = threads
        self._sides = threads.map(
            lambda axis: Fibres(sides[axis], np.full(m, axis == TAIL), rank, dtype), (HEAD, TAIL)
        )
        self._projection, self._solution = (
            empty(shape, dtype) for shape in ((m, rank, rank), (count, rank))
        )
        fibres = sum(len(side.anchors) for side in self._sides)
        worthwhile = min(
            _FIBRES_PER_PRODUCT * 2 * m * count // (fibres + 1), count // _FEWEST_TILES
        )
        self._height = max(_TILE_NUMBERS // rank, worthwhile, 1)
        tiles = -(-count // self._height)
        self._pieces, work = zip(*(self._by_tile(side, tiles, rank) for side in self._sides))
        self._blocks = balanced_blocks(np.add(*work) + self._height * rank**2 / 4, rank)

    def _by_tile(self, side: Fibres, tiles: int, rank: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Each tile's pieces, as rows of a slice and a range of fibres, and the tile's work."""
        places = side.anchors // self._height
        starts, stops = (bounds := np.union1d(runs(places), side.starts))[:-1], bounds[1:]
        pieces = np.column_stack([np.searchsorted(side.starts, starts, "right") - 1, starts, stops])
        work = (np.diff(side.rows.pointers[bounds]) + (stops - starts) * rank / 8 + rank) * rank
        pointers, order = sort_into_rows(places[starts], tiles)
        own = [pieces[order[start:stop]] for start, stop in pairwise(pointers)]
        return own, np.bincount(places[starts], work, tiles)

    def impute(self, values: np.ndarray, by_tail: np.ndarray | None = None) -> None:
        for side, own in zip(self._sides, (values, values if by_tail is None else by_tail)):
            side.rows.weights[side.unknown] = own

    def project(self, entities: np.ndarray) -> np.ndarray:
        self._entities = entities
        return self.projected(entities, entities)

    def solve_entities(
        self, cores: np.ndarray, rule: Solve | Hals, extra: np.ndarray | None = None
    ) -> Solved:
        return self.solved(rule, self._entities, self._entities, cores, extra)

    def projected(self, owned: np.ndarray, entities: np.ndarray) -> np.ndarray:
        return self._sides[0].project(
            owned, entities, self._projection, entities[:0], self._threads
        )

    def solved(
        self,
        rule: Solve | Hals,
        owned: np.ndarray | None,
        entities: np.ndarray,
        cores: np.ndarray,
        extra: np.ndarray | None = None,
    ) -> Solved:
        """New owned rows. It needs nothing of an earlier call, and only `Hals` the old ones."""
        out = self._solution
        if isinstance(rule, Hals):
            out[:] = owned
        step, rank = Step(rule, out), entities.shape[1]
        # BLAS is slow on a transposed view.
        both = np.ascontiguousarray(cores.swapaxes(1, 2)), cores

        def solve_block(tiles: Span) -> tuple[np.ndarray, float]:
            buffer, gram, inner = empty((self._height, rank), out.dtype), np.zeros((rank,) * 2), 0.0
            scratch = step.scratch()
            for tile in range(*tiles):
                rows = slice(tile * self._height, (tile + 1) * self._height)
                side = buffer[: len(out[rows])]
                side[:] = 0 if extra is None else extra[rows]
                for fibres, pieces, matrices in zip(self._sides, self._pieces, both):
                    _add_sides(
                        pieces[tile], fibres.anchors, *fibres.rows,
                        entities, matrices, scratch, rows.start, side,
                    )  # fmt: skip
                inner += step.given(side, scratch, out[rows], gram)
            return gram, inner

        return Solved(out, *self._threads.add_up(solve_block, self._blocks))


@kernel
def _add_sides(
    pieces: np.ndarray,
    anchors: np.ndarray,
    pointers: np.ndarray,
    members: tuple[np.ndarray],
    values: np.ndarray,
    entities: np.ndarray,
    cores: np.ndarray,
    work: np.ndarray,
    first_row: int,
    side: np.ndarray,
) -> None:
    """Add each fibre's sum, times its core, to its anchor's row."""
    most = work.shape[1]
    for i in range(len(pieces)):
        k, start, stop = pieces[i]
        for first in range(start, stop, most):
            count = min(most, stop - first)
            sums, products = work[0][:count], work[1][:count]
            gather_rows(pointers, members, values, (entities,), first, sums)
            np.dot(sums, cores[k], products)
            for j in range(count):
                row, product = side[anchors[first + j] - first_row], products[j]
                for c in range(len(row)):
                    row[c] += product[c]
