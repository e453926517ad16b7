"""The baseline that any model must beat: rank answers by how often the relation has them."""

import numpy as np

from tensorkg.graph.coords import RELATION, pair_keys
from tensorkg.scoring.facts import Slots
from tensorkg.scoring.queries import QuerySet


def popularity_reciprocals(
    axis: int, triples: np.ndarray, training: np.ndarray, facts: np.ndarray, n: int
) -> np.ndarray:
    """One over the filtered ranks, where a score is a count in `training`.

    Counts often tie. Their mean rank would put the baseline below chance, so this is the mean
    over every order of the ties.
    """
    slots = Slots.of(training, axis)
    own = slots.uses(triples[RELATION], triples[axis])
    better, tied = _better_and_tied(slots.relations, slots.counts, triples[RELATION], own)
    tied = np.where(own == 0, n - better, tied)

    asked = QuerySet(axis, triples)
    pointers, known = asked.gather(*asked.answers_in(np.hstack([facts, triples])))
    queries = np.repeat(np.arange(len(asked)), np.diff(pointers))
    known_counts = slots.uses(asked.coords[RELATION][queries], known)
    true_better, true_tied = _better_and_tied(queries, known_counts, asked.of_triple, own)
    ahead, places = better - true_better, tied - true_tied + 1
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, n + 1)))
    return (harmonic[ahead + places] - harmonic[ahead]) / places


def _better_and_tied(
    groups: np.ndarray, scores: np.ndarray, own_groups: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many scores in its group lie above each own score, and how many equal it."""
    table = np.sort(pair_keys(groups, scores))
    first, after, end = (
        np.searchsorted(table, keys)
        for keys in (
            pair_keys(own_groups, own),
            pair_keys(own_groups, own + 1),
            pair_keys(own_groups + 1, 0),
        )
    )
    return end - after, after - first
