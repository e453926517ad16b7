"""Triples with one axis left open, and the answers that are known for them."""

import numpy as np
import pandas as pd

from tensorkg.engines.base import Groups
from tensorkg.graph.coords import OTHER_AXES, distinct, is_in, pair_keys


class QuerySet:
    """The distinct queries among some triples. Triples that share a query share its scores.

    Attributes:
        coords: A triple for each query, by relation if it is given. The open axis means nothing.
        of_triple: The query of each of the triples given.
    """

    def __init__(self, axis: int, triples: np.ndarray) -> None:
        self.axis = axis
        self._keys, first, self.of_triple = np.unique(self._key(triples), True, True)
        self.coords = triples.take(first, axis=1)

    def __len__(self) -> int:
        return self.coords.shape[1]

    def answers_in(self, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The query and the answer of each fact that answers one of the queries."""
        # One cheap pass leaves few facts to match, when the queries are few.
        given = OTHER_AXES[self.axis][0]
        facts = facts.compress(is_in(facts[given], self.coords[given]), axis=1)
        queries = pd.Index(self._keys, copy=False).get_indexer(self._key(facts))
        return queries[queries >= 0], facts[self.axis][queries >= 0]

    def gather(self, queries: np.ndarray, answers: np.ndarray) -> Groups:
        """Each query's answers, sorted and once each."""
        return grouped(queries, answers, len(self))

    def _key(self, triples: np.ndarray) -> np.ndarray:
        first, second = OTHER_AXES[self.axis]
        return pair_keys(triples[second], triples[first])


def grouped(groups: np.ndarray, members: np.ndarray, count: int) -> Groups:
    """The members of each of `count` groups, sorted and once each."""
    return groups_of(distinct(pair_keys(groups, members)), count)


def groups_of(keys: np.ndarray, count: int) -> Groups:
    """The same, from their sorted and distinct `pair_keys`."""
    return Groups(np.searchsorted(keys >> 32, np.arange(count + 1)), keys & 0xFFFFFFFF)
