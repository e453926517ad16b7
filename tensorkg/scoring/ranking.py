"""Where true answers rank, and which answers are best, for any family."""

import numpy as np

from tensorkg.engines.base import Groups, Queries
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.scoring.families import Family
from tensorkg.scoring.queries import QuerySet, grouped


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


def rank_each(family: Family, axis: int, triples: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """Filtered ranks of triples that may be false, and so do not filter each other out."""
    asked, count = QuerySet(axis, triples), triples.shape[1]
    pointers, answers = asked.gather(*asked.answers_in(facts))
    sizes, own = np.diff(pointers)[asked.of_triple], triples[axis].astype(np.int64)
    owners = np.repeat(np.arange(count), sizes)
    places = np.arange(len(owners)) + (pointers[asked.of_triple] + sizes - sizes.cumsum())[owners]
    known = grouped(np.append(owners, np.arange(count)), np.append(answers[places], own), count)
    return family.engine.ranks(
        lambda block: family.queries(axis, triples[:, block]),
        family.candidates(axis),
        Groups(np.arange(count + 1), own),
        known,
    )[0]


def best_answers(
    family: Family,
    axis: int,
    triples: np.ndarray,
    k: int,
    facts: np.ndarray,
    reflexive: np.ndarray,
    among: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each triple, the k best labels on this axis (−1 where they run out), and their scores.

    Args:
        facts: Triples to leave out.
        reflexive: For each relation, whether it may link an entity to itself.
        among: The sorted positions of the only labels to consider.
    """
    asked = QuerySet(axis, triples)
    loops = self_loops(axis, asked.coords, reflexive)
    queries, answers = np.hstack([asked.answers_in(facts), loops])
    candidates = family.candidates(axis)
    if among is not None:
        candidates = [block[among] for block in candidates]
        listed = np.isin(answers, among)
        queries, answers = queries[listed], np.searchsorted(among, answers[listed])
    best, scores = family.engine.top_k(
        _vectors(family, asked), candidates, asked.gather(queries, answers), k
    )
    best = best if among is None else np.append(among, -1)[best]
    return best[asked.of_triple], scores[asked.of_triple]


def _vectors(family: Family, asked: QuerySet) -> Queries:
    return lambda block: family.queries(asked.axis, asked.coords[:, block])


def self_loops(
    axis: int, asked: np.ndarray, reflexive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The queries and answers that would link an entity to itself, where that never happens."""
    if axis == RELATION:
        queries, barred = np.flatnonzero(asked[HEAD] == asked[TAIL]), np.flatnonzero(~reflexive)
        return np.repeat(queries, len(barred)), np.tile(barred, len(queries))
    (queries,) = (~reflexive[asked[RELATION]]).nonzero()
    return queries, asked[TAIL if axis == HEAD else HEAD][queries]
