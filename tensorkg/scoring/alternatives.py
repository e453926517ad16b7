"""What a triple might have meant: the best of its relation's other heads and tails."""

import numpy as np

from tensorkg.graph.coords import HEAD, RELATION, TAIL, among, members
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.families import Family
from tensorkg.scoring.ranking import best_answers

_FEW_PAIRS = 2048  # of queries and candidates. Setting up a product takes as long as scoring them


def likelier_ends(
    family: Family, facts: FactIndex, triples: np.ndarray, scores: np.ndarray, reflexive: np.ndarray
) -> np.ndarray:
    """Each triple's best other head and best other tail, or −1 if that scores no higher.

    A relation with over twice as many heads as tails gets no head.
    """
    relations, likelier = triples[RELATION], np.full((2, len(scores)), -1)
    choices = [np.bincount(facts.slots(end).relations, None, facts.m) for end in (HEAD, TAIL)]
    choices[HEAD] *= choices[HEAD] <= 2 * choices[TAIL]
    by_relation = members(relations, facts.m)
    for end in (HEAD, TAIL):
        pairs, theirs = choices[end] * [*map(len, by_relation)], np.full(len(scores), -np.inf)
        rows = np.flatnonzero(((pairs > 0) & (pairs <= _FEW_PAIRS))[relations])
        likelier[end, rows], theirs[rows] = _one_by_one(
            family, facts, end, triples[:, rows], reflexive
        )
        for relation in np.flatnonzero(pairs > _FEW_PAIRS).tolist():
            rows, usual = by_relation[relation], facts.slots(end).of_relation(relation).entities
            known = facts.of_relation(relation)
            found = best_answers(family, end, triples[:, rows], 1, known, reflexive, usual)
            likelier[end, rows], theirs[rows] = (each[:, 0] for each in found)
        likelier[end, ~(theirs > scores)] = -1
    return likelier


def _one_by_one(
    family: Family, facts: FactIndex, end: int, triples: np.ndarray, reflexive: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same search for many small relations at once, with each rival as a triple of its own."""
    starts, stops = facts.slots(end).bounds(triples[RELATION])
    sizes = stops - starts
    firsts, rivals = np.cumsum(sizes) - sizes, triples.repeat(sizes, axis=1)
    rivals[end] = facts.slots(end).entities[
        np.arange(sizes.sum()) + (starts - firsts).repeat(sizes)
    ]
    loops = (rivals[HEAD] == rivals[TAIL]) & ~reflexive[rivals[RELATION]]
    scores = np.where(loops | among(rivals, facts.coords), -np.inf, family.scores_for(end, rivals))
    best = np.maximum.reduceat(scores, firsts)
    leading = np.flatnonzero(scores == best.repeat(sizes))
    return rivals[end, leading[leading.searchsorted(firsts)]], best
