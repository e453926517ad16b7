"""Models with one hidden layer."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from tensorkg.checks import whole_number
from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.neural.base import NeuralModel
from tensorkg.neural.defaults import Habits
from tensorkg.neural.metrics import Hinges, Metric, Slices
from tensorkg.neural.parameters import (
    PER_ENTITY,
    PER_RELATION,
    RUN,
    SHARED,
    Parameter,
    View,
    biases,
    embedding,
    layer,
    with_one,
)


@dataclass(repr=False, eq=False)
class ERMLP(NeuralModel):
    """Scores weights · ReLU([h, r, t] hidden + hidden_biases) + bias (Dong and others, 2014).

    `hidden` is the number of units. See `Model` for the other arguments.
    """

    hidden: int = field(default=200, kw_only=True)

    options: ClassVar = ("hidden",)
    habits = Habits(0.4, 0.01)

    def checked_options(self) -> dict[str, Any]:
        return {"hidden": whole_number("hidden", self.hidden)}

    def parameters(self, rank: int) -> dict[str, Parameter]:
        return {
            "entities": embedding(PER_ENTITY, rank, 0.3),
            "relations": embedding(PER_RELATION, rank, 0.3),
            "hidden": layer(3 * rank, self.hidden),
            "hidden_biases": biases(self.hidden),
            "weights": layer(self.hidden),
            "bias": Parameter(SHARED, (1,)),
        }

    def width(self, rank: int) -> int:
        return max(self.hidden, rank)

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        rank = given.shape[-1]
        rows, first = ([given, p.relations], 0) if end == TAIL else ([p.relations, given], rank)
        matrix = torch.cat([p.hidden[first : first + 2 * rank], p.hidden_biases[None]])
        return p.product(with_one(torch.cat(rows, -1)), matrix)

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return p.product(rows, p.hidden.chunk(3)[0 if end == HEAD else 2])

    def metric(self, p: View) -> Metric:
        return Hinges(p.device, p.weights, p.bias)


@dataclass(repr=False, eq=False)
class NTN(NeuralModel):
    """Scores Σ_k weights_k tanh(hᵀ cores_k t + head_weights_k h + tail_weights_k t + biases_k).

    It is the neural tensor network of Socher and others (2013). k runs over the `slices`, and all
    but h and t are the relation's own. See `Model` for the other arguments.
    """

    slices: int = field(default=4, kw_only=True)

    options: ClassVar = ("slices",)
    habits = Habits(0.4, 0.015)
    run: ClassVar = RUN

    def checked_options(self) -> dict[str, Any]:
        return {"slices": whole_number("slices", self.slices)}

    def parameters(self, rank: int) -> dict[str, Parameter]:
        k, small = self.slices, 0.3 * rank**-0.5
        return {
            "entities": embedding(PER_ENTITY, rank, 0.1),
            "cores": Parameter(PER_RELATION, (k, rank, rank), small, small),
            "head_weights": Parameter(PER_RELATION, (k, rank), small, small),
            "tail_weights": Parameter(PER_RELATION, (k, rank), small, small),
            "biases": biases(k)._replace(owner=PER_RELATION),
            "weights": Parameter(PER_RELATION, (k,), centre=1.0),
        }

    def width(self, rank: int) -> int:
        return self.slices * (rank + 1)

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        """For each slice, what multiplies the answer's vector, and then what is added."""
        own, other = (p.head_weights, p.tail_weights)[:: 1 if end == TAIL else -1]
        through = p.product(given[:, None], p.cores if end == TAIL else p.cores.mT)
        through, added = through + other[:, :, None], given @ own.mT + p.biases
        return torch.cat([through.transpose(1, 2), added.unsqueeze(-1)], -1).flatten(2)

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return with_one(rows)

    def metric(self, p: View) -> Metric:
        return Slices(p.device, p.weights)
