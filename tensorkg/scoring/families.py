"""Bilinear models as their partial contractions.

A score is linear in each of the head, the tail and the relation. So fixing any two gives a
query vector, whose inner products with the candidates for the third are all their scores.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorkg.engines.base import Array, Engine, Groups, Pairs, Queries, Term, Weighing
from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL
from tensorkg.scoring.components import Components


class Family(ABC):
    """A fitted model's algebra. One that is not bilinear must also do its own ranking.

    The ranking methods take a triple per query, whose label on `axis` means nothing. `only` has
    the sorted labels to consider, and then answers count within it. `Engine` has the rest.
    """

    engine: Engine

    @abstractmethod
    def score(self, coords: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def candidates(self, axis: int) -> list[Array]:
        """Matrices of one width that, side by side, give a row per label of this axis."""

    @abstractmethod
    def queries(self, axis: int, coords: np.ndarray) -> Array:
        """For each triple, the gradient of its score in its row of the candidates."""

    @abstractmethod
    def components(self) -> Components: ...

    def scores_for(self, axis: int, coords: np.ndarray) -> np.ndarray:
        """The triples' scores as answers on this axis, which only ConvE tells apart."""
        return self.score(coords)

    def values(self, coords: np.ndarray) -> np.ndarray:
        """The triples' predicted values."""
        return self.score(coords)

    def all_scores(
        self, axis: int, asked: np.ndarray, only: np.ndarray | None = None
    ) -> np.ndarray:
        """A row per query, with the score of each label."""
        engine, queries = self.engine, self.queries(axis, asked)
        candidates = engine.backend.concatenate(self._among(axis, only), 1)
        scores = engine.empty((len(queries), len(candidates)))
        engine.map_rows(lambda rows: [rows @ candidates.T], [queries], out=scores)
        return engine.to_numpy(scores)

    def ranks(self, axis: int, asked: np.ndarray, answers: Groups, known: Groups) -> np.ndarray:
        return self.engine.ranks(self._vectors(axis, asked), self.candidates(axis), answers, known)

    def top_k(
        self, axis: int, asked: np.ndarray, only: np.ndarray | None, excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.engine.top_k(self._vectors(axis, asked), self._among(axis, only), excluded, k)

    def top_k_of_one(
        self, axis: int, asked: np.ndarray, barred: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        query = self.queries(axis, asked)[0]
        return self.engine.top_k_of_one(query, self.candidates(axis), barred, k)

    def top_pairs(
        self,
        asked: np.ndarray,
        only: np.ndarray | None,
        weighings: tuple[Weighing, Weighing],
        excluded: Groups,
        k: int,
        floor: float,
    ) -> Pairs:
        """Of queries for tails."""
        tails = self._all_tails if only is None else self._among(TAIL, only)
        return self.engine.top_pairs(
            self._vectors(TAIL, asked), tails, weighings, excluded, k, floor
        )

    @cached_property
    def _all_tails(self) -> list[Array]:
        """Joined once, and not for each relation."""
        return [self.engine.backend.concatenate(self.candidates(TAIL), 1)]

    def _among(self, axis: int, only: np.ndarray | None) -> list[Array]:
        return [part if only is None else part[only] for part in self.candidates(axis)]

    def _vectors(self, axis: int, asked: np.ndarray) -> Queries:
        return lambda block: self.queries(axis, asked[:, block])


@dataclass(frozen=True)
class Products(Family):
    """Scores that are sums of three-way products: CP, SimplE, DistMult and ComplEx."""

    engine: Engine
    terms: Sequence[Term]
    blocks: Sequence[Array]

    def score(self, coords: np.ndarray) -> np.ndarray:
        engine, held = self.engine, self.engine.hold(coords)
        first, *others = (
            coefficient * engine.score_products([self.blocks[i] for i in blocks], held)
            for coefficient, blocks in self.terms
        )
        return engine.to_numpy(sum(others, first))

    def candidates(self, axis: int) -> list[Array]:
        return [self.blocks[i] for i in self._used(axis)]

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        used, rank = self._used(axis), self.blocks[0].shape[1]
        vectors = self.engine.empty((coords.shape[1], len(used), rank))
        vectors[:] = 0
        first, second = OTHER_AXES[axis]
        for coefficient, blocks in self.terms:
            left = self.blocks[blocks[first]], coords[first]
            right = self.blocks[blocks[second]], coords[second]
            self.engine.add_products(vectors, used.index(blocks[axis]), coefficient, left, right)
        return vectors.reshape(coords.shape[1], -1)

    def components(self) -> Components:
        """Term by term, and within a term in the order of the columns."""
        rank, axes = self.blocks[0].shape[1], (HEAD, TAIL, RELATION)
        h, t, r = (vectors_of(self, axis) for axis in axes)
        first = [[rank * self._used(x).index(term.blocks[x]) for term in self.terms] for x in axes]
        columns = np.add.outer(first, np.arange(rank)).reshape(3, -1)
        return Components((h, t, r), columns, np.repeat([c for c, _ in self.terms], rank))

    def _used(self, axis: int) -> list[int]:
        return sorted({term.blocks[axis] for term in self.terms})


@dataclass(frozen=True)
class Cores(Family):
    """Scores a_hᵀ R_r a_t, with a dense core per relation: RESCAL."""

    engine: Engine
    entities: Array
    cores: Array

    def score(self, coords: np.ndarray) -> np.ndarray:
        return self.engine.to_numpy(self.engine.score_cores(self.entities, self.cores, coords))

    def candidates(self, axis: int) -> list[Array]:
        return [self.cores.reshape(len(self.cores), -1) if axis == RELATION else self.entities]

    def queries(self, axis: int, coords: np.ndarray) -> Array:
        if axis == RELATION:
            heads, tails = self.entities[coords[HEAD]], self.entities[coords[TAIL]]
            return (heads[:, :, None] * tails[:, None, :]).reshape(len(heads), -1)
        given = self.entities[coords[TAIL if axis == HEAD else HEAD]]
        return self.engine.apply_cores(given, self.cores, coords[RELATION], transpose=axis == HEAD)

    def components(self) -> Components:
        """One for each entry of the cores."""
        entities, cores = (self.engine.to_numpy(self.candidates(x)[0]) for x in (HEAD, RELATION))
        entries = np.arange(cores.shape[1])
        columns = np.array([*np.divmod(entries, entities.shape[1]), entries])
        return Components((entities, entities, cores), columns, np.ones(len(entries)), paired=True)


@dataclass(frozen=True)
class ScaledCore(Family):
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

    def components(self) -> Components:
        return self._cores(self.diagonals).components()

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


def vectors_of(family: Family, axis: int) -> np.ndarray:
    """A new NumPy matrix with a row per label of this axis."""
    return np.hstack([*map(family.engine.to_numpy, family.candidates(axis))])
