"""A gradient step of any neural model. `solvers.sgd` has the loop and the losses' formulas.

A batch is cut into shards, each of which asks for one end. They find their gradients side by side,
on copies of the rows that they use. The cuts do not depend on the number of threads.
"""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.base import FIRST_SQUARE, Array, Corrupted, Engine, Objective, Scalar, Shared
from tensorkg.engines.pytorch.losses import Unknown, corrupted_slopes, softmax_slopes
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.neural.host import as_tensor, device_of
from tensorkg.neural.parameters import PER_ENTITY, PER_RELATION, SHARED, Runs, View

if TYPE_CHECKING:
    from tensorkg.neural.base import NeuralModel

_OWNERS = PER_ENTITY, PER_RELATION
_SHARD_NUMBERS, _SHARD_SIZES = 2**19, (128, 1024)
_PARALLEL_WORK = 150_000  # numbers in a step's rows


class _Shard(NamedTuple):
    """Some of the objective's triples, the end to ask for, and the rivals there."""

    facts: np.ndarray
    end: int
    rivals: np.ndarray | Shared
    seed: int


class _Found(NamedTuple):
    """`rows` and `uses` go by owner, and `gradients` by parameter."""

    loss: Tensor
    rows: dict[str, np.ndarray]
    uses: dict[str, np.ndarray]
    gradients: Sequence[Tensor]


class NeuralLearner:
    """See `engines.base.Learner`. If any relation is frozen, so is all that is shared."""

    def __init__(
        self,
        model: "NeuralModel",
        engine: Engine,
        tables: Sequence[Array],
        rng: np.random.Generator,
        scale: float,
        objective: Objective,
    ) -> None:
        self._model, self._engine, self._objective, self._rng = model, engine, objective, rng
        self._device, rank = device_of(engine), tables[0].shape[1]
        self._declared, self._scale = model.parameters(rank), scale
        self._tensors = dict(zip(self._declared, map(as_tensor, tables)))
        self._unknown = Unknown(objective.unknown, self._device)
        self._steps = {}
        for (name, each), table in zip(self._declared.items(), tables):
            frozen = objective.frozen[0 if each.owner == PER_ENTITY else 1]
            if each.rate and (each.owner == PER_ENTITY or not frozen):
                is_row = each.owner == SHARED and len(table.shape) == 1
                matrix, reg = table.reshape(1 if is_row else len(table), -1), objective.reg
                steps = engine.row_steps(matrix, reg * each.penalized, objective.power, frozen)
                self._steps[name] = steps
        self.squares: Sequence[Array] = [steps.squares for steps in self._steps.values()]
        # A shard's arrays should stay in cache, but each has a gradient of all that is shared.
        shared = sum(map(np.prod, model.factor_shapes(0, 0, rank).values()))
        is_narrow = model.is_fused(self._device) and objective.loss != "softmax"
        width = rank if is_narrow else model.width(rank)
        size = np.clip(max(_SHARD_NUMBERS // width, shared // 2048), *_SHARD_SIZES)
        self._work = model.width(rank) * (4 if objective.loss == "softmax" else 1)
        self._shard_size = size if self._device.is_host else 2**31

    def forget(self) -> None:
        for squares in self.squares:
            squares[:] = FIRST_SQUARE

    def step(
        self, batch: np.ndarray, rivals: Corrupted | tuple[Shared, Shared], rates: Sequence[float]
    ) -> Scalar:
        is_small = len(batch) * self._work < _PARALLEL_WORK  # threads would only wait for the GIL
        shards = self._shards(batch, rivals, is_small)
        if is_small:
            (found,) = self._engine.map(lambda every: [*map(self._gradients, every)], [shards])
        else:
            found = self._engine.map(self._gradients, shards)
        rows = {owner: np.concatenate([x.rows[owner] for x in found]) for owner in _OWNERS}
        uses = {owner: np.concatenate([x.uses[owner] for x in found]) for owner in _OWNERS}
        loss = sum(each.loss.double() for each in found)
        for (name, steps), *gradients in zip(self._steps.items(), *(x.gradients for x in found)):
            declared, (count, width) = self._declared[name], steps.squares.shape
            gradients = [self._as_engines(each.reshape(-1, width)) for each in gradients]
            if declared.owner == SHARED:
                places, used = np.tile(np.arange(count), len(found)), np.zeros(count * len(found))
            else:
                places, used = rows[declared.owner], uses[declared.owner]
            loss = loss + steps.move(places, gradients, used, rates[0] * declared.rate)
        return loss

    def _as_engines(self, tensor: Tensor) -> Array:
        tensor = tensor.detach()  # older torch has the zeros of an unused parameter require a grad
        return tensor.numpy() if isinstance(self.squares[0], np.ndarray) else tensor

    def _shards(
        self, batch: np.ndarray, rivals: Corrupted | tuple[Shared, Shared], is_small: bool
    ) -> list[_Shard]:
        """Softmax asks for both ends. The other losses corrupt one, drawn anew for each batch."""
        ends = [int(rivals.axes[0, 0])] if isinstance(rivals, Corrupted) else [TAIL, HEAD]
        fewest = 2 // len(ends) if self._device.is_host and not is_small else 1
        count = min(max(round(len(batch) / self._shard_size), fewest), len(batch))
        parts = [
            slice(len(batch) * i // count, len(batch) * (i + 1) // count) for i in range(count)
        ]
        shards: list[_Shard] = []
        seed = int(self._rng.integers(2**63))
        for end, part in product(ends, parts):
            against = rivals.entities[part] if isinstance(rivals, Corrupted) else rivals[0]
            shards.append(_Shard(batch[part], end, against, seed + len(shards)))
        return shards

    def _gradients(self, shard: _Shard) -> _Found:
        objective, (facts, end, rivals, _) = self._objective, shard
        members, real = Runs.of(objective.triples[RELATION].take(facts), self._model.run)
        facts = facts[members]
        coords = objective.triples.take(facts, axis=1)
        weights = objective.weights[:RELATION].take(facts, axis=1) * real
        given, true = coords[HEAD + TAIL - end], coords[end]
        if isinstance(rivals, Shared):  # and the entity that the query starts from
            own, shared, weights = np.stack([true, given], -1), rivals.rows, weights[end]
        else:
            own, shared, weights = np.dstack([true, rivals[members]]), given[0, :0], weights.sum(0)
        rows = {
            PER_ENTITY: np.concatenate([given, own, shared], None),
            PER_RELATION: coords[RELATION, :, 0],
        }
        # The penalty counts once for each row of each triple that is scored in a pair.
        pairs = 1 if shared.size else own.shape[-1]
        counted = weights[..., None] * (np.arange(own.shape[-1]) < pairs)
        uses = {
            PER_ENTITY: np.concatenate([pairs * weights, counted, np.zeros(len(shared))], None),
            PER_RELATION: pairs * weights.sum(1),
        }
        with torch.inference_mode(False), torch.enable_grad():
            positions = {owner: self._device.positions(x) for owner, x in rows.items()}
            leaves = {
                name: x.index_select(0, positions[owner]) if owner in positions else x.detach()
                for (name, x), (owner, *_) in zip(self._tensors.items(), self._declared.values())
            }
            moving = [leaves[name].requires_grad_() for name in self._steps]
            loss, outputs, slopes = self._losses(shard, leaves, coords, own, weights, facts)
            gradients = torch.autograd.grad(outputs, moving, slopes, materialize_grads=True)
        return _Found(loss, rows, uses, gradients)

    def _losses(
        self,
        shard: _Shard,
        leaves: dict[str, Tensor],
        coords: np.ndarray,
        own: np.ndarray,
        weights: np.ndarray,
        facts: np.ndarray,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The loss, and its slopes in some tensors that autograd can trace back."""
        model, device, (_, end, rivals, seed) = self._model, self._device, shard
        p = View(leaves, self._declared, device, np.random.default_rng(seed))
        rows, (runs, size, count) = model.entity_rows(leaves), own.shape
        sizes = runs * size, own.size, len(rows) - runs * size - own.size
        given, theirs, shared = rows.split(sizes)
        given, theirs = given.view(runs, size, -1), theirs.view(runs, size * count, -1)
        metric, fused = model.metric(p), model.is_fused(device)
        queries = model.query(p, given, end) if len(shared) or not fused else None
        answers = (theirs if fused else model.answer(p, theirs, end)).unflatten(1, (size, count))
        ends = (given.unsqueeze(2), answers)[:: 1 if end == TAIL else -1]
        outputs = [
            (model.fused(p, *ends) if fused else metric.paired(queries, answers)).flatten(0, 1)
        ]
        true, scores = outputs[0].detach().split([1, count - 1], 1)
        own, coords, weight = own.reshape(-1, count), coords.reshape(3, -1), device.floats(weights)
        barred, column = self._barred(coords, end, own[:, 1:]), weight.view(-1, 1)
        if isinstance(rivals, Shared):
            keys = metric.keys(queries, model.answer(p, shared[None], end))
            outputs.append(metric.scores(keys).flatten(0, 1))
            others = device.empty(len(true), 1 + len(shared))
            others[:, :1] = scores.masked_fill(barred, -np.inf)
            torch.add(outputs[1].detach(), device.floats(rivals.offsets), out=others[:, 1:])
            self._strike_out(others, coords, end, rivals.rows)
            loss, pull, others = softmax_slopes(true, others, column)
            slopes = [torch.cat([pull, others[:, :1]], 1), others[:, 1:]]
        else:
            margin, level = self._objective.loss == "margin", model.level
            loss, *found = corrupted_slopes(
                true + level, scores + level, column, column * ~barred, margin
            )
            slopes = [torch.cat(found, 1)]
        values = self._objective.values[facts]
        more = model.more_loss(p, queries, answers, end, values * self._scale, weights / values)
        if more is not None and more.requires_grad:
            loss, outputs, slopes = loss + more.detach(), [*outputs, more], [*slopes, None]
        return loss, outputs, slopes

    def _barred(self, coords: np.ndarray, end: int, rivals: np.ndarray) -> Tensor:
        """Which rivals are the true answer, or make a cell that is unknown."""
        barred = self._device.put(rivals == coords[end, :, None])
        return barred | self._is_unknown(coords, end, rivals) if self._unknown else barred

    def _strike_out(self, scores: Tensor, coords: np.ndarray, end: int, rows: np.ndarray) -> None:
        """Among the shared rivals, those and the entity that the query starts from."""
        spared = np.flatnonzero((coords[HEAD, :, None] == rows) | (coords[TAIL, :, None] == rows))
        places = self._device.positions(spared + spared // len(rows) + 1)
        scores.view(-1).index_fill_(0, places, -np.inf)
        if self._unknown:
            scores[:, 1:].masked_fill_(self._is_unknown(coords, end, rows), -np.inf)

    def _is_unknown(self, coords: np.ndarray, end: int, rivals: np.ndarray) -> Tensor:
        cells = [*self._device.positions(coords)[:, :, None]]
        cells[end] = self._device.positions(rivals)
        return self._unknown.has(*cells)
