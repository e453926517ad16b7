"""Facts as their entities see them. A link's score is its query times the entity's vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorkg.engines.base import Array
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pair_keys
from tensorkg.scoring.families import Family


def link_keys(end: int, coords: np.ndarray) -> np.ndarray:
    """Each triple as a link of the entity at this end: a relation, an end and another entity."""
    return pair_keys(2 * coords[RELATION].astype(np.int64) + end, coords[HEAD + TAIL - end])


@dataclass(frozen=True)
class Ends:
    """One vector per entity, which serves it both as a head and as a tail."""

    family: Family

    @cached_property
    def parts(self) -> list[Array]:
        """The matrices that give those vectors, side by side."""
        heads, tails = self.family.candidates(HEAD), self.family.candidates(TAIL)
        return heads if heads[0] is tails[0] else heads + tails

    def vectors(self) -> np.ndarray:
        return np.hstack([*map(self.family.engine.to_numpy, self.parts)])

    def queries(self, end: int, coords: np.ndarray) -> np.ndarray:
        """A query per triple, for the vector of the entity at this end."""
        queries = self.family.engine.to_numpy(self.family.queries(end, coords))
        other = sum(part.shape[1] for part in self.parts) - queries.shape[1]
        return (
            np.pad(queries, ((0, 0), (other, 0) if end == TAIL else (0, other)))
            if other
            else queries
        )
