"""Cells sorted into rows, and rows cut into blocks. No cut depends on the thread count."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.spans import Span
from tensorkg.graph.coords import run_starts

_GRAIN = 1e6  # gathered numbers that are worth a task of their own: about 100 µs
_MATRICES_WORK = 100  # the same, per entry of the matrices that a block has to itself
_MOST_BLOCKS = 256
_CACHE_LINE, _WORTH_ALIGNING = 64, 2**14


class SparseRows(NamedTuple):
    """A sparse matrix, row by row. A cell has a weight, and an index into each partner factor."""

    pointers: np.ndarray
    indices: tuple[np.ndarray, ...]
    weights: np.ndarray


def sort_into_rows(
    rows: np.ndarray, size: int, order: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Row pointers, and the order that sorts cells by row. Ties stay as they are in `order`."""
    pointers = np.zeros(size + 1, np.int64)
    np.cumsum(np.bincount(rows, minlength=size), out=pointers[1:])
    keys = (
        np.array(rows, np.int32)
        if order is None
        else taken(rows.astype(np.int32, copy=False), order)
    )
    if order is None:
        order = np.arange(len(rows), dtype=np.int32 if len(rows) < 2**31 else np.int64)
    result = np.empty_like(order)
    _place(keys, order, pointers[:-1].copy(), result)
    return pointers, result


@kernel
def _place(keys: np.ndarray, order: np.ndarray, free: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(keys)):
        out[free[keys[i]]] = order[i]
        free[keys[i]] += 1


def taken(array: np.ndarray, order: np.ndarray) -> np.ndarray:
    """`array[order]`. NumPy would first widen the positions, and takes three times as long."""
    out, source = np.empty(len(order), array.dtype), np.ascontiguousarray(array).view()
    source.flags.writeable = False  # so that both kinds share one compiled kernel
    _take(source, order, out)
    return out


@kernel
def _take(array: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(order)):
        out[i] = array[np.uint64(order[i])]


def follow(order: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Where these cells stand once all are put in `order`."""
    if not len(cells):
        return cells
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return places[cells]


def runs(*columns: np.ndarray) -> np.ndarray:
    """Pointers to the runs within which all the sorted columns are constant."""
    changes = np.logical_or.reduce([*map(run_starts, columns)])
    return np.append(np.flatnonzero(changes), len(changes))


def _cuts(work: float, rank: int) -> list[float]:
    """Where to cut work, as shares of it. Each block sets up, and adds up, rank×rank matrices.

    There are enough blocks to balance many threads, and few enough that their sums stay cheap.
    They shrink, so that the threads finish together.
    """
    grains = work / max(_GRAIN, _MATRICES_WORK * rank**2)
    count = max(1, int(min(grains, 2 * math.sqrt(grains), _MOST_BLOCKS)))
    return [1 - (left / count) ** 2 for left in range(count - 1, 0, -1)]


def balanced_blocks(work: np.ndarray, rank: int = 0) -> list[Span]:
    """Ranges of rows for the threads to take, the heaviest first, given each row's work."""
    done = np.append(0, np.cumsum(work))
    bounds = np.searchsorted(done, np.multiply(_cuts(done[-1], rank), done[-1]))
    spans = pairwise(sorted({0, *bounds.tolist(), len(work)}))
    return sorted(spans, key=lambda span: done[span[0]] - done[span[1]])


def uniform_blocks(count: int, work_each: float, rank: int = 0) -> list[Span]:
    """The same, for rows of equal work."""
    bounds = (int(share * count) for share in _cuts(count * work_each, rank))
    return list(pairwise(sorted({0, *bounds, count})))


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A large array starts on a cache line, so that a short row does not straddle two."""
    size = math.prod(shape) * dtype.itemsize
    if size < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
