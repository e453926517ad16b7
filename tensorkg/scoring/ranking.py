"""Where true answers rank, and which answers are best, for any family."""

import numpy as np

from tensorkg.engines.base import Groups, Queries
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.scoring.families import Family
from tensorkg.scoring.queries import QuerySet


def rank_answers(family: Family, axis: int, triples: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """The filtered (row 0) and raw (row 1) rank of each triple's label on this axis.

    Filtering leaves out the rivals that `facts` or the triples themselves show to be true.
    """
    asked = QuerySet(axis, triples)
    order = np.argsort(asked.of_triple, kind="stable")
    pointers = np.searchsorted(asked.of_triple[order], np.arange(len(asked) + 1))
    answers = Groups(pointers, triples[axis][order].astype(np.int64))
    known = asked.gather(*asked.answers_in(np.hstack([facts, triples])))
    ranks = np.empty((2, len(order)))
    ranks[:, order] = family.engine.ranks(
        _vectors(family, asked), family.candidates(axis), answers, known
    )
    return ranks


def best_answers(
    family: Family,
    axis: int,
    triples: np.ndarray,
    k: int,
    facts: np.ndarray,
    reflexive: np.ndarray,
    among: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each triple with its up to k best labels on this axis in turn, and their scores.

    Args:
        facts: Triples to leave out.
        reflexive: For each relation, whether it may link an entity to itself.
        among: The sorted positions of the only labels to consider.
    """
    asked = QuerySet(axis, triples)
    queries, answers = np.hstack([asked.answers_in(facts), _self_loops(asked, reflexive)])
    candidates = family.candidates(axis)
    if among is not None:
        candidates = [block[among] for block in candidates]
        listed = np.isin(answers, among)
        queries, answers = queries[listed], np.searchsorted(among, answers[listed])
    best, scores = family.engine.top_k(
        _vectors(family, asked), candidates, asked.gather(queries, answers), k
    )
    best, scores = best[asked.of_triple], scores[asked.of_triple]
    found = best >= 0
    completed = np.repeat(triples, found.sum(axis=1), axis=1)
    completed[axis] = best[found] if among is None else among[best[found]]
    return completed, scores[found]


def _vectors(family: Family, asked: QuerySet) -> Queries:
    return lambda block: family.queries(asked.axis, asked.coords[:, block])


def _self_loops(asked: QuerySet, reflexive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The queries and answers that would link an entity to itself, where that never happens."""
    heads, tails, relations = asked.coords
    if asked.axis == RELATION:
        queries, barred = np.flatnonzero(heads == tails), np.flatnonzero(~reflexive)
        return np.repeat(queries, len(barred)), np.tile(barred, len(queries))
    queries = np.flatnonzero(~reflexive[relations])
    return queries, asked.coords[TAIL if asked.axis == HEAD else HEAD][queries]
