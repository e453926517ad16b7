"""Adagrad on any table, from gradients that were found elsewhere."""

from collections.abc import Sequence

import numpy as np

from tensorkg.engines.base import FIRST_SQUARE
from tensorkg.engines.cpu.adagrad import BUCKETS, Ledger, Penalty, Table, update
from tensorkg.engines.cpu.threads import Threads

_GRAIN = 100_000  # gradients' numbers that are worth waking a thread for
_MOST_THREADS = 8


class CpuRowSteps:
    """See `engines.base.RowSteps`."""

    def __init__(
        self, table: np.ndarray, reg: float, power: int, frozen: int, threads: Threads
    ) -> None:
        self.squares, untied = np.full_like(table, FIRST_SQUARE), np.zeros(0, table.dtype)
        self._table = Table(table, self.squares, untied, np.zeros(0, np.int64), untied, frozen)
        self._penalty, self._threads = Penalty(float(reg), power, False), threads
        self._slots = np.full((min(threads.count, _MOST_THREADS), len(table)), -1, np.int32)

    def move(
        self, rows: np.ndarray, gradients: Sequence[np.ndarray], uses: np.ndarray, rate: float
    ) -> float:
        vectors, costs = np.concatenate(gradients)[None], np.empty(BUCKETS)
        places = np.empty((1, len(rows), 2), np.int32)
        amounts = np.ones(places.shape, vectors.dtype)
        places[..., 0], places[..., 1], amounts[..., 1] = rows, np.arange(len(rows)), uses
        ledger = Ledger(vectors, places, amounts)
        count = max(min(len(self._slots), vectors.size // _GRAIN), 1)

        def move_share(i: int) -> None:
            mine, slots = np.arange(BUCKETS) % count == i, self._slots[i]
            update(self._table, ledger, 1, mine, slots, self._penalty, rate, costs)

        self._threads.map(move_share, range(count))
        return float(costs.sum())
