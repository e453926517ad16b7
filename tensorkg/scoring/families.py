"""Bilinear models as their partial contractions.

A score is linear in each of the head, the tail and the relation. So fixing any two gives a
query vector, whose inner products with the candidates for the third are all their scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tensorkg.engines.base import Array, Engine, Term
from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL


class Family(Protocol):
    @property
    def engine(self) -> Engine: ...

    def score(self, coords: np.ndarray) -> np.ndarray: ...

    def candidates(self, axis: int) -> list[Array]:
        """Matrices of one width that, side by side, give a row per label of this axis."""

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        """A vector per triple, made from its other two axes."""


@dataclass(frozen=True)
class Products:
    """Scores that are sums of three-way products: CP, SimplE, DistMult and ComplEx."""

    engine: Engine
    terms: Sequence[Term]
    blocks: Sequence[Array]

    def score(self, coords: np.ndarray) -> np.ndarray:
        first, *others = (
            coefficient * self.engine.score_products([self.blocks[i] for i in blocks], coords)
            for coefficient, blocks in self.terms
        )
        return sum(others, first)

    def candidates(self, axis: int) -> list[Array]:
        return [self.blocks[i] for i in self._used(axis)]

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        used, rank = self._used(axis), self.blocks[0].shape[1]
        vectors = self.engine.empty((coords.shape[1], len(used), rank))
        vectors[:] = 0
        for coefficient, blocks in self.terms:
            left, right = (self.blocks[blocks[other]][coords[other]] for other in OTHER_AXES[axis])
            vectors[:, used.index(blocks[axis])] += coefficient * left * right
        return vectors.reshape(coords.shape[1], -1)

    def _used(self, axis: int) -> list[int]:
        return sorted({term.blocks[axis] for term in self.terms})


@dataclass(frozen=True)
class Cores:
    """Scores a_hᵀ R_r a_t, with a dense core per relation: RESCAL."""

    engine: Engine
    entities: Array
    cores: Array

    def score(self, coords: np.ndarray) -> np.ndarray:
        return self.engine.score_cores(self.entities, self.cores, coords)

    def candidates(self, axis: int) -> list[Array]:
        return [self.cores.reshape(len(self.cores), -1) if axis == RELATION else self.entities]

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        if axis == RELATION:
            heads, tails = self.entities[coords[HEAD]], self.entities[coords[TAIL]]
            return (heads[:, :, None] * tails[:, None, :]).reshape(len(heads), -1)
        given = self.entities[coords[TAIL if axis == HEAD else HEAD]]
        return self.engine.apply_cores(given, self.cores, coords[RELATION], transpose=axis == HEAD)


@dataclass(frozen=True)
class ScaledCore:
    """Scores a_hᵀ D_r R D_r a_t: ASALSAN. Only the cores that are asked about are formed."""

    engine: Engine
    entities: Array
    core: Array
    diagonals: Array

    def score(self, coords: np.ndarray) -> np.ndarray:
        family, coords = self._narrowed(coords)
        return family.score(coords)

    def candidates(self, axis: int) -> list[Array]:
        return self._cores(self.diagonals[: None if axis == RELATION else 0]).candidates(axis)

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        family, coords = self._narrowed(coords)
        return family.queries(axis, coords)

    def _narrowed(self, coords: np.ndarray) -> tuple[Cores, np.ndarray]:
        used, relations = np.unique(coords[RELATION], return_inverse=True)
        coords = np.array([coords[HEAD], coords[TAIL], relations], np.int32)
        return self._cores(self.diagonals[used]), coords

    def _cores(self, diagonals: Array) -> Cores:
        cores = outer(diagonals)
        cores *= self.core
        return Cores(self.engine, self.entities, cores)


def outer(d: Array) -> Array:
    """Each row's outer product with itself, so that D_k R D_k is `outer(d) * R`."""
    return d[:, :, None] * d[:, None, :]


def all_scores(family: Family, axis: int, coords: np.ndarray) -> np.ndarray:
    """A row per triple, with the score of every label in place of the one on this axis."""
    engine, queries, parts = family.engine, family.queries(axis, coords), family.candidates(axis)
    candidates = engine.backend.concatenate(parts, 1)
    scores = engine.empty((len(queries), len(candidates)))
    engine.map_rows(lambda rows: [rows @ candidates.T], [queries], out=scores)
    return engine.to_numpy(scores)
