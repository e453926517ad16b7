"""Cells sorted once per axis, so that each row of each factor has one writer."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensorkg.engines.base import Descend, Descended, Hals, Solve, Solved
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.descending import RowDescent, weighted_gram
from tensorkg.engines.cpu.layout import (
    SparseRows,
    follow,
    runs,
    sort_into_rows,
    taken,
    uniform_blocks,
)
from tensorkg.engines.cpu.solving import RowSolver
from tensorkg.engines.cpu.threads import Threads
from tensorkg.graph.coords import HEAD, RELATION, TAIL

# Each axis's two partners. Where an axis has queries, their other half comes last.
_PARTNERS = {HEAD: (TAIL, RELATION), TAIL: (HEAD, RELATION), RELATION: (TAIL, HEAD)}


class CpuTensor:
    """See `engines.base.Tensor`."""

    def __init__(
        self, cells: Cells, axes: Sequence[int], rank: int, dtype: np.dtype, threads: Threads
    ) -> None:
        self.shape, self._axes = cells.shape, axes
        self.squared_norm = float(cells.weights @ cells.values**2)
        self._unknown = len(cells.values) + np.arange(cells.unknown.shape[1])
        cells = cells.storing_unknown()
        self._cells, self._rank, self._dtype, self._threads = cells, rank, dtype, threads

        def sort(axis: int, order: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            return sort_into_rows(cells.coords[axis], self.shape[axis], order)

        # Each stable sort refines the last, so a head's or a relation's cells stand query by
        # query, and everyone's heads ascend.
        by_head = sort(HEAD, sort(RELATION, None)[1])
        self._sorted = self._per_axis(lambda a: by_head if a == HEAD else sort(a, by_head[1]))
        self._by_head = by_head[1]

    def _per_axis(self, job: Callable[[int], Any]) -> dict[int, Any]:
        return dict(zip(self._axes, self._threads.map(job, self._axes)))

    def _laid_out(self, job: Callable[[int], Any]) -> dict[int, Any]:
        layouts = self._per_axis(job)
        del self._cells, self._sorted, self._by_head  # they take as much memory again
        return layouts

    def impute(self, values: np.ndarray) -> None:
        for solver in self._solvers.values():
            solver.vary(values)

    def solve(self, axis: int, factors: Sequence[np.ndarray], rule: Solve | Hals) -> Solved:
        partners = tuple(factors[other] for other in _PARTNERS[axis])
        return self._solvers[axis].solve(partners, rule, out=factors[axis])

    def descend(self, axis: int, factors: Sequence[np.ndarray], rule: Descend) -> Descended:
        partners = tuple(factors[other] for other in _PARTNERS[axis])
        result = self._descents[axis].descend(factors[axis], partners, rule)
        return result._replace(loss=self.squared_norm + result.loss)

    def query_gram(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        coords, answers = self._queries
        indices = coords[HEAD], coords[RELATION]
        return self._threads.add_up(
            lambda span: [weighted_gram(answers, (heads, relations), indices, span)],
            uniform_blocks(len(answers), self._rank * (2 + self._rank / 16), self._rank)
            or [(0, 0)],
        )[0]

    def _rows(self, axis: int, weights: np.ndarray) -> SparseRows:
        pointers, order = self._sorted[axis]
        indices = tuple(taken(self._cells.coords[other], order) for other in _PARTNERS[axis])
        return SparseRows(pointers, indices, taken(weights.astype(self._dtype), order))

    @cached_property
    def _solvers(self) -> dict[int, RowSolver]:
        def solver(axis: int) -> RowSolver:
            unknown = follow(self._sorted[axis][1], self._unknown)
            rows = self._rows(axis, self._cells.values)
            return RowSolver(rows, unknown, self._rank, self._threads)

        return self._laid_out(solver)

    @cached_property
    def _queries(self) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """Each query's head, ascending, and its relation, and its count of answers."""
        order = self._by_head
        order = order if self._cells.values.all() else order[self._cells.values[order] != 0]
        ends = {axis: taken(self._cells.coords[axis], order) for axis in (HEAD, RELATION)}
        pointers = runs(*ends.values())
        queries = {axis: taken(each, pointers[:-1]) for axis, each in ends.items()}
        return queries, np.diff(pointers).astype(self._dtype)

    @cached_property
    def _descents(self) -> dict[int, RowDescent]:
        targets = (self._cells.weights * self._cells.values).astype(self._dtype)
        coords, answers = self._queries
        untrusted = self._cells.coords.compress(self._cells.weights <= 0, axis=1)

        def descent(axis: int) -> RowDescent:
            asking = coords.get(axis, coords[HEAD][:0])
            pointers, order = sort_into_rows(asking, self.shape[axis])
            halves = taken(coords[_PARTNERS[axis][1]], order)
            queries = SparseRows(pointers, (halves,), taken(answers, order))
            cells = self._rows(axis, self._cells.weights)
            own_targets = taken(targets, self._sorted[axis][1])
            left_out = np.bincount(untrusted[axis], minlength=self.shape[axis])
            degrees = 1 + np.diff(cells.pointers) - left_out
            return RowDescent(cells, own_targets, queries, degrees, self._rank, self._threads)

        return self._laid_out(descent)
