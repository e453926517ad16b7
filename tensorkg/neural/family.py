"""A fitted neural model's scores and rankings."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from tensorkg.checks import require_finite_model
from tensorkg.engines.base import Array, Engine, Groups, Pairs, Weighing
from tensorkg.engines.cpu.tables import ScoreTable
from tensorkg.engines.spans import Span, even_blocks
from tensorkg.graph.coords import HEAD, RELATION, TAIL, stable_order
from tensorkg.neural.host import as_tensor, device_of
from tensorkg.neural.parameters import PER_ENTITY, PER_RELATION, Runs, View
from tensorkg.scoring.components import Components
from tensorkg.scoring.families import Family

if TYPE_CHECKING:
    from tensorkg.neural.base import NeuralModel

Measure = Callable[[View, Tensor, Tensor], Tensor]
"""A number for each triple, from its query and its one answer."""

_BLOCK_SCORES, _BLOCK_QUERIES = 2**22, (16, 256)
_TEMPORARIES = 4


class NeuralFamily(Family):
    """Scores come from the device a block at a time, and are ranked on the host."""

    def __init__(self, model: "NeuralModel", engine: Engine, factors: Sequence[Array]) -> None:
        self.engine, self._model, self._factors = engine, model, factors
        self._device, rank = device_of(engine), factors[0].shape[1]
        self._declared, self._width = model.parameters(rank), model.width(rank)
        self._tensors = dict(zip(self._declared, map(as_tensor, factors)))

    def score(self, coords: np.ndarray) -> np.ndarray:
        return self._measured(TAIL, coords, self._score)

    def scores_for(self, axis: int, coords: np.ndarray) -> np.ndarray:
        return self._measured(axis, coords, self._score)

    def values(self, coords: np.ndarray) -> np.ndarray:
        return self._measured(TAIL, coords, self._model.value)

    def candidates(self, axis: int) -> list[Array]:
        if axis != RELATION:
            return [self._factors[0]]
        owned = zip(self._factors, self._declared.values())
        rows = [x.reshape(len(x), -1) for x, each in owned if each.owner == PER_RELATION]
        return [self.engine.backend.concatenate(rows, 1)]

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        def gradients(block: np.ndarray) -> np.ndarray:
            with torch.inference_mode(False), torch.enable_grad():
                p, ends, real = self._laid_out(coords[:, block])
                ends[axis].requires_grad_()
                scores = self._score(p, *self._pair(p, ends, TAIL))
                (slopes,) = torch.autograd.grad(scores.sum(), ends[axis])
            return self._device.get(slopes)[real][:, : self._factors[0].shape[1]]

        return self.engine.array(self._by_blocks(gradients, coords, self._factors[0].shape[1]))

    def components(self) -> Components:
        raise ValueError(
            f"{self._model.title} is not a sum of components. CP, SimplE and RESCAL are."
        )

    def all_scores(
        self, axis: int, asked: np.ndarray, only: np.ndarray | None = None
    ) -> np.ndarray:
        order = stable_order(asked[RELATION])
        table = self._table(axis, asked[:, order], only, finished=True)
        return np.vstack(self.engine.map(table.block, table.spans))[np.argsort(order)]

    def ranks(self, axis: int, asked: np.ndarray, answers: Groups, known: Groups) -> np.ndarray:
        return self._table(axis, asked, None).ranks(answers, known)

    def top_k(
        self, axis: int, asked: np.ndarray, only: np.ndarray | None, excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        exact = partial(self._entries, self._score, axis, asked, only)
        return self._table(axis, asked, only).top_k(excluded, k, exact)

    def top_k_of_one(
        self, axis: int, asked: np.ndarray, barred: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        with self.engine:
            excluded = Groups(np.array([0, barred.sum()]), np.flatnonzero(barred))
            return self.top_k(axis, asked, None, excluded, k)

    def top_pairs(
        self,
        asked: np.ndarray,
        only: np.ndarray | None,
        weighings: tuple[Weighing, Weighing],
        excluded: Groups,
        k: int,
        floor: float,
    ) -> Pairs:
        return self._table(TAIL, asked, only, finished=True).top_pairs(
            weighings, excluded, k, floor
        )

    def _table(
        self, axis: int, asked: np.ndarray, only: np.ndarray | None, finished: bool = False
    ) -> ScoreTable:
        """Of the scores if `finished`, and otherwise of their keys."""
        table = self._factors[self._model.entity_factors() if axis == RELATION else 0]
        labels = range(len(table)) if only is None else only
        size = int(np.clip(_BLOCK_SCORES // max(len(labels), 1), *_BLOCK_QUERIES))
        cuts = np.flatnonzero(np.diff(asked[RELATION])) + 1 if self._model.run > 1 else ()
        parts = pairwise([0, *cuts, asked.shape[1]]) if len(labels) and asked.size else ()
        spans = [span for part in parts for span in even_blocks(*part, size)]

        def block(span: Span) -> np.ndarray:
            if axis == RELATION:
                rows, columns = np.mgrid[slice(*span), : len(labels)].reshape(2, -1)
                scores = self._entries(self._score, axis, asked, only, rows, columns)
                scores = scores.reshape(-1, len(labels))
            else:
                scores = self._against(axis, asked[:, slice(*span)], only, finished)
            require_finite_model(np.einsum("ij->", scores))
            return scores

        return ScoreTable(self.engine, spans, block, partial(self._slack, axis, asked, only))

    def _against(
        self, end: int, asked: np.ndarray, only: np.ndarray | None, finished: bool
    ) -> np.ndarray:
        """The queries have one relation, if the model takes runs."""
        model, device, count = self._model, self._device, asked.shape[1]
        grid = asked.reshape((3, 1, count) if model.run > 1 else (3, count, 1))
        p = self._view(grid[RELATION, :, 0])
        metric, queries = model.metric(p), model.query(p, self._entities(grid[1 - end]), end)
        out = device.empty(count, len(self._factors[0] if only is None else only))
        for span in device.spans(out.shape[1], _TEMPORARIES * max(self._width, count / 2)):
            rows = self._entities(span if only is None else only[span])
            keys = metric.keys(queries, model.answer(p, rows[None], end))
            out[:, span] = (metric.scores(keys) if finished else keys).flatten(0, 1)
        return device.get(out)

    def _slack(self, *entries: Any) -> np.ndarray:
        """Rounding errors add up like random steps, and underflow loses more than its share."""
        limits = np.finfo(self.engine.dtype)
        sizes = self._entries(lambda p, *pair: self._model.metric(p).sizes(*pair), *entries)
        return (2 + self._width**0.5) * (limits.eps * sizes + limits.tiny)

    def _entries(
        self,
        measure: Measure,
        axis: int,
        asked: np.ndarray,
        only: np.ndarray | None,
        rows: np.ndarray,
        columns: np.ndarray,
    ) -> np.ndarray:
        coords = asked[:, rows]
        coords[axis] = columns if only is None else only[columns]
        return self._measured(HEAD if axis == HEAD else TAIL, coords, measure)

    def _measured(self, end: int, coords: np.ndarray, measure: Measure) -> np.ndarray:
        def measured(block: np.ndarray) -> np.ndarray:
            p, ends, real = self._laid_out(coords[:, block])
            return self._device.get(measure(p, *self._pair(p, ends, end)))[real]

        return self._by_blocks(measured, coords, 1)[:, 0]

    def _by_blocks(
        self, job: Callable[[np.ndarray], np.ndarray], coords: np.ndarray, width: int
    ) -> np.ndarray:
        """The job's row for each triple. It gets their positions, sorted by relation."""
        order = stable_order(coords[RELATION])
        out = np.empty((len(order), width), self.engine.dtype)

        def fill(span: slice) -> None:
            out[order[span]] = job(order[span])

        self.engine.map(fill, [*self._device.spans(len(order), _TEMPORARIES * self._width)])
        return out

    def _laid_out(self, coords: np.ndarray) -> tuple[View, list[Tensor], np.ndarray]:
        members, real = Runs.of(coords[RELATION], self._model.run)
        ends = [self._entities(coords[end, members]) for end in (HEAD, TAIL)]
        return self._view(coords[RELATION, members[:, 0]]), ends, real

    def _pair(self, p: View, ends: Sequence[Tensor], end: int) -> tuple[Tensor, Tensor]:
        answers = self._model.answer(p, ends[end], end)
        return self._model.query(p, ends[HEAD + TAIL - end], end), answers.unsqueeze(2)

    def _score(self, p: View, queries: Tensor, answers: Tensor) -> Tensor:
        return self._model.metric(p).paired(queries, answers)

    def _entities(self, which: np.ndarray | slice) -> Tensor:
        places = which if isinstance(which, slice) else self._device.positions(which)
        return self._model.entity_rows(self._taken(PER_ENTITY, places))

    def _view(self, relations: np.ndarray) -> View:
        own = self._taken(PER_RELATION, self._device.positions(relations))
        return View(self._tensors | own, self._declared, self._device)

    def _taken(self, owner: str, places: Tensor | slice) -> dict[str, Tensor]:
        owned = ((x, self._tensors[x]) for x, each in self._declared.items() if each.owner == owner)
        if isinstance(places, slice):
            return {name: table[places] for name, table in owned}
        flat = places.flatten()
        return {name: x.index_select(0, flat).unflatten(0, places.shape) for name, x in owned}
