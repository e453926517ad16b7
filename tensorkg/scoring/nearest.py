"""The nearest entities or relations."""

import numpy as np

from tensorkg.checks import require_finite_model
from tensorkg.engines.base import Pairs
from tensorkg.graph.coords import RELATION
from tensorkg.scoring.families import Family, vectors_of
from tensorkg.scoring.links import Ends
from tensorkg.scoring.queries import grouped


def nearest(
    family: Family,
    axis: int,
    asked: np.ndarray,
    among: np.ndarray | None,
    types: np.ndarray | None,
    k: int,
) -> Pairs:
    """By cosine. A vector of zeros has no direction, and so is near to nothing."""
    engine = family.engine
    vectors = vectors_of(family, axis) if axis == RELATION else Ends(family).vectors()
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    require_finite_model(lengths)
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    kinds = np.full(len(vectors), -1) if types is None or among is not None else types
    eligible = np.flatnonzero(lengths) if among is None else among[lengths[among] > 0]
    best, cosines = np.full((len(asked), k), -1), np.zeros((len(asked), k), vectors.dtype)
    for kind in np.unique(kinds[asked]):
        rows = np.flatnonzero((kinds[asked] == kind) & (lengths[asked] > 0))
        others = eligible if kind < 0 else eligible[np.isin(kinds[eligible], (kind, -1))]
        if len(rows) and len(others):
            own, itself = engine.array(vectors[asked[rows]]), np.isin(asked[rows], others)
            excluded = grouped(
                np.flatnonzero(itself), others.searchsorted(asked[rows][itself]), len(rows)
            )
            pool = engine.array(vectors if len(others) == len(vectors) else vectors[others])
            places, cosines[rows] = engine.top_k(own.__getitem__, [pool], excluded, k)
            best[rows] = np.append(others, -1)[places]
    found = best >= 0
    return Pairs(asked.repeat(found.sum(axis=1)), best[found], cosines[found].clip(-1, 1))
