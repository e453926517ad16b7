"""The CPU engine's front: it cuts work into blocks and calls the kernels."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from tensorkg.engines.base import (
    Demand,
    Form,
    Groups,
    Objective,
    Pairs,
    Profiles,
    Queries,
    Rows,
    Slices,
    StepSize,
    Tensor,
    Unfolding,
    Weighing,
)
from tensorkg.engines.cells import fibre_rows
from tensorkg.engines.cpu import neighbours, ranking, scores
from tensorkg.engines.cpu.blas import serial_blas
from tensorkg.engines.cpu.duplicates import duplicates
from tensorkg.engines.cpu.layout import empty, uniform_blocks
from tensorkg.engines.cpu.learner import CpuLearner, step_numbers
from tensorkg.engines.cpu.pairs import top_pairs
from tensorkg.engines.cpu.row_steps import CpuRowSteps
from tensorkg.engines.cpu.slices import CpuSlices
from tensorkg.engines.cpu.streaming import StreamedSlices
from tensorkg.engines.cpu.tensor import CpuTensor
from tensorkg.engines.cpu.threads import Threads, Totals
from tensorkg.engines.spans import Span, even_blocks
from tensorkg.engines.unfolding import LocalUnfolding
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pack, stable_order
from tensorkg.memory import require_memory

_LOOKUP_WORK = 1000  # of going through two entities' links, in gathered numbers
_STEP_BYTES = 800_000  # per array in a step of `map_rows`, so that its temporaries stay in cache
_WIDEST_MATRIX = 1024


class CpuEngine:
    """See `engines.base.Engine`."""

    def __init__(self, dtype: Any, n_jobs: int | None = None) -> None:
        self.dtype = np.dtype(dtype)
        self.threads = Threads(n_jobs)

    def __enter__(self) -> Self:
        self.threads.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.threads.__exit__(*error)

    @cached_property
    def backend(self) -> Any:
        from tensorly.backend.numpy_backend import NumpyBackend

        return NumpyBackend()

    def require_room(self, demand: Demand, job: str, way_out: str) -> None:
        require_memory(demand.dense + demand.sparse, job, way_out)

    def array(self, values: Any) -> np.ndarray:
        if values.dtype == self.dtype and values.flags.c_contiguous:
            return values
        converted = empty(values.shape, self.dtype)
        converted[...] = values
        return converted

    def to_numpy(self, array: np.ndarray) -> np.ndarray:
        return array

    def exactly(self, values: np.ndarray) -> np.ndarray:
        return values

    def inverse(self, gram: np.ndarray) -> np.ndarray:
        root, failed = dpotrf(gram.T, lower=True)
        if failed:
            return np.full_like(gram, np.nan)
        half = dpotri(root, lower=True, overwrite_c=True)[0]
        whole = np.add(half, half.T, order="C")
        whole.flat[:: len(whole) + 1] = half.diagonal()
        return whole

    def resident(self, factor: np.ndarray) -> np.ndarray:
        return self.array(factor)

    def hold(self, coords: np.ndarray) -> np.ndarray:
        return coords

    def empty(self, shape: tuple[int, ...]) -> np.ndarray:
        return empty(shape, self.dtype)

    def map(self, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self.threads.map(job, items)

    def map_rows(
        self,
        step: Callable[..., Sequence[Any]],
        arrays: Sequence[np.ndarray],
        out: np.ndarray | None = None,
    ) -> list[Any]:
        count, *row_shape = arrays[0].shape
        numbers = math.prod(row_shape)
        rank = min(row_shape[-1], _WIDEST_MATRIX)  # with fewer rows, a product is slow
        step_rows = max(_STEP_BYTES // (numbers * self.dtype.itemsize), rank**2 // numbers, 1)

        def run_block(span: Span) -> list[Any]:
            totals = Totals()
            for start, stop in even_blocks(*span, step_rows):
                results = step(*(array[start:stop] for array in arrays))
                if out is not None:
                    out[start:stop], *results = results
                totals.add(results)
            return totals.sums

        return self.threads.add_up(
            run_block, uniform_blocks(count, numbers * (4 + row_shape[-1] / 8), rank)
        )

    def tensor(self, cells: Any, rank: int, axes: Sequence[int] = (0, 1, 2)) -> Tensor:
        return CpuTensor(cells, axes, rank, self.dtype, self.threads)

    def slices(self, cells: Any, rank: int) -> Slices:
        rows, columns = self.threads.map(cells.fibre_counts, (HEAD, TAIL))
        if 2 * np.minimum(rows, columns).sum() > fibre_rows(cells.shape, rank, self.dtype):
            return StreamedSlices((cells, cells), rank, self.dtype, self.threads)
        return CpuSlices(cells, columns < rows, rank, self.dtype, self.threads)

    def unfolding(self, cells: Any, width: int) -> Unfolding:
        return LocalUnfolding(self, cells, width)

    def learner(self, tables: Sequence[np.ndarray], form: Form, objective: Objective) -> CpuLearner:
        return CpuLearner(tables, form, objective, self.threads)

    def row_steps(self, table: np.ndarray, reg: float, power: int, frozen: int) -> CpuRowSteps:
        return CpuRowSteps(table, reg, power, frozen, self.threads)

    def step_numbers(self, size: StepSize, entity: int, relations: tuple[int, int]) -> int:
        return step_numbers(size, entity, relations, self.threads.count)

    def score_products(self, factors: Sequence[np.ndarray], coords: np.ndarray) -> np.ndarray:
        coords, out = np.array(coords, np.int32, order="C"), np.empty(coords.shape[1], self.dtype)
        self.threads.map(
            lambda span: scores.score_products(tuple(factors), coords, *span, out),
            uniform_blocks(len(out), 2 * factors[0].shape[1]),
        )
        return out

    def score_cores(
        self, entities: np.ndarray, cores: np.ndarray, coords: np.ndarray
    ) -> np.ndarray:
        coords, out = np.array(coords, np.int32, order="C"), np.empty(coords.shape[1], self.dtype)
        order = stable_order(pack(coords[[RELATION, HEAD]]))
        every = np.arange(entities.shape[1], dtype=np.int32)
        self.threads.map(
            lambda span: scores.score_cores(
                entities, cores, coords, order[slice(*span)], every, out
            ),
            uniform_blocks(len(out), len(every) ** 2 / 2),
        )
        return out

    def add_products(
        self, out: np.ndarray, block: int, weight: float, left: Rows, right: Rows
    ) -> None:
        a, b = (np.array(rows, np.int32) for _, rows in (left, right))
        scores.add_products(out, block, weight, left[0], a, right[0], b)

    def apply_cores(
        self, rows: np.ndarray, cores: np.ndarray, which: np.ndarray, transpose: bool
    ) -> np.ndarray:
        out, every = np.empty_like(rows), np.arange(rows.shape[1], dtype=np.int32)
        scores.apply_cores(rows, cores, which.astype(np.int32), transpose, every, out)
        return out

    def ranks(
        self, queries: Queries, candidates: Sequence[np.ndarray], answers: Groups, known: Groups
    ) -> np.ndarray:
        return ranking.ranks(queries, candidates, answers, known, self.threads)

    def top_k(
        self, queries: Queries, candidates: Sequence[np.ndarray], excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return ranking.top_k(queries, candidates, excluded, k, self.threads)

    def top_k_of_one(
        self, query: np.ndarray, candidates: Sequence[np.ndarray], barred: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        # BLAS's threads are already waiting, while ours take longer to start than the product.
        with nullcontext() if self.threads.uses_every_core else serial_blas():
            return ranking.top_k_of_one(query, tuple(candidates), barred, k)

    def top_pairs(
        self,
        queries: Queries,
        candidates: Sequence[np.ndarray],
        weighings: tuple[Weighing, Weighing],
        excluded: Groups,
        k: int,
        floor: float,
    ) -> Pairs:
        return top_pairs(queries, candidates, weighings, excluded, k, floor, self.threads)

    def duplicates(self, profiles: Profiles, asked: np.ndarray | None, k: int) -> Pairs:
        return duplicates(profiles, asked, k, self.threads)

    def shared_weights(self, groups: Groups, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        sizes, out = groups.pointers[pairs + 1] - groups.pointers[pairs], np.empty(pairs.shape[1])
        pairs = np.array(np.where(sizes[0] < sizes[1], pairs[::-1], pairs), np.int32, order="C")
        order = stable_order(pairs[0])
        self.threads.map(
            lambda span: neighbours.shared_weights(
                groups, weights, pairs, order[slice(*span)], out
            ),
            uniform_blocks(len(out), _LOOKUP_WORK),
        )
        return out

    def best_confidences(
        self, links: Groups, holders: Groups, doubt: float, entities: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        order, out = np.argsort(wanted), np.empty(len(wanted))
        self.threads.map(
            lambda span: neighbours.best_confidences(
                links, holders, doubt, entities, wanted, order[slice(*span)], out
            ),
            uniform_blocks(len(out), _LOOKUP_WORK),
        )
        return out
