"""The best new triples of whole relations.

A ranking model's score compares the answers to one query, but says little across queries. So each
score s becomes a weight w, and each query shares out its missing answers by weight. A triple's
*promise* takes both of its queries, (h, r, ?) and (?, r, t):

    promise = w · Π_both queries  missing^0.7 / √(Σ_candidates w)

`missing` is in proportion to the answers that a query is likely to lack: its known ones, times
the share of the relation's facts whose query has more than one.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Weighing
from tensorkg.graph.coords import HEAD, RELATION, TAIL, is_in, no_coords, places_in
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.families import Family
from tensorkg.scoring.queries import grouped
from tensorkg.scoring.sampling import sampler

_MISSING_POWER = 0.7
_POWER = 4
_RIVALS = 256  # that a query's sum of weights is estimated from
_BLOCK_QUERIES = 2048
_LEAST_WEIGHT = 0.05  # of a typical fact's, per answer, so that a query that fits badly gains none
_LARGEST_EXPONENT = 60
_SMALL = 2**23  # candidate pairs


class Regions(NamedTuple):
    """The relations to search, and a function that gives one's sorted entities for an end."""

    relations: list[int]
    candidates: Callable[[int, int], np.ndarray]


@dataclass(frozen=True)
class Promise:
    """Splits the promise into a part for the score, one for the head and one for the tail.

    Attributes:
        logit: The score that stands for a logit of 1, so that w = exp(s / logit). With None the
            scores come from least squares, and w = (s / a typical fact's score)⁴.
    """

    family: Family
    facts: FactIndex
    logit: float | None

    @cached_property
    def typical(self) -> float:
        """The mean score of the facts, from at most a few thousand."""
        step = self.facts.coords.shape[1] // 4096 + 1
        return float(self.family.score(self.facts.coords[:, ::step]).mean(dtype=np.float64))

    def weighing(self, end: int, relation: int, entities: np.ndarray) -> Weighing:
        """For these entities at one end, such that `value` of a weighed score is its promise."""
        slot = self.facts.slots(end).of_relation(relation)
        members, counts, total = slot.entities, slot.counts, slot.counts.sum()
        missing = counts * (counts[counts > 1].sum() + 1) / (total + 1)
        sums = self._weight_sums(end, relation, members) + _LEAST_WEIGHT * counts
        logs = _MISSING_POWER * np.log(missing) - np.log(sums) / 2
        # Good and Turing: the entities never seen here lack as many facts as were seen just once.
        unseen = min((np.sum(counts == 1) + 1) / (self.facts.n - len(members) + 1), 1)
        usual = _MISSING_POWER * np.log(unseen) - np.log(np.median(sums / counts)) / 2
        logs = np.append(logs, usual)[places_in(members, entities)]
        if self.logit is None:
            return Weighing(np.exp(logs / _POWER) / self._unit**0.5, np.zeros(len(logs)))
        return Weighing(np.full(len(logs), self.logit**-0.5), logs - self.typical / self.logit / 2)

    def value(self, weighed: np.ndarray) -> np.ndarray:
        weighed = weighed.astype(np.float64)
        return weighed.clip(min=0) ** _POWER if self.logit is None else np.exp(weighed)

    @property
    def _unit(self) -> float:
        return abs(self.typical) or 1.0

    def _weights(self, scores: np.ndarray) -> np.ndarray:
        if self.logit is None:
            return np.square(np.square(np.maximum(scores / self._unit, 0)))
        return np.exp(((scores - self.typical) / self.logit).clip(None, _LARGEST_EXPONENT))

    def _weight_sums(self, end: int, relation: int, members: np.ndarray) -> np.ndarray:
        """For the query of each entity that the relation has at this end. Its facts are exact."""
        family, engine, other = self.family, self.family.engine, HEAD + TAIL - end
        facts = self.facts.of_relation(relation)
        owners = np.searchsorted(members, facts[end])
        sums = np.bincount(owners, self._weights(family.score(facts)), len(members))
        rivals, offsets = sampler(facts[other], _RIVALS, np.random.default_rng(0))()
        rivals, first = np.unique(rivals, return_index=True)
        stands_for = np.exp(offsets[first]).astype(engine.dtype)
        drawn = is_in(facts[other], rivals)
        owners, places = owners[drawn], np.searchsorted(rivals, facts[other][drawn])
        for start in range(0, len(members), _BLOCK_QUERIES):
            block = members[start : start + _BLOCK_QUERIES]
            scores = family.all_scores(other, _asking(block, relation), rivals)
            weights, inside = (
                self._weights(scores),
                (start <= owners) & (owners < start + len(block)),
            )
            weights[owners[inside] - start, places[inside]] = 0
            sums[start : start + len(block)] += weights @ stands_for
        return sums


def best_triples(
    family: Family,
    regions: Regions,
    k: int,
    left_out: FactIndex,
    reflexive: np.ndarray,
    promise: Promise | None,
    done: Callable[[], Any],
) -> tuple[np.ndarray, np.ndarray]:
    """The coords of the k best triples, by promise or else by score, and that figure.

    Ties are in the order of the relations, then of the heads, and then of the tails. `done` is
    called after each relation.
    """
    engine, lock = family.engine, threading.Lock()
    best, values = no_coords(), np.empty(0, engine.dtype)
    shapes = {
        r: [len(regions.candidates(end, r)) for end in (HEAD, TAIL)] for r in regions.relations
    }

    def search(relation: int) -> None:
        nonlocal best, values
        heads, tails = (regions.candidates(end, relation) for end in (HEAD, TAIL))
        leading = values
        barred = left_out.of_relation(relation)[:RELATION]
        barred = barred if reflexive[relation] else np.hstack([barred, [heads, heads]])
        barred = barred[:, is_in(barred[HEAD], heads) & is_in(barred[TAIL], tails)]
        asking = _asking(heads, relation)
        found = family.top_pairs(
            asking,
            None if len(tails) == left_out.n else tails,
            (_weighing(promise, HEAD, relation, heads), _weighing(promise, TAIL, relation, tails)),
            grouped(heads.searchsorted(barred[HEAD]), tails.searchsorted(barred[TAIL]), len(heads)),
            k,
            floor=leading[-1] if len(leading) == k else -np.inf,
        )
        triples = asking[:, found.rows]
        triples[TAIL] = tails[found.columns]
        with lock:
            if triples.size:
                triples, joined = np.hstack([best, triples]), np.append(values, found.values)
                kept = np.lexsort((*triples[[TAIL, HEAD, RELATION]], -joined))[:k]
                best, values = triples[:, kept], joined[kept]
            done()

    # A small relation cannot keep the engine busy, so those are searched side by side.
    engine.map(search, [r for r, (heads, tails) in shapes.items() if 0 < heads * tails < _SMALL])
    for relation, (heads, tails) in shapes.items():
        if heads * tails >= _SMALL:
            search(relation)
    return best, promise.value(values) if promise else values


def _weighing(promise: Promise | None, end: int, relation: int, entities: np.ndarray) -> Weighing:
    if promise is None:
        return Weighing(np.ones(len(entities)), np.zeros(len(entities)))
    return promise.weighing(end, relation, entities)


def _asking(entities: np.ndarray, relation: int) -> np.ndarray:
    """Coords that serve as these entities' queries for either end."""
    return np.array([entities, entities, np.full(len(entities), relation)], np.int32)
