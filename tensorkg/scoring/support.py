"""Which facts a score rests on."""

import numpy as np

from tensorkg.checks import require_finite_model
from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.scoring.families import Family
from tensorkg.scoring.links import Ends

_RIDGE = 3.0  # per link, beside the mean square of the queries' entries
_BLOCK_LINKS = 4096


def support_of(family: Family, triple: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """What each fact adds to the triple's score, where a fact itself scores 1."""
    return np.mean([_through(Ends(family), end, triple, facts) for end in (HEAD, TAIL)], axis=0)


def _through(ends: Ends, end: int, triple: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """What each fact adds to the score, through the entity at this end of the triple.

    An entity's vector is close to the ridge regression A⁻¹ Σ q of its links' queries, with
    A = Σ q qᵀ + λI. So the triple's score, with query p, splits into a term pᵀA⁻¹q per link.
    """
    own, blocks = ends.queries(end, triple)[0].astype(np.float64), []
    for side in (HEAD, TAIL):
        links = np.flatnonzero(facts[side] == triple[end])
        blocks += [(side, links[i : i + _BLOCK_LINKS]) for i in range(0, len(links), _BLOCK_LINKS)]
    normal, support = np.zeros((len(own), len(own))), np.zeros(facts.shape[1])
    for side, links in blocks:
        queries = ends.queries(side, facts[:, links]).astype(np.float64)
        normal += queries.T @ queries
    require_finite_model(normal, own)
    if normal.any():
        normal[np.diag_indices_from(normal)] += _RIDGE * np.trace(normal) / len(own)
        direction = np.linalg.solve(normal, own)
        for side, links in blocks:
            support[links] += ends.queries(side, facts[:, links]) @ direction
    return support
