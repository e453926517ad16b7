"""A model's facts, sorted on demand for the questions that are asked of them."""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorkg.graph.coords import (
    HEAD,
    OTHER_AXES,
    RELATION,
    TAIL,
    by_group,
    distinct,
    pair_keys,
    places_in,
)

Kept = TypeVar("Kept")

_WORTH_SORTING = 3  # queries


class Slots(NamedTuple):
    """The entities that each relation has at one end, sorted, and in how many facts."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, facts: np.ndarray, axis: int) -> "Slots":
        return cls(*np.unique(pair_keys(facts[RELATION], facts[axis]), return_counts=True))

    @property
    def relations(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def entities(self) -> np.ndarray:
        return (self.keys & 0xFFFFFFFF).astype(np.int32)

    def bounds(self, relations: Any) -> tuple[Any, Any]:
        """Where each of these relations' entities start, and stop."""
        first = np.asarray(relations, np.int64) << 32
        return self.keys.searchsorted(first), self.keys.searchsorted(first + (1 << 32))

    def of_relation(self, relation: int) -> "Slots":
        span = slice(*self.bounds(relation))
        return Slots(self.keys[span], self.counts[span])

    def uses(self, relations: np.ndarray, entities: np.ndarray) -> np.ndarray:
        at = places_in(self.keys, pair_keys(relations, entities))
        return self.counts[at] * (at >= 0) if len(self.keys) else 0 * at


class FactIndex:
    """Facts among n entities and m relations. What it works out, it keeps."""

    def __init__(self, coords: np.ndarray, n: int, m: int) -> None:
        self.coords, self.n, self.m = coords, n, m
        self._kept: dict[Any, Any] = {}
        self._queries = count()

    def slots(self, axis: int) -> Slots:
        return self.keep(("slots", axis), lambda: Slots.of(self.coords, axis))

    def degrees(self) -> np.ndarray:
        """How often each entity is a head or a tail."""
        return self.keep(
            "degrees", lambda: np.bincount(self.coords[[HEAD, TAIL]].ravel(), minlength=self.n)
        )

    def sizes(self) -> np.ndarray:
        """How many facts each relation has."""
        return self.keep("sizes", lambda: np.bincount(self.coords[RELATION], minlength=self.m))

    def in_use(self, coords: np.ndarray) -> np.ndarray:
        """For each label of these triples, whether some fact has it. −1 is an unknown label."""
        entities = np.append(self.degrees() > 0, False)
        relations = np.append(self.sizes() > 0, False)
        return np.vstack([entities[coords[:RELATION]], relations[coords[RELATION]]])

    def of_relation(self, relation: int) -> np.ndarray:
        def sort() -> tuple[np.ndarray, np.ndarray]:
            order, pointers = by_group(self.coords[RELATION], self.m)
            return self.coords.take(order, axis=1), pointers

        coords, pointers = self.keep("relations", sort)
        return coords[:, pointers[relation] : pointers[relation + 1]]

    def answers(self, axis: int, first: int, second: int) -> np.ndarray:
        """The known answers on this axis to one query, given as its labels on `OTHER_AXES`."""

        def sort() -> tuple[np.ndarray, np.ndarray]:
            keys = pair_keys(*self.coords[list(OTHER_AXES[axis])])
            order = np.argsort(keys)
            return keys[order], self.coords[axis][order]

        if next(self._queries) < _WORTH_SORTING:
            ones, others = (self.coords[other] for other in OTHER_AXES[axis])
            return self.coords[axis][(ones == first) & (others == second)]
        keys, answers = self.keep(("answers", axis), sort)
        key = first << 32 | second
        return answers[keys.searchsorted(key) : keys.searchsorted(key + 1)]

    def types_at(self, axis: int, relation: int, types: np.ndarray) -> np.ndarray:
        """The types that the relation has at this end, given each entity's (−1 for none)."""
        own = distinct(types[self.slots(axis).of_relation(relation).entities])
        return own[own >= 0]

    def misfits(self, axis: int, relation: int, types: np.ndarray) -> np.ndarray:
        """Which entities have another type than those. If there are none, nobody does."""
        usual = self.types_at(axis, relation, types)
        return ~np.isin(types, usual) & (types >= 0) & (len(usual) > 0)

    def keep(self, name: Any, make: Callable[[], Kept]) -> Kept:
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]
