"""Where true answers rank, and which answers are best, for any family."""

import numpy as np

from tensorkg.engines.base import Groups
from tensorkg.graph.coords import HEAD, RELATION, TAIL, among, by_group, is_in
from tensorkg.scoring.families import Family
from tensorkg.scoring.queries import QuerySet


def rank_answers(family: Family, axis: int, triples: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """The filtered (row 0) and raw (row 1) rank of each triple's label on this axis.

    Filtering leaves out the rivals that `facts` or the triples themselves show to be true.
    """
    return _ranks(family, axis, triples, np.hstack([facts, triples]))


def rank_each(family: Family, axis: int, triples: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Filtered ranks of triples that may be false, and so do not filter each other out."""
    return _ranks(family, axis, triples, left_out)[0] - ~among(triples, left_out) / 2


def _ranks(family: Family, axis: int, triples: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    asked = QuerySet(axis, triples)
    order, pointers = by_group(asked.of_triple, len(asked))
    answers = Groups(pointers, triples[axis][order].astype(np.int64))
    known = asked.gather(*asked.answers_in(left_out))
    ranks = np.empty((2, len(order)))
    ranks[:, order] = family.ranks(axis, asked.coords, answers, known)
    return ranks


def best_answers(
    family: Family,
    axis: int,
    triples: np.ndarray,
    k: int,
    facts: np.ndarray,
    reflexive: np.ndarray,
    only: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each triple, the k best labels on this axis (−1 where they run out), and their scores.

    Args:
        facts: Triples to leave out.
        reflexive: For each relation, whether it may link an entity to itself.
        only: The sorted positions of the only labels to consider.
    """
    asked = QuerySet(axis, triples)
    loops = self_loops(axis, asked.coords, reflexive)
    queries, answers = np.hstack([asked.answers_in(facts), loops])
    if only is not None:
        listed = is_in(answers, only)
        queries, answers = queries[listed], np.searchsorted(only, answers[listed])
    best, scores = family.top_k(axis, asked.coords, only, asked.gather(queries, answers), k)
    best = best if only is None else np.append(only, -1)[best]
    return best[asked.of_triple], scores[asked.of_triple]


def self_loops(
    axis: int, asked: np.ndarray, reflexive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The queries and answers that would link an entity to itself, where that never happens."""
    if axis == RELATION:
        queries, barred = np.flatnonzero(asked[HEAD] == asked[TAIL]), np.flatnonzero(~reflexive)
        return np.repeat(queries, len(barred)), np.tile(barred, len(queries))
    (queries,) = (~reflexive[asked[RELATION]]).nonzero()
    return queries, asked[TAIL if axis == HEAD else HEAD][queries]
