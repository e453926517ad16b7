"""Models that run filters over the embeddings."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from itertools import islice
from math import isqrt
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tensorkg.checks import non_negative, whole_number
from tensorkg.engines.base import Array
from tensorkg.engines.pytorch.device import Device
from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.models.training import Problem
from tensorkg.neural.base import NeuralModel
from tensorkg.neural.defaults import Habits
from tensorkg.neural.hinges import filtered_hinges
from tensorkg.neural.metrics import Hinges, Metric
from tensorkg.neural.parameters import (
    PER_ENTITY,
    PER_RELATION,
    SHARED,
    Parameter,
    View,
    biases,
    embedding,
    layer,
    with_one,
)
from tensorkg.neural.translations import TransE
from tensorkg.solvers.settings import SGD

_EARLIER = 2 / 3  # the dropout of ConvE's image and maps, over that of its hidden layer
_DROPPED = -1e9  # what a feature's input becomes, so that its ReLU gives 0 for every answer


@dataclass(repr=False, eq=False)
class ConvE(NeuralModel):
    """Scores t · ReLU(dense(ReLU(filters over an image of h and r))) + t's bias.

    It is by Dettmers and others (2018). A query for the head runs the same network from the tail,
    with the relation's row of `inverses`, and so has scores of its own.

    Args:
        filters: How many 3×3 filters there are.
        dropout: The share of the hidden layer that each step drops. Of the image and of the maps
            it drops two thirds as much. See `Model` for the other arguments.
    """

    rank: int = 200
    _: KW_ONLY
    filters: int = 4
    dropout: float = 0.0

    options: ClassVar = ("filters", "dropout")
    habits = Habits(0.3, 0.02, negatives=1024, batch_size=500, steps=2600)

    def checked_options(self) -> dict[str, Any]:
        return {"filters": whole_number("filters", self.filters), "dropout": _rate(self.dropout)}

    def parameters(self, rank: int) -> dict[str, Parameter]:
        return {
            "entities": embedding(PER_ENTITY, rank, 0.3),
            "entity_biases": Parameter(PER_ENTITY, (1,)),
            "relations": embedding(PER_RELATION, rank, 1.0),
            "inverses": embedding(PER_RELATION, rank, 1.0),
            "filters": layer(_patches(rank).shape[1] - 1, self.filters),
            "filter_biases": biases(self.filters),
            "dense": layer(self.width(rank), rank, rate=0.3),
            "dense_biases": biases(rank),
        }

    def width(self, rank: int) -> int:
        return len(_patches(rank)) * self.filters

    def entity_rows(self, rows: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([rows["entities"], rows["entity_biases"]], -1)

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        image = torch.cat([given[..., :-1], p.relations if end == TAIL else p.inverses], -1)[:, 0]
        image, patches = p.dropout(image, _EARLIER * self.dropout), _patches(image.shape[1] // 2)
        seen = with_one(image).index_select(1, p.device.positions(patches.ravel()))
        # Dropping a filter drops its map, at a small part of the cost.
        filters = torch.cat([p.filters, p.filter_biases[None]])
        filters = p.dropout(filters, _EARLIER * self.dropout, len(image), 1, self.filters)
        maps = p.product(seen.unflatten(1, patches.shape), filters).relu().flatten(1)
        # ReLUs share a large mean. Centring hides it from the steps, as batch normalization would.
        dense = p.dense - p.dense.mean(0) if p.training else p.dense
        hidden = p.dropout(p.product(maps, dense) + p.dense_biases, self.dropout)
        return with_one(hidden.relu())[:, None]

    def metric(self, p: View) -> Metric:
        return Metric(p.device)

    def _arrange(self, problem: Problem, factors: Sequence[Array]) -> Sequence[Array]:
        named = self.layout(*factors)
        return named._replace(dense=named.dense - problem.engine.backend.mean(named.dense, 0))


@cache
def _patches(rank: int) -> np.ndarray:
    """At each place, the entries of [h, r, 1] that a filter sees, and then the 1.

    The image has h above r, each folded as near to a square as it goes. A filter is 3×3 if it fits.
    """
    height = max(x for x in range(1, isqrt(rank) + 1) if rank % x == 0)
    image = np.arange(2 * rank).reshape(2 * height, -1)
    window = np.minimum(image.shape, 3)
    places = np.lib.stride_tricks.sliding_window_view(image, window).reshape(-1, window.prod())
    return np.pad(places, ((0, 0), (0, 1)), constant_values=2 * rank)


@dataclass(repr=False, eq=False)
class ConvKB(NeuralModel):
    """Scores Σ weights ∘ ReLU([h r t] filters + filter_biases) + bias (Nguyen and others, 2018).

    [h r t] has three columns, so each filter is 1×3. Unless the solver's `init` says otherwise, the
    embeddings start from a `TransE` that is fitted first.

    Args:
        filters: How many there are. The time grows in proportion.
        dropout: The share of the ReLUs that each step drops.
        l2: The penalty per fact on the root mean square of `weights`.
    """

    _: KW_ONLY
    filters: int = 16
    dropout: float = 0.0
    l2: float = 0.0005

    options: ClassVar = ("filters", "dropout", "l2")
    habits = Habits(0.1, 0.001, negatives=128, batch_size=500, epochs=3, steps=300)

    def checked_options(self) -> dict[str, Any]:
        checked = whole_number("filters", self.filters), _rate(self.dropout)
        return dict(zip(self.options, (*checked, non_negative("l2", self.l2))))

    def parameters(self, rank: int) -> dict[str, Parameter]:
        """The filters start as ±(h + r − t) less a threshold, so the score as a distance."""
        count = self.filters

        def filters() -> np.ndarray:
            return np.outer([1, 1, -1], np.resize([1, -1], count))

        return TransE().parameters(rank) | {
            "filters": Parameter(SHARED, (3, count), 0.01, 0.1, filters),
            "filter_biases": Parameter(
                SHARED, (count,), 0.0, 0.1, lambda: -(np.arange(count) // 2) / count
            ),
            "weights": Parameter(SHARED, (rank, count), 0.0, 0.01, -0.3 / count),
            "bias": Parameter(SHARED, (1,)),
        }

    def width(self, rank: int) -> int:
        return rank * self.filters

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        mixing = torch.stack([p.filters[0 if end == TAIL else 2], p.filters[1], p.filter_biases])
        maps = p.product(with_one(torch.stack([given, p.relations], -1)), mixing).flatten(-2)
        kept = p.kept(self.dropout, *maps.shape)
        return maps if kept is None else torch.where(kept, maps, _DROPPED)

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return (rows.unsqueeze(-1) @ p.filters[0 if end == HEAD else 2, None]).flatten(-2)

    def metric(self, p: View) -> Metric:
        return Hinges(p.device, p.weights.flatten() / (1 - self.dropout * p.training), p.bias)

    def is_fused(self, device: Device) -> bool:
        return device.is_host and not self.dropout

    def fused(self, p: View, heads: Tensor, tails: Tensor) -> Tensor:
        filters = torch.cat([p.filters, p.filter_biases[None]])
        return filtered_hinges((heads, p.relations[:, None], tails), filters, p.weights) + p.bias

    def more_loss(
        self, p: View, queries: Tensor, answers: Tensor, end: int, values: Array, trust: Array
    ) -> Tensor:
        size = torch.linalg.vector_norm(p.weights) / p.weights.numel() ** 0.5
        return self.l2 * float(trust.sum()) * size

    def start(self, problem: Problem) -> tuple[dict[str, np.ndarray], bool]:
        start, fresh = super().start(problem)
        if problem.solver.start_method != "auto":
            return start, fresh
        solver, _ = TransE().settled(SGD(), problem.profile)
        sweeps = islice(TransE()._sweeps(replace(problem, solver=solver)), solver.max_iter)
        factors = map(problem.engine.to_numpy, deque(sweeps, maxlen=1)[0].factors)
        return start | dict(zip(start, factors)), False


def _rate(dropout: Any) -> float:
    if non_negative("dropout", dropout) >= 1:
        raise ValueError(f"dropout must be below 1, not {dropout!r}.")
    return float(dropout)
