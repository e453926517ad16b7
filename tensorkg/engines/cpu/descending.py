"""The inexact step of weighted ALS: preconditioned conjugate gradients on each row's system.

A row x solves (Σ_cells weight · y yᵀ + shared + queries' term + ridge) x = Σ_cells weight ·
value · y + ridge · centre, where y is the product of a cell's two partner rows. The matrix is
never formed. A tile of rows takes all its steps while it is in cache.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from tensorkg.compiling import kernel, prefetch
from tensorkg.engines.base import FLAT, NOISE, Descend, Descended
from tensorkg.engines.cpu.gather import LONG_ROW, LOOKAHEAD, carry, gather_add
from tensorkg.engines.cpu.layout import SparseRows, balanced_blocks, empty
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import Span, even_blocks

_TILE_NUMBERS = 50_000  # in a tile's rows and queries together
_MANY_QUERIES = 128
_RUN = 32  # cells whose rows are read twice before they leave the first-level cache
_GRAM_ROWS = 2048


class _Tile(NamedTuple):
    start: int
    stop: int
    own_matrix: bool
    scratch_rows: int


class _Work(NamedTuple):
    """A row of each per row of the tile. `scaling` is the inverse of the system's diagonal."""

    side: np.ndarray
    scaling: np.ndarray
    ridge: np.ndarray
    residual: np.ndarray
    direction: np.ndarray
    image: np.ndarray


class _Penalty(NamedTuple):
    degrees: np.ndarray
    square: float
    cube: float
    centre: float


class RowDescent:
    """The rows of one factor: their cells (with weights), targets, queries and degrees."""

    def __init__(
        self,
        cells: SparseRows,
        targets: np.ndarray,
        queries: SparseRows,
        degrees: np.ndarray,
        rank: int,
        threads: Threads,
    ) -> None:
        self._cells, self._targets, self._queries = cells, targets, queries
        self._no_queries = queries._replace(pointers=np.zeros_like(queries.pointers))
        self._scores = np.empty_like(targets)
        self._degrees, self._threads = degrees.astype(targets.dtype), threads

        # Each step costs a product per query. A row with many is better off adding them into
        # a matrix of its own, once.
        asked = np.diff(queries.pointers)
        heavy = asked > _MANY_QUERIES
        products = 1 + np.where(heavy, asked / 5 + _MANY_QUERIES / 2, asked)
        work = 5 * (np.diff(cells.pointers) + products * (2 + rank / 8)) * max(rank, 32)
        filled = np.cumsum(1 + asked) // max(_TILE_NUMBERS // rank, 256)
        cuts = np.flatnonzero((np.diff(filled) > 0) | heavy[1:] | heavy[:-1]) + 1

        def tile(first: int, last: int) -> _Tile:
            own = bool(heavy[first])
            products = 0 if own else int(queries.pointers[last] - queries.pointers[first])
            return _Tile(first, last, own, len(_Work._fields) * (last - first) + 2 * products)

        self._blocks = [
            [*starmap(tile, pairwise([a, *cuts[(a < cuts) & (cuts < b)].tolist(), b]))]
            for a, b in balanced_blocks(work, rank)
        ]

    def descend(
        self, factor: np.ndarray, partners: tuple[np.ndarray, ...], rule: Descend
    ) -> Descended:
        """`partners` are in the order of the cells' indices. Queries point into the last."""
        dtype = factor.dtype
        shared = np.array(rule.shared, dtype, order="C")
        per_answer = shared if rule.per_answer is None else np.array(rule.per_answer, dtype)
        penalty = _Penalty(self._degrees, *map(dtype.type, (rule.square, rule.cube, rule.centre)))

        def descend_tile(tile: _Tile, scratch: np.ndarray) -> tuple[float, float]:
            matrix, queries = shared, self._queries
            if rule.per_answer is None:
                queries = self._no_queries
            elif tile.own_matrix:
                span = queries.pointers[tile.start], queries.pointers[tile.stop]
                spread = weighted_gram(queries.weights, partners[1:], queries.indices, span)
                matrix, queries = shared + per_answer * spread.astype(dtype), self._no_queries
            x = factor[tile.start : tile.stop]
            return _descend_tile(
                x, tile.start, self._cells, self._targets, self._scores, partners,
                matrix, queries, per_answer, penalty, rule.steps, scratch,
            )  # fmt: skip

        def descend_block(tiles: list[_Tile]) -> tuple[np.ndarray, float, float]:
            scratch = empty((max(tile.scratch_rows for tile in tiles), factor.shape[1]), dtype)
            losses, penalties = zip(*(descend_tile(tile, scratch) for tile in tiles))
            block = factor[tiles[0].start : tiles[-1].stop]
            return block.T @ block, sum(losses), sum(penalties)

        return Descended(factor, *self._threads.add_up(descend_block, self._blocks))


def weighted_gram(
    weights: np.ndarray,
    partners: tuple[np.ndarray, ...],
    indices: tuple[np.ndarray, ...],
    span: Span,
) -> np.ndarray:
    """Σ weights[c] · z zᵀ over a range of cells, where z is the product of their partner rows."""
    rank = partners[0].shape[1]
    gram, rows = np.zeros((rank, rank)), min(span[1] - span[0], _GRAM_ROWS)
    scratch = np.empty((rows, rank), weights.dtype)
    for start, stop in even_blocks(*span, _GRAM_ROWS):
        z = scratch[: stop - start]
        _gather_cells(
            np.sqrt(weights[start:stop]), partners, tuple(index[start:] for index in indices), z
        )
        gram += z.T @ z
    return gram


@kernel
def _gather_cells(
    scales: np.ndarray,
    partners: tuple[np.ndarray, ...],
    indices: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    out.fill(0)
    for cell in range(len(out)):
        gather_add(out[cell], scales, cell, cell + 1, partners, indices)


@kernel
def _descend_tile(
    x: np.ndarray,
    first: int,
    cells: SparseRows,
    targets: np.ndarray,
    scores: np.ndarray,
    partners: tuple[np.ndarray, np.ndarray],
    shared: np.ndarray,
    queries: SparseRows,
    per_answer: np.ndarray,
    penalty: _Penalty,
    steps: int,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """Improve x, the rows from `first` on. Give their loss (less Σ weight·value²) and penalty."""
    count, rank = x.shape
    zeros = scratch[: 6 * count].reshape(6, count, rank)
    zeros.fill(0)
    work = _Work(zeros[0], zeros[1], zeros[2], zeros[3], zeros[4], zeros[5])
    asked = queries.pointers[first + count] - queries.pointers[first]
    products = scratch[6 * count : 6 * count + 2 * asked].reshape(2, asked, rank)
    progress, solved = np.zeros(count, x.dtype), np.zeros(count, x.dtype)
    shares = False  # a Gram matrix with a zero diagonal is all zero
    for c in range(rank):
        shares |= shared[c, c] != 0

    _gather_sides(first, cells, targets, partners, work.side, work.scaling)
    _precondition(x, first, partners[1], shared, queries, per_answer, penalty, work)
    for step in range(steps + 1):
        p = work.direction if step else x
        if shares:
            np.dot(p, shared, work.image)
        else:
            work.image.fill(0)
        if asked:
            _spread_over_queries(p, first, queries, partners[1], products[0])
            np.dot(products[0], per_answer, products[1])
            _collect_from_queries(products[1], first, queries, partners[1], work.image)
        _add_observed(p, first, cells, scores, partners, work.image)
        if step:
            _step(x, work, progress)
        else:
            _start(x, penalty.centre, work, solved)
        if step < steps:
            _turn(work, progress, solved)
    return _finish(x, first, penalty, work)


@kernel
def _gather_sides(
    first: int,
    cells: SparseRows,
    targets: np.ndarray,
    partners: tuple[np.ndarray, np.ndarray],
    side: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    total = np.zeros(side.shape[1])
    for i in range(len(side)):
        begin, end = cells.pointers[first + i], cells.pointers[first + i + 1]
        for start in range(begin, end, _RUN):
            stop = min(start + _RUN, end)
            gather_add(side[i], targets, start, stop, partners, cells.indices)
            squares, twice = partners + partners, cells.indices + cells.indices
            gather_add(diagonal[i], cells.weights, start, stop, squares, twice)
            if end - begin > LONG_ROW:
                carry(side[i], total, stop - begin, end - begin)


@kernel
def _precondition(
    x: np.ndarray,
    first: int,
    partner: np.ndarray,
    shared: np.ndarray,
    queries: SparseRows,
    per_answer: np.ndarray,
    penalty: _Penalty,
    work: _Work,
) -> None:
    """Fill in the ridge, and turn the cells' share of the diagonal into the whole one's inverse."""
    rank, number, (degrees, square, cube, centre) = x.shape[1], x.dtype.type, penalty
    constant = np.empty((3, rank), x.dtype)
    for c in range(rank):
        constant[0, c], constant[1, c] = shared[c, c], per_answer[c, c]
    pulled, index = constant[2], queries.indices[0]
    smallest = np.finfo(x.dtype).tiny
    for i in range(len(x)):
        row, scaling, ridge = first + i, work.scaling[i], work.ridge[i]
        pulled.fill(0)
        start, stop = queries.pointers[row], queries.pointers[row + 1]
        gather_add(pulled, queries.weights, start, stop, (partner, partner), (index, index))
        degree = degrees[row]
        for c in range(rank):
            ridge[c] = degree * (square + cube * abs(x[i, c] - centre))
        for c in range(rank):
            diagonal = scaling[c] + constant[0, c] + constant[1, c] * pulled[c] + ridge[c]
            scaling[c] = number(1) / diagonal if diagonal > smallest else number(0)


@kernel
def _spread_over_queries(
    p: np.ndarray, first: int, queries: SparseRows, partner: np.ndarray, out: np.ndarray
) -> None:
    base = queries.pointers[first]
    for i in range(len(p)):
        for q in range(queries.pointers[first + i], queries.pointers[first + i + 1]):
            own, other, z = p[i], partner[queries.indices[0][q]], out[q - base]
            for c in range(len(z)):
                z[c] = own[c] * other[c]


@kernel
def _collect_from_queries(
    products: np.ndarray, first: int, queries: SparseRows, partner: np.ndarray, image: np.ndarray
) -> None:
    base, count = queries.pointers[first], len(products)
    own = np.empty(count, np.int32)
    for q in range(count):
        own[q] = q
    weights, indices = queries.weights[base:], (own, queries.indices[0][base : base + count])
    for i in range(len(image)):
        start, stop = queries.pointers[first + i] - base, queries.pointers[first + i + 1] - base
        gather_add(image[i], weights, start, stop, (products, partner), indices)


@kernel
def _add_observed(
    p: np.ndarray,
    first: int,
    cells: SparseRows,
    scores: np.ndarray,
    partners: tuple[np.ndarray, np.ndarray],
    image: np.ndarray,
) -> None:
    """image[i] += Σ_cells weight · (p[i] · y) · y."""
    (left, right), (lefts, rights) = partners, cells.indices
    total = np.zeros(p.shape[1])
    for i in range(len(p)):
        own, begin, end = p[i], cells.pointers[first + i], cells.pointers[first + i + 1]
        for start in range(begin, end, _RUN):
            stop = min(start + _RUN, end)
            for cell in range(start, stop):
                if cell + LOOKAHEAD < stop:
                    prefetch(left[lefts[cell + LOOKAHEAD]])
                    prefetch(right[rights[cell + LOOKAHEAD]])
                a, b, score = left[lefts[cell]], right[rights[cell]], p.dtype.type(0)
                for c in range(len(own)):
                    score += own[c] * a[c] * b[c]
                scores[cell] = cells.weights[cell] * score
            gather_add(image[i], scores, start, stop, partners, cells.indices)
            if end - begin > LONG_ROW:
                carry(image[i], total, stop - begin, end - begin)


@kernel
def _start(x: np.ndarray, centre: float, work: _Work, solved: np.ndarray) -> None:
    """Find each row's residual, and the size below which that is only rounding noise."""
    side, scaling, ridge, residual, _, image = work
    noise = (NOISE * np.finfo(x.dtype).eps) ** 2
    for i in range(len(x)):
        size = x.dtype.type(0)
        for c in range(x.shape[1]):
            product = image[i, c] + ridge[i, c] * (x[i, c] - centre)
            residual[i, c] = side[i, c] - product
            size += (side[i, c] * side[i, c] + product * product) * scaling[i, c]
        solved[i] = max(noise * size, 1e-30)


@kernel
def _step(x: np.ndarray, work: _Work, progress: np.ndarray) -> None:
    """Move each row to the lowest point along its direction."""
    _, _, ridge, residual, direction, image = work
    flat = FLAT * np.finfo(x.dtype).eps  # a singular system has directions with no lowest point
    for i in range(len(x)):
        curvature = x.dtype.type(0)
        for c in range(x.shape[1]):
            image[i, c] += ridge[i, c] * direction[i, c]
            curvature += direction[i, c] * image[i, c]
        if curvature > flat * progress[i] > 0:
            length = progress[i] / curvature
            for c in range(x.shape[1]):
                x[i, c] += length * direction[i, c]
                residual[i, c] -= length * image[i, c]


@kernel
def _turn(work: _Work, progress: np.ndarray, solved: np.ndarray) -> None:
    """Take each row's next conjugate direction. `progress` is the scaled residual's square."""
    _, scaling, _, residual, direction, _ = work
    zero, one = progress.dtype.type(0), progress.dtype.type(1)
    for i in range(len(progress)):
        size = zero
        for c in range(direction.shape[1]):
            size += residual[i, c] * residual[i, c] * scaling[i, c]
        going = zero if size < solved[i] else one
        keep = size / progress[i] if progress[i] > 0 else zero
        progress[i] = going * size
        for c in range(direction.shape[1]):
            direction[i, c] = going * (residual[i, c] * scaling[i, c] + keep * direction[i, c])


@kernel
def _finish(x: np.ndarray, first: int, penalty: _Penalty, work: _Work) -> tuple[float, float]:
    """Flush negligible entries. As M x = side − residual, the loss needs no further product."""
    number, (degrees, square, cube, centre) = x.dtype.type, penalty
    negligible, two_thirds = number(np.finfo(x.dtype).tiny ** 0.3), number(2 / 3)
    loss = cost = 0.0
    for i in range(len(x)):
        row, side, ridge, residual = x[i], work.side[i], work.ridge[i], work.residual[i]
        row_loss = row_cost = number(0)
        for c in range(len(row)):
            value = number(0) if abs(row[c]) < negligible else row[c]
            row[c], away = value, value - centre
            row_loss -= value * (side[c] + residual[c] + ridge[c] * away)
            row_cost += away * away * (square + two_thirds * cube * abs(away))
        loss += row_loss
        cost += row_cost * degrees[first + i]
    return loss, cost
