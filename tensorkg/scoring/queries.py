"""Triples with one axis left open, and the answers that are known for them."""

import numpy as np
import pandas as pd

from tensorkg.engines.base import Groups
from tensorkg.graph.coords import OTHER_AXES, RELATION, distinct, group, pair_keys


class QuerySet:
    """The distinct queries among some triples. Triples that share a query share its scores.

    Attributes:
        coords: A triple for each query, by relation. What stands on the open axis means nothing.
        of_triple: The query of each of the triples given.
    """

    def __init__(self, axis: int, triples: np.ndarray) -> None:
        self.axis = axis
        of_triple, first = group(triples[list(OTHER_AXES[axis])])
        order = np.argsort(triples[RELATION, first], kind="stable")
        self.coords, self.of_triple = triples[:, first[order]], np.argsort(order)[of_triple]

    def __len__(self) -> int:
        return self.coords.shape[1]

    def answers_in(self, facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The query and the answer of each fact that answers one of the queries."""
        first, second = OTHER_AXES[self.axis]
        # One cheap pass leaves few facts to match, when the queries are few.
        facts = facts.compress(np.isin(facts[first], self.coords[first]), axis=1)
        own, theirs = (pair_keys(c[first], c[second]) for c in (self.coords, facts))
        queries = pd.Index(own).get_indexer(theirs)
        return queries[queries >= 0], facts[self.axis][queries >= 0]

    def gather(self, queries: np.ndarray, answers: np.ndarray) -> Groups:
        """Each query's answers, sorted and once each."""
        return grouped(queries, answers, len(self))


def grouped(groups: np.ndarray, members: np.ndarray, count: int) -> Groups:
    """The members of each of `count` groups, sorted and once each."""
    return groups_of(distinct(pair_keys(groups, members)), count)


def groups_of(keys: np.ndarray, count: int) -> Groups:
    """The same, from their sorted and distinct `pair_keys`."""
    return Groups(np.searchsorted(keys >> 32, np.arange(count + 1)), keys & 0xFFFFFFFF)
