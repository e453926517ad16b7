"""True and false triples to calibrate on. False ones are made by changing an end of a true one."""

from typing import NamedTuple

import numpy as np

from tensorkg.graph.coords import (
    HEAD,
    RELATION,
    TAIL,
    among,
    distinct,
    reverse,
    without_repeats,
)
from tensorkg.scoring.facts import Slots

TRUE, WRONG, NONSENSE = range(3)
MOST_EXAMPLES = 30_000  # of each kind, since more no longer improve a few weights per relation
_LEAST_DRAWS, _DRAWS_EACH = 8000, (2, 64)
_EVEN_SHARE = 0.25


class Examples(NamedTuple):
    """Each is TRUE, WRONG or NONSENSE. `trust` is how many independent examples it is worth."""

    coords: np.ndarray
    kinds: np.ndarray
    trust: np.ndarray


def examples(
    true: np.ndarray,
    false: np.ndarray,
    facts: np.ndarray,
    nonsense: float,
    rng: np.random.Generator,
    most: int = MOST_EXAMPLES,
) -> Examples:
    """At even odds. If `false` is empty, some are drawn of the right type, never among `facts`.

    Triples of any type join them, with `nonsense` times their weight. Otherwise nothing would
    show that those are false.
    """
    facts = without_repeats(np.hstack([facts, true]))
    true, false = (x[:, rng.permutation(x.shape[1])[:most]] for x in (true, false))
    repeats = int(np.clip(_LEAST_DRAWS // true.shape[1], *_DRAWS_EACH))
    total = min(true.shape[1], false.shape[1] or most)
    if false.size:
        trust = np.full(false.shape[1], total / false.shape[1])
    else:
        false = _unless_true(_of_right_type(true.repeat(repeats, axis=1), facts, rng), facts)
        # A dense relation loses more of its draws, but must keep even odds.
        relations = false[RELATION]
        trust = np.bincount(true[RELATION])[relations] / np.bincount(relations)[relations]
    others = _unless_true(_of_any_type(true.repeat(repeats // 2, axis=1), facts, rng), facts)
    each = total / true.shape[1]
    trusts = (
        np.full(true.shape[1], each),
        trust,
        np.full(others.shape[1], each * nonsense / (repeats // 2)),
    )
    coords = np.hstack([true, false, others])
    kinds = np.repeat([TRUE, WRONG, NONSENSE], [*map(len, trusts)])
    return Examples(coords, kinds, np.concatenate(trusts))


def _of_right_type(triples: np.ndarray, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With another of the relation's heads or tails: most as often as it has them, some evenly."""
    ends = rng.integers(2, size=triples.shape[1])
    for end in (HEAD, TAIL):
        slots, which = Slots.of(facts, end), np.flatnonzero(ends == end)
        start, stop = slots.bounds(triples[RELATION, which])
        before = np.append(0, slots.counts.cumsum())
        by_use = before.searchsorted(rng.integers(before[start], before[stop]), "right") - 1
        drawn = np.where(rng.random(len(which)) < _EVEN_SHARE, rng.integers(start, stop), by_use)
        triples[end, which] = slots.entities[drawn]
    return triples


def _of_any_type(triples: np.ndarray, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With any entity as the head, the tail or both, with any relation, or turned round."""
    entities, slip = distinct(facts[:RELATION].ravel()), rng.integers(6, size=triples.shape[1])
    for end in (HEAD, TAIL):
        changed = np.isin(slip, (end, 2, 3))
        triples[end, changed] = rng.choice(entities, changed.sum())
    triples[RELATION, slip == 4] = rng.choice(distinct(facts[RELATION]), np.sum(slip == 4))
    return np.where(slip == 5, reverse(triples), triples)


def _unless_true(triples: np.ndarray, facts: np.ndarray) -> np.ndarray:
    return triples.compress(~among(triples, facts), axis=1)
