"""A step of ALS: gather each row's right-hand side, solve, and add up the Gram matrix."""

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Hals, Solve, Solved
from tensorkg.engines.cpu.gather import LONG_ROW, carry, gather_add
from tensorkg.engines.cpu.hals import descend_entries
from tensorkg.engines.cpu.layout import (
    Span,
    SparseRows,
    balanced_blocks,
    empty,
    follow,
    sort_into_rows,
    taken,
)
from tensorkg.engines.cpu.threads import Threads
from tensorkg.graph.coords import distinct

_PIECE = 2048


def tile_rows(rank: int) -> int:
    """Rows per matrix product: few enough for the cache, and for BLAS to skip its packing."""
    return min(max(1_000_000 // rank**2, 96), 1024) if rank <= 100 else max(256, rank)


class Step:
    """A rule, in a factor's precision. Applying it adds to `gram`, and gives ⟨rows, sides⟩."""

    def __init__(self, rule: Solve | Hals, factor: np.ndarray, tile: int | None = None) -> None:
        """`tile` is the number of rows within which any cells were put in order."""
        number, rank = factor.dtype.type, factor.shape[1]
        if isinstance(rule, Hals):
            self._run, own = _descend_rows, [np.array(rule.normal, number, order="C"), rule.passes]
        else:
            self._run, own = _solve_rows, [np.array(rule.matrices, number, order="C")]
        self._settings = *own, number(rule.overshoot), number(rule.negligible)
        self._shape, self._dtype = (3, tile or tile_rows(rank), rank), factor.dtype

    def scratch(self) -> np.ndarray:
        """Three tiles of rows, for one thread."""
        return empty(self._shape, self._dtype)

    def gathered(
        self, sides: tuple, span: Span, scratch: np.ndarray, rows: np.ndarray, gram: np.ndarray
    ) -> float:
        return self._run(sides, *span, scratch, *self._settings, rows, gram)

    def given(
        self, sides: np.ndarray, scratch: np.ndarray, rows: np.ndarray, gram: np.ndarray
    ) -> float:
        visits = np.arange(len(rows), dtype=np.int32)
        no_cells = np.zeros(len(rows) + 1, np.int64), (visits,), sides[0], visits, (sides,)
        return self.gathered((*no_cells, sides), (0, len(rows)), scratch, rows, gram)


class RowSolver:
    """Solves all the rows of one sparse matrix, each by one thread.

    `varying` are the cells whose weights `vary` sets.
    """

    def __init__(self, rows: SparseRows, varying: np.ndarray, rank: int, threads: Threads) -> None:
        self._threads = threads
        self._pieces: SparseRows | None = None
        lengths = np.diff(rows.pointers)
        if lengths.max() > np.clip(len(rows.weights) // 32, 2 * _PIECE, 32 * _PIECE):
            # A long row would keep one thread busy alone, and lose digits in its sum. So add
            # up pieces of rows first, and let the rows gather from those.
            cuts = distinct(np.append(rows.pointers, np.arange(0, len(rows.weights), _PIECE)))
            self._pieces = rows._replace(pointers=cuts)
            self._piece_blocks = balanced_blocks((np.diff(cuts) + 1) * 2 * max(rank, 32))
            pieces = np.arange(len(cuts) - 1, dtype=np.int32)
            ones = np.ones(len(pieces), rows.weights.dtype)
            rows = SparseRows(np.searchsorted(cuts, rows.pointers), (pieces,), ones)
        self._blocks = balanced_blocks(
            (np.diff(rows.pointers) + 4 + rank / 4) * max(rank, 32), rank
        )
        self._tile = min(tile_rows(rank), len(lengths))
        firsts = [first for block in self._blocks for first in range(*block, self._tile)]
        self._rows, self._visits, order = _by_length(rows, np.sort(firsts))
        self._varying = varying if self._pieces else follow(order, varying)

    def vary(self, weights: np.ndarray) -> None:
        (self._pieces or self._rows).weights[self._varying] = weights

    def solve(
        self,
        partners: tuple[np.ndarray, ...],
        rule: Solve | Hals,
        out: np.ndarray,
        extra: np.ndarray | None = None,
    ) -> Solved:
        """`out` holds the rows to start from, and `extra` adds to their right-hand sides."""
        if self._pieces is not None:
            partners = (self._add_pieces(self._pieces, partners),)
        sides = (*self._rows, self._visits, partners, out[:0] if extra is None else extra)
        step = Step(rule, out, self._tile)

        def solve_block(span: Span) -> tuple[np.ndarray, float]:
            gram = np.zeros((out.shape[1],) * 2)
            return gram, step.gathered(sides, span, step.scratch(), out, gram)

        return Solved(out, *self._threads.add_up(solve_block, self._blocks))

    def _add_pieces(self, pieces: SparseRows, partners: tuple[np.ndarray, ...]) -> np.ndarray:
        sums = empty((len(pieces.pointers) - 1, partners[0].shape[1]), partners[0].dtype)
        self._threads.map(
            lambda span: gather_rows(*pieces, partners, span[0], sums[slice(*span)]),
            self._piece_blocks,
        )
        return sums


def _by_length(rows: SparseRows, firsts: np.ndarray) -> tuple[SparseRows, np.ndarray, np.ndarray]:
    """The rows of each tile from short to long, and which row and which cell each one was.

    Rows are mostly a few cells long, so it pays that the processor can predict where one ends.
    """
    lengths = np.diff(rows.pointers)
    tiles = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(lengths)))
    visits = sort_into_rows(tiles, len(firsts), sort_into_rows(lengths.clip(max=31), 32)[1])[1]
    pointers = np.append(0, np.cumsum(lengths[visits]))
    cells = np.repeat(rows.pointers[visits] - pointers[:-1], lengths[visits])
    cells += np.arange(len(cells))
    indices = tuple(taken(index, cells) for index in rows.indices)
    return SparseRows(pointers, indices, taken(rows.weights, cells)), visits, cells


@kernel
def gather_rows(
    pointers: np.ndarray,
    indices: tuple[np.ndarray, ...],
    weights: np.ndarray,
    partners: tuple[np.ndarray, ...],
    first: int,
    out: np.ndarray,
) -> None:
    """For the rows from `first` on: the weighted sum of their cells' products of partner rows."""
    out.fill(0)
    total = np.zeros(out.shape[1])
    for i in range(len(out)):
        begin, end = pointers[first + i], pointers[first + i + 1]
        for start in range(begin, end, LONG_ROW):
            stop = min(start + LONG_ROW, end)
            gather_add(out[i], weights, start, stop, partners, indices)
            if end - begin > LONG_ROW:
                carry(out[i], total, stop - begin, end - begin)


@kernel
def accumulate(total: np.ndarray, part: np.ndarray) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += part[i, j]


@kernel
def _solve_rows(
    sides: tuple,
    start: int,
    stop: int,
    work: np.ndarray,
    matrices: np.ndarray,
    overshoot: float,
    negligible: float,
    out: np.ndarray,
    gram: np.ndarray,
) -> float:
    _, tile, rank = work.shape
    part, inner = np.empty((rank, rank), out.dtype), 0.0
    for first in range(start, stop, tile):
        rows = out[first : min(first + tile, stop)]
        product = side = _gather_sides(sides, first, work[2][: len(rows)])
        for i in range(len(matrices)):
            in_place = i == len(matrices) - 1 and not overshoot
            target = rows if in_place else work[i % 2][: len(rows)]
            np.dot(product, matrices[i], target)
            product = target
        if overshoot:
            _pass_by(product.ravel(), overshoot, rows.ravel())
        inner += _finish(rows, side, negligible, part, gram)
    return inner


@kernel
def _descend_rows(
    sides: tuple,
    start: int,
    stop: int,
    work: np.ndarray,
    normal: np.ndarray,
    passes: int,
    overshoot: float,
    negligible: float,
    out: np.ndarray,
    gram: np.ndarray,
) -> float:
    _, tile, rank = work.shape
    part, inner = np.empty((rank, rank), out.dtype), 0.0
    for first in range(start, stop, tile):
        rows = out[first : min(first + tile, stop)]
        side = _gather_sides(sides, first, work[0][: len(rows)])
        descend_entries(rows, side, normal, passes, overshoot)
        inner += _finish(rows, side, negligible, part, gram)
    return inner


@kernel
def _gather_sides(sides: tuple, first: int, out: np.ndarray) -> np.ndarray:
    pointers, indices, weights, visits, partners, extra = sides
    out.fill(0)
    if len(extra):
        accumulate(out, extra[first:])
    for i in range(first, first + len(out)):
        gather_add(out[visits[i] - first], weights, pointers[i], pointers[i + 1], partners, indices)
    return out


@kernel
def _pass_by(target: np.ndarray, overshoot: float, x: np.ndarray) -> None:
    for i in range(len(x)):
        x[i] = target[i] + overshoot * (target[i] - x[i])


@kernel
def _finish(
    rows: np.ndarray, side: np.ndarray, negligible: float, part: np.ndarray, gram: np.ndarray
) -> float:
    """Flush negligible entries, add to the Gram matrix, and give ⟨rows, side⟩."""
    x, b, zero, inner = rows.ravel(), side.ravel(), rows.dtype.type(0), 0.0
    for i in range(len(x)):
        value = zero if abs(x[i]) < negligible else x[i]
        x[i] = value
        inner += value * b[i]
    np.dot(rows.T, rows, part)
    accumulate(gram, part)
    return inner
