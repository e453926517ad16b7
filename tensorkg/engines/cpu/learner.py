"""Gradient steps whose result does not depend on the number of threads.

A batch is cut into chunks of a fixed size. First the chunks enter their gradients in ledgers, and
change nothing. Then each row adds up its entries, in the ledger's order, and moves.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Corrupted, Form, Objective, Shared
from tensorkg.engines.cpu.adagrad import BUCKETS, Ledger, Penalty, Table, update
from tensorkg.engines.cpu.contracting import Algebra
from tensorkg.engines.cpu.corrupted import corrupted_chunks
from tensorkg.engines.cpu.gradients import Data
from tensorkg.engines.cpu.layout import empty
from tensorkg.engines.cpu.softmax import softmax_chunks
from tensorkg.engines.cpu.threads import Threads
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pair_keys

_SOFTMAX_CHUNK, _CORRUPTED_CHUNK = 128, 48  # enough for a fast product; few enough to stay in cache
_GRAIN = 50_000  # numbers in a batch's rows that are worth waking a thread for
_FIRST_SQUARE = 1e-10


class _Worker(NamedTuple):
    """What one thread needs. `pages` is its share of the chunks, and `mine` of the buckets."""

    pages: tuple[int, int]
    mine: np.ndarray
    slots: np.ndarray
    scratch: np.ndarray


class _Plan(NamedTuple):
    bounds: np.ndarray
    ledgers: tuple[Ledger, Ledger]
    workers: list[_Worker]


class CpuLearner:
    """See `engines.base.Learner`."""

    def __init__(
        self, tables: Sequence[np.ndarray], form: Form, objective: Objective, threads: Threads
    ) -> None:
        entities, relations = (table.reshape(len(table), -1) for table in tables)
        dtype, rank, unknown = entities.dtype, tables[0].shape[2], objective.unknown
        ties = form.mirror.astype(np.int64), form.signs.astype(dtype)
        self._tables = [
            Table(rows, empty(rows.shape, dtype), parity.astype(dtype), *ties)
            for rows, parity in ((entities, form.parity[:0]), (relations, form.parity))
        ]
        algebra = Algebra(
            np.array([term.coefficient for term in form.terms], dtype),
            rank * np.array([term.blocks for term in form.terms], np.int64).reshape(-1, 3),
            rank,
        )
        keys = pair_keys(unknown[RELATION], unknown[TAIL])
        order = np.lexsort([keys, unknown[HEAD]])
        pointers = np.searchsorted(unknown[HEAD][order], np.arange(len(entities) + 1))
        triples, weights = objective.triples.T.copy(), objective.weights.T.astype(dtype, order="C")
        self._data = Data(entities, relations, algebra, triples, weights, pointers, keys[order])
        self._penalty = Penalty(float(objective.reg), objective.power, form.paired)
        self._margin, self._threads = objective.loss == "margin", threads
        self._plans: dict[tuple[int, ...], _Plan] = {}
        self.forget()

    def forget(self) -> None:
        self._threads.map(lambda table: table.squares.fill(_FIRST_SQUARE), self._tables)

    def step(
        self, batch: np.ndarray, rivals: Corrupted | tuple[Shared, Shared], rates: Sequence[float]
    ) -> float:
        if isinstance(rivals, Corrupted):
            key = len(batch), rivals.entities.shape[1], 0, 0
            enter = partial(corrupted_chunks, self._data, batch, rivals, self._margin)
        else:
            key = len(batch), 0, len(rivals[0].rows), len(rivals[1].rows)
            enter = partial(softmax_chunks, self._data, batch, rivals)
        if key not in self._plans:
            self._plans[key] = self._plan(*key)
        bounds, ledgers, workers = self._plans[key]
        losses, costs = np.empty(len(bounds) - 1), np.empty((2, BUCKETS))

        def move(worker: _Worker) -> None:
            for table, ledger, rate, cost in zip(self._tables, ledgers, rates, costs):
                own = worker.mine, worker.slots
                update(table, ledger, len(losses), *own, self._penalty, rate, cost)

        self._threads.map(lambda w: enter(bounds, w.pages, ledgers, w.scratch, losses), workers)
        self._threads.map(move, workers)
        return float(losses.sum() + costs.sum())

    def _plan(self, size: int, corrupted: int, entity_rivals: int, relation_rivals: int) -> _Plan:
        entities, relations = self._data.entities, self._data.relations
        width, dtype = entities.shape[1], entities.dtype
        pages = -(-size // (_CORRUPTED_CHUNK if corrupted else _SOFTMAX_CHUNK))
        chunk = -(-size // pages)

        def ledger(table: np.ndarray, vectors: int, entries: int) -> Ledger:
            shape = pages, entries + 1, 2
            rows = empty((pages, vectors, table.shape[1]), dtype)
            return Ledger(rows, np.empty(shape, np.int32), np.empty(shape, dtype))

        vectors = 2 * chunk + (2 * chunk if corrupted else entity_rivals)
        runs = min(chunk, len(relations)) + relation_rivals
        ledgers = (
            ledger(entities, vectors, (2 + corrupted) * chunk + entity_rivals),
            ledger(relations, runs, runs),
        )
        work = size * width * (1 + corrupted / 4 + entity_rivals / 64)
        count = int(max(min(self._threads.count, pages, BUCKETS, work // _GRAIN), 1))
        workers = [
            _Worker(
                (pages * i // count, pages * (i + 1) // count),
                np.arange(BUCKETS) % count == i,
                np.full(max(len(entities), len(relations)), -1, np.int32),
                empty((4, max(2 * chunk, entity_rivals), width), dtype),
            )
            for i in range(count)
        ]
        return _Plan(size * np.arange(pages + 1) // pages, ledgers, workers)
