"""The ways in which a query meets an answer. Each can meet many at once, far faster than in pairs.

Queries have the shape (runs, triples, width). Answers that they share have (runs, answers, width),
or one run if the relation does not change them. Their own have (runs, triples, answers, width).
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tensorkg.engines.pytorch.device import Device
from tensorkg.neural.hinges import own_hinges, shared_hinges

_NEAREST = 1e-8  # squared distance; the slope of a root is infinite at 0


@dataclass(frozen=True)
class Metric:
    """The inner product, and what every metric does."""

    device: Device

    def paired(self, queries: Tensor, answers: Tensor) -> Tensor:
        """The scores of each query's own answers."""
        return (queries.unsqueeze(2) * answers).sum(-1)

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        """For shared answers, numbers that rise with the scores."""
        return self.device.product(queries, answers[0].T if len(answers) == 1 else answers.mT)

    def scores(self, keys: Tensor) -> Tensor:
        return keys

    def sizes(self, queries: Tensor, answers: Tensor) -> Tensor:
        """Of the terms that the keys of own answers add up. Their rounding follows it."""
        return (queries.unsqueeze(2) * answers).abs().sum(-1)


class Distance(Metric):
    def gaps(self, queries: Tensor, answers: Tensor) -> Tensor:
        """The vectors whose lengths the scores of own answers are."""
        return queries.unsqueeze(2) - answers


@dataclass(frozen=True)
class Euclidean(Distance):
    """Minus the distance, or its square."""

    squared: bool

    def paired(self, queries: Tensor, answers: Tensor) -> Tensor:
        lengths = torch.linalg.vector_norm(self.gaps(queries, answers), dim=-1)
        return -lengths * lengths if self.squared else -lengths

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        return self._expanded(queries, _squares(queries), answers)

    def scores(self, keys: Tensor) -> Tensor:
        return keys if self.squared else _Root.apply(keys)

    def sizes(self, queries: Tensor, answers: Tensor) -> Tensor:
        return (queries.unsqueeze(2).abs() + answers.abs()).square().sum(-1)

    def _expanded(self, queries: Tensor, squares: Tensor, answers: Tensor) -> Tensor:
        """2 q·a − squares − ‖a‖², as one product."""
        left = torch.cat([2 * queries, -squares, torch.full_like(squares, -1)], -1)
        theirs = _squares(answers)
        return super().keys(left, torch.cat([answers, torch.ones_like(theirs), theirs], -1))


@dataclass(frozen=True)
class Planar(Euclidean):
    """The same, once the answer is projected on each query's own plane through 0."""

    normals: Tensor

    def projected(self, rows: Tensor) -> Tensor:
        """Of rows with the shape of queries or of own answers. The normals have length 1."""
        normals = self.normals if rows.ndim == 3 else self.normals.unsqueeze(2)
        return rows - (rows * normals).sum(-1, keepdim=True) * normals

    def gaps(self, queries: Tensor, answers: Tensor) -> Tensor:
        return super().gaps(queries, self.projected(answers))

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        """With the projection P, q·Pa = Pq·a and ‖Pa‖² = ‖a‖² − (normal·a)²."""
        keys = self._expanded(self.projected(queries), _squares(queries), answers)
        along = Metric.keys(self, self.normals, answers)
        return torch.addcmul(keys, along, along)


class Manhattan(Distance):
    """Minus the L1 distance."""

    def paired(self, queries: Tensor, answers: Tensor) -> Tensor:
        return -self.gaps(queries, answers).abs().sum(-1)

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        """−|x| = x − 2 max(x, 0)."""
        weights = self.device.empty(queries.shape[-1]).fill_(-2)
        sums = shared_hinges(queries, -answers, weights, self.device)
        return (sums + queries.sum(-1, keepdim=True)).sub_(answers.sum(-1).unsqueeze(1))

    def sizes(self, queries: Tensor, answers: Tensor) -> Tensor:
        return (queries.unsqueeze(2).abs() + answers.abs()).sum(-1)


@dataclass(frozen=True)
class Hinges(Metric):
    """weights · ReLU(query + answer) + bias."""

    weights: Tensor
    bias: Tensor

    def paired(self, queries: Tensor, answers: Tensor) -> Tensor:
        return own_hinges(queries, answers, self.weights, self.device) + self.bias

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        return shared_hinges(queries, answers, self.weights, self.device)

    def scores(self, keys: Tensor) -> Tensor:
        return keys + self.bias

    def sizes(self, queries: Tensor, answers: Tensor) -> Tensor:
        return (queries.unsqueeze(2).abs() + answers.abs()) @ self.weights.abs()


@dataclass(frozen=True)
class Slices(Metric):
    """weights · tanh(Q answer), where the query holds the rows of Q. `weights` are per run."""

    weights: Tensor

    def paired(self, queries: Tensor, answers: Tensor) -> Tensor:
        return self._mixed((self._rows(queries) @ answers.mT).tanh_(), self.weights)

    def keys(self, queries: Tensor, answers: Tensor) -> Tensor:
        inner = super().keys(self._rows(queries).flatten(1, 2), answers).tanh()
        return self._mixed(inner.unflatten(1, (queries.shape[1], -1)), self.weights)

    def sizes(self, queries: Tensor, answers: Tensor) -> Tensor:
        return self._mixed(1 + self._rows(queries).abs() @ answers.abs().mT, self.weights.abs())

    def _rows(self, queries: Tensor) -> Tensor:
        return queries.unflatten(-1, (self.weights.shape[-1], -1))

    def _mixed(self, slices: Tensor, weights: Tensor) -> Tensor:
        return (slices * weights.unsqueeze(-1)).sum(2)


def _squares(rows: Tensor) -> Tensor:
    return (rows * rows).sum(-1, keepdim=True)


class _Root(torch.autograd.Function):
    """−√−x, in four passes over the scores where autograd takes nine."""

    @staticmethod
    def forward(context: Any, keys: Tensor) -> Tensor:
        scores = keys.neg().clamp_(min=_NEAREST).sqrt_().neg_()
        context.save_for_backward(scores)
        return scores

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> Tensor:
        return slopes.div(*context.saved_tensors).mul_(-0.5)
