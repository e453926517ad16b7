"""The torch engine's front."""

import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from tensorly.backend.pytorch_backend import PyTorchBackend
from torch import Tensor

from tensorkg.engines.base import (
    Demand,
    Form,
    Groups,
    Objective,
    Pairs,
    Profiles,
    Queries,
    Rows,
    StepSize,
    Weighing,
)
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.engines.pytorch.device import Device, chosen
from tensorkg.engines.pytorch.learner import TorchLearner, step_numbers
from tensorkg.engines.pytorch.ranking import Candidates
from tensorkg.engines.pytorch.row_steps import TorchRowSteps
from tensorkg.engines.pytorch.scores import HeldCoords, apply_cores
from tensorkg.engines.pytorch.slices import TorchSlices
from tensorkg.engines.pytorch.tensor import TorchTensor
from tensorkg.engines.unfolding import LocalUnfolding
from tensorkg.memory import require_memory

_WORKING_COPIES = 4  # torch's steps take whole arrays, where the CPU engine's take a tile
_TEMPORARIES = 4  # of a step of `map_rows`
_residents: dict[int, Tensor] = {}


def _backend() -> Any:
    """An instance of our own, which leaves the user's backend alone."""
    backend = PyTorchBackend()
    backend.clip = lambda x, low, high=None: x.clamp(low, high).add_(0)  # as NumPy's, with no −0
    return backend


class TorchEngine:
    """See `engines.base.Engine`. Walks along the graph's links run on the CPU engine's kernels."""

    backend = _backend()

    def __init__(self, device: Any, dtype: Any, n_jobs: int | None = None) -> None:
        self.dtype, self._host = np.dtype(dtype), CpuEngine(dtype, n_jobs)
        self.device = Device(chosen(device), self.dtype)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))  # results are checked, not steps
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.autocast(self.device.place.type, enabled=False))
            if (matmul := torch.backends.cuda.matmul).fp32_precision == "tf32":
                stack.callback(setattr, matmul, "allow_tf32", True)
                matmul.allow_tf32 = False  # ties and stopping assume all of float32's digits
            if not self._host.threads.uses_every_core:
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(self._host.threads.count)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()
        if isinstance(error[1], torch.OutOfMemoryError):
            raise MemoryError(
                f'"{self.device.place}" ran out of memory. Lower the rank, or give device="cpu".'
            ) from error[1]

    def require_room(self, demand: Demand, job: str, way_out: str) -> None:
        size = demand.dense + demand.sparse + _WORKING_COPIES * demand.factors
        if self.device.is_host:
            require_memory(size, job, way_out)
        else:
            job = f'{job}, on "{self.device.place}",'
            require_memory(size, job, f'{way_out} Or give device="cpu".', self.device.free_bytes)

    def array(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            return values.to(self.device.dtype).contiguous()
        return self.device.floats(values)

    def exactly(self, values: np.ndarray) -> Tensor:
        return self.device.put(values)

    def inverse(self, gram: Tensor) -> Tensor:
        return torch.linalg.inv_ex(gram).inverse  # `inv` would wait for the device, to raise errors

    def resident(self, factor: np.ndarray) -> Tensor:
        """A GPU keeps its copy while the array lives. It turns read-only, so that they agree."""
        if self.device.is_host:
            return self.array(factor)
        device, copy = self.device, _residents.get(id(factor))
        if copy is None:
            weakref.finalize(factor, _residents.pop, id(factor), None)
        if (
            copy is None
            or factor.flags.writeable
            or (copy.device, copy.dtype) != (device.place, device.dtype)
        ):
            copy = _residents[id(factor)] = self.array(factor)
            factor.flags.writeable = False
        return copy

    def hold(self, coords: Any) -> HeldCoords:
        return coords if isinstance(coords, HeldCoords) else HeldCoords(coords, self.device)

    def to_numpy(self, array: Any) -> np.ndarray:
        return self.device.get(array) if isinstance(array, Tensor) else array

    def empty(self, shape: tuple[int, ...]) -> Tensor:
        return self.device.empty(*shape)

    def map(self, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return [job(item) for item in items]

    def map_rows(
        self, step: Callable[..., Sequence[Any]], arrays: Sequence[Tensor], out: Tensor = None
    ) -> list[Any]:
        totals: list[Tensor] = []
        row = max(
            math.prod(each.shape[1:]) for each in [*arrays, arrays[0] if out is None else out]
        )
        for span in self.device.spans(len(arrays[0]), _TEMPORARIES * row, summed=True):
            results = step(*(array[span] for array in arrays))
            if out is not None:
                out[span], *results = results
            totals = [*map(torch.add, totals, results)] or [x.double() for x in results]
        return totals

    def tensor(self, cells: Any, rank: int, axes: Sequence[int] = (0, 1, 2)) -> TorchTensor:
        return TorchTensor(cells, axes, rank, self.device)

    def slices(self, cells: Any, rank: int) -> TorchSlices:
        return TorchSlices(cells, rank, self.device)

    def unfolding(self, cells: Any, width: int) -> LocalUnfolding:
        return LocalUnfolding(self, cells, width)

    def learner(self, tables: Sequence[Tensor], form: Form, objective: Objective) -> TorchLearner:
        return TorchLearner(tables, form, objective, self.device)

    def row_steps(self, table: Tensor, reg: float, power: int, frozen: int) -> TorchRowSteps:
        return TorchRowSteps(table, reg, power, frozen, self.device)

    def step_numbers(self, size: StepSize, entity: int, relations: tuple[int, int]) -> int:
        return step_numbers(size, entity, relations)

    def score_products(self, factors: Sequence[Tensor], coords: Any) -> Tensor:
        return self.hold(coords).products(factors)

    def score_cores(self, entities: Tensor, cores: Tensor, coords: Any) -> Tensor:
        return self.hold(coords).through_cores(entities, cores)

    def add_products(self, out: Tensor, block: int, weight: float, left: Rows, right: Rows) -> None:
        a, b = (x.index_select(0, self.device.positions(rows)) for x, rows in (left, right))
        out[:, block].addcmul_(a, b, value=weight)

    def apply_cores(
        self, rows: Tensor, cores: Tensor, which: np.ndarray, transpose: bool
    ) -> Tensor:
        return apply_cores(rows, cores, which, transpose, self.device)

    def ranks(
        self, queries: Queries, candidates: Sequence[Tensor], answers: Groups, known: Groups
    ) -> np.ndarray:
        return Candidates(candidates, self.device).ranks(queries, answers, known)

    def top_k(
        self, queries: Queries, candidates: Sequence[Tensor], excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return Candidates(candidates, self.device).top_k(queries, excluded, k)

    def top_k_of_one(
        self, query: Tensor, candidates: Sequence[Tensor], barred: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        excluded = Groups(np.array([0, barred.sum()]), np.flatnonzero(barred))
        with self:
            return self.top_k(query[None].__getitem__, candidates, excluded, k)

    def top_pairs(
        self,
        queries: Queries,
        candidates: Sequence[Tensor],
        weighings: tuple[Weighing, Weighing],
        excluded: Groups,
        k: int,
        floor: float,
    ) -> Pairs:
        return Candidates(candidates, self.device).top_pairs(queries, weighings, excluded, k, floor)

    def duplicates(self, profiles: Profiles, asked: np.ndarray | None, k: int) -> Pairs:
        with self._host as host:
            return host.duplicates(profiles, asked, k)

    def shared_weights(self, groups: Groups, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        with self._host as host:
            return host.shared_weights(groups, weights, pairs)

    def best_confidences(
        self, links: Groups, holders: Groups, doubt: float, entities: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        with self._host as host:
            return host.best_confidences(links, holders, doubt, entities, wanted)
