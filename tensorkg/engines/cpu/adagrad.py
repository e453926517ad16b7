"""The second half of a gradient step: each row adds up what it is owed, and moves once."""

from typing import NamedTuple

import numpy as np

from tensorkg.compiling import borrowed, kernel, prefetch
from tensorkg.engines.cpu.gather import gather_add

BUCKETS = 64
"""Threads own ranges of rows. Sums are kept per range, and so do not depend on the owner."""

_AHEAD = 2


class Ledger(NamedTuple):
    """The gradients of a batch. Each array has a page per chunk of the batch.

    An entry says that a row is owed a multiple of one of its page's `vectors`.

    Attributes:
        places: Per entry, the row and the vector. The first row of −1 ends a page.
        amounts: Per entry, the multiple, and the weight with which the row's penalty counts.
    """

    vectors: np.ndarray
    places: np.ndarray
    amounts: np.ndarray


class Table(NamedTuple):
    """Rows, and the sums of their squared gradients. For the ties, see `engines.base.Form`."""

    rows: np.ndarray
    squares: np.ndarray
    parity: np.ndarray
    mirror: np.ndarray
    signs: np.ndarray
    frozen: int


class Penalty(NamedTuple):
    reg: float
    power: int
    paired: bool


@kernel
def update(
    table: Table,
    ledger: Ledger,
    pages: int,
    mine: np.ndarray,
    slots: np.ndarray,
    penalty: Penalty,
    rate: float,
    costs: np.ndarray,
) -> None:
    """Step the rows of the buckets that are `mine`, and set those buckets' penalty in `costs`."""
    table, ledger = borrowed((table, ledger))
    rows, squares = table.rows, table.squares
    touched, uses, pointers, sources, weights = _by_row(ledger, pages, mine, table, slots)
    vectors = ledger.vectors.reshape(-1, rows.shape[1])
    gradient, sums = np.empty(rows.shape[1], rows.dtype), np.zeros(BUCKETS)
    for i, row in enumerate(touched):
        later = touched[min(i + _AHEAD, len(touched) - 1)]
        prefetch(rows[later, :1024])
        prefetch(squares[later, :1024])
        cost = _penalize(rows[row], uses[i] * penalty.reg, penalty, gradient)
        gather_add(gradient, weights, pointers[i], pointers[i + 1], (vectors,), (sources,))
        if len(table.parity) and table.parity[row]:
            tie(gradient, table, row)
        # A row that is no longer finite makes the objective NaN.
        sums[row * BUCKETS // len(rows)] += cost + 0 * _move(
            rows[row], squares[row], gradient, rate
        )
    for bucket in range(BUCKETS):
        if mine[bucket]:
            costs[bucket] = sums[bucket]


@kernel
def tie(x: np.ndarray, table: Table, row: int) -> None:
    """Make x the nearest vector that obeys this row's tie."""
    for c, other in enumerate(table.mirror):
        if c <= other:
            sign = table.parity[row] * table.signs[c]
            x[c] = (x[c] + sign * x[other]) / 2
            x[other] = sign * x[c]


@kernel
def _by_row(
    ledger: Ledger, pages: int, mine: np.ndarray, table: Table, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The entries, grouped by row and in their order. `slots` is all −1, before and after."""
    vectors, places, amounts = ledger
    most, count, size = pages * places.shape[1], 0, len(table.rows)
    touched, pointers = np.empty(most, np.int32), np.zeros(min(most, len(slots)) + 2, np.int64)
    for page in range(pages):
        for entry in range(places.shape[1]):
            row = places[page, entry, 0]
            if row < 0:
                break
            if row >= table.frozen and mine[row * BUCKETS // size]:
                if slots[row] < 0:
                    slots[row], touched[count] = count, row
                    count += 1
                pointers[slots[row] + 2] += 1
    for i in range(count):
        pointers[i + 2] += pointers[i + 1]
    total = pointers[count + 1]
    sources, weights = np.empty(total, np.int32), np.empty(total, vectors.dtype)
    uses = np.zeros(count)
    for page in range(pages):
        for entry in range(places.shape[1]):
            row = places[page, entry, 0]
            if row < 0:
                break
            slot = slots[row]
            if slot >= 0:
                free = pointers[slot + 1]
                sources[free] = page * vectors.shape[1] + places[page, entry, 1]
                weights[free] = amounts[page, entry, 0]
                uses[slot] += amounts[page, entry, 1]
                pointers[slot + 1] += 1
    for i in range(count):
        slots[touched[i]] = -1
    return touched[:count], uses, pointers, sources, weights


@kernel
def _penalize(x: np.ndarray, weight: float, penalty: Penalty, gradient: np.ndarray) -> float:
    """Give the penalty, and put its slope in `gradient`."""
    slope, cost = x.dtype.type(weight * penalty.power), x.dtype.type(0)
    if penalty.power == 2 or not weight:
        for c in range(len(x)):
            gradient[c] = slope * x[c]
            cost += x[c] * x[c]
    elif penalty.paired:
        half = np.uint64(len(x) // 2)
        for c in range(half):
            square = x[c] * x[c] + x[half + c] * x[half + c]
            size = np.sqrt(square)
            gradient[c], gradient[half + c] = slope * size * x[c], slope * size * x[half + c]
            cost += size * square
    else:
        for c in range(len(x)):
            gradient[c] = slope * abs(x[c]) * x[c]
            cost += abs(x[c]) * x[c] * x[c]
    return weight * cost


@kernel
def _move(x: np.ndarray, squares: np.ndarray, gradient: np.ndarray, rate: float) -> float:
    step, total = x.dtype.type(rate), x.dtype.type(0)
    for c in range(len(x)):
        squares[c] += gradient[c] * gradient[c]
        x[c] -= step * gradient[c] / np.sqrt(squares[c])
        total += x[c] + squares[c]
    return total
