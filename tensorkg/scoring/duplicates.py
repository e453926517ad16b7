"""Which entities may be one and the same.

Duplicates come in two kinds, and a pair's likeness, from 0 to 1, is the higher of two figures.
In both, c = shared links / √(links of a · links of b).

A *copy* has much the same links, and so much the same vector:

    cosine · √c · e / (e + 0.05),  where e = Σ_shared links 1 / (others that have the link)

The halves of a *split* entity share no link, so their vectors are further apart than those of
mere lookalikes. But each predicts the links that only the other has:

    √(p(a, b) · p(b, a)) − 2c

p(a, b) is the sum of a's scores on those links of b over the sum of b's on all its own, at most
1, and times links / (links + ¼), since few links say little. So that an entity that fits badly is
not easy to predict, its own links count for at least half the mean fact's score each.
"""

import numpy as np
from scipy.sparse import csr_array

from tensorkg.checks import require_finite_model
from tensorkg.engines.base import Groups, Pairs, Profiles
from tensorkg.graph.coords import HEAD, TAIL, group, stable_order
from tensorkg.scoring.families import Family
from tensorkg.scoring.links import Ends, link_keys

_BLOCK_NUMBERS = 2**21


def likely_duplicates(
    family: Family, facts: np.ndarray, types: np.ndarray | None, asked: np.ndarray | None, k: int
) -> tuple[Pairs, np.ndarray]:
    """The k best for each entity that is asked about, or with None the k best pairs of all.

    It also gives how many links each pair shares.
    """
    ends = Ends(family)
    vectors = ends.vectors()
    require_finite_model(vectors)
    links, _ = group([np.concatenate([link_keys(end, facts) for end in (HEAD, TAIL)])])
    scores, owners = np.tile(family.score(facts), 2), facts[[HEAD, TAIL]].ravel()
    by_entity = csr_array((scores, (owners, links)), (len(vectors), links.max(initial=0) + 1))
    by_link, least = by_entity.tocsc(), scores.mean() / 2 if len(scores) else 0
    profiles = Profiles(
        vectors,
        _query_sums(ends, facts, np.zeros_like(vectors)),
        np.maximum(by_entity.sum(axis=1), least * np.diff(by_entity.indptr)).astype(scores.dtype),
        Groups(by_entity.indptr.astype(np.int64), by_entity.indices.astype(np.int64)),
        by_entity.data,
        Groups(by_link.indptr.astype(np.int64), by_link.indices.astype(np.int64)),
        by_link.data,
        np.full(len(vectors), -1) if types is None else types,
    )
    found = family.engine.duplicates(profiles, asked, k)
    by_entity.data = np.ones(by_entity.nnz, np.int64)
    return found, by_entity[found.rows].multiply(by_entity[found.columns]).sum(axis=1)


def _query_sums(ends: Ends, facts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    step = _BLOCK_NUMBERS // sums.shape[1] + 1
    for end in (HEAD, TAIL):
        order = stable_order(facts[end])
        for start in range(0, len(order), step):
            block = facts.take(order[start : start + step], axis=1)
            owners, first = np.unique(block[end], return_index=True)
            size = block.shape[1]
            adding = csr_array((np.ones(size, sums.dtype), np.arange(size), np.append(first, size)))
            sums[owners] += adding @ ends.queries(end, block)
    return sums
