"""Two ways to keep a fresh CP out of poor local minima. Both need only Gram matrices."""

from collections.abc import Sequence

import numpy as np

from tensorkg.engines.base import Array, Engine

SPARE_COMPONENTS = 32
"""How many more than the rank a non-negative fit starts with."""


def spread(engine: Engine, factor: Array, g: Array) -> Array:
    """Make the columns orthogonal, so that no two go after the same component.

    It works in place, from their Gram matrix, and gives the new one.
    """
    cosines, lengths = _cosines(engine.to_numpy(g), shift=1e-4)
    basis = engine.array(np.linalg.inv(np.linalg.cholesky(cosines)).T * lengths / lengths[:, None])

    def step(rows: Array) -> list[Array]:
        return [turned := rows @ basis, turned.T @ turned]

    return engine.map_rows(step, [factor], out=factor)[0]


def most_missed(engine: Engine, grams: Sequence[Array], rank: int) -> np.ndarray:
    """The components that are left after dropping, one by one, the one that is least missed.

    The others' weights make up for it as far as they can, so one of two twins goes first.
    """
    overlaps = np.prod([engine.to_numpy(g) for g in grams], axis=0)
    cosines, weights = _cosines(overlaps, shift=1e-3)
    inverse, kept = np.linalg.inv(cosines), np.arange(len(weights))
    while len(kept) > rank:
        missed = weights[kept] * abs(weights[kept]) / inverse[kept, kept]
        least, kept = kept[missed.argmin()], np.delete(kept, missed.argmin())
        shares = inverse[least] / inverse[least, least]
        weights -= shares * weights[least]
        inverse -= np.outer(shares, inverse[least])
    return kept


def _cosines(g: np.ndarray, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """The cosines between columns, made positive definite, and the columns' lengths."""
    lengths = np.sqrt(np.diag(g))
    lengths += 1e-6 * lengths.max() or 1
    cosines = g / lengths / lengths[:, None]
    return cosines + (shift + max(-np.linalg.eigvalsh(cosines)[0], 0)) * np.eye(len(g)), lengths
