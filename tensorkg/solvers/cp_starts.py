"""Two ways to keep a fresh CP out of poor local minima. Both need only Gram matrices."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from tensorkg.engines.base import Array, Engine

SPARE_COMPONENTS = 32
"""How many more than the rank a non-negative fit starts with."""

_SHIFT = 1e-4  # keeps the cosines between columns positive definite
_MERGED = 4 * SPARE_COMPONENTS  # how many of the weakest are tried
_MERGING_STEPS, _TINY = 2, 1e-40


def spread(engine: Engine, factor: Array, g: Array) -> Array:
    """Make the columns orthogonal, so that no two go after the same component.

    It works in place, from their Gram matrix, and gives the new one.
    """
    g = engine.to_numpy(g)
    lengths = np.sqrt(np.diag(g))
    lengths += 1e-6 * lengths.max() or 1
    cosines = g / lengths / lengths[:, None]
    root, failed = dpotrf(cosines + _SHIFT * np.eye(len(g)))
    if failed:  # rounding has outweighed the shift
        root = dpotrf(cosines + (_SHIFT - np.linalg.eigvalsh(cosines)[0]) * np.eye(len(g)))[0]
    basis = engine.array(dtrtri(root)[0] * lengths / lengths[:, None])

    def step(rows: Array) -> list[Array]:
        return [turned := rows @ basis, turned.T @ turned]

    return engine.map_rows(step, [factor], out=factor)[0]


def merging(engine: Engine, grams: Sequence[Array], rank: int) -> tuple[np.ndarray, np.ndarray]:
    """For each factor, the matrix that merges its components down to `rank`, and its Gram matrix.

    A pair becomes the one component that is nearest to its sum, and those that lose least go
    first. Dropping the weakest instead would lose both halves of a component that has split.
    """
    overlaps = np.array([*map(engine.to_numpy, grams)])
    mixes = np.array([np.eye(len(g)) for g in grams])
    alive = np.arange(overlaps.shape[1])
    while (spare := len(alive) - rank) > 0:
        losses, stronger, weaker, shares = _mergers(overlaps, alive)
        pairs: list[int] = []
        taken: set[int] = set()
        for pair in np.argsort(losses, kind="stable")[:spare]:
            if taken.isdisjoint(both := [stronger[pair], weaker[pair]]):
                taken.update(both)
                pairs.append(pair)
        kept, gone, (a, b) = stronger[pairs], weaker[pairs], shares.swapaxes(0, 1)[..., pairs, None]
        for rows in (mixes, overlaps, overlaps.mT):
            rows[:, kept] = a * rows[:, kept] + b * rows[:, gone]
        alive = np.delete(alive, np.searchsorted(alive, gone))
    return mixes[:, alive].mT, overlaps.take(alive, 1).take(alive, 2)


def mixed(engine: Engine, factor: Array, mix: np.ndarray) -> Array:
    matrix, out = engine.array(mix), engine.empty((len(factor), mix.shape[1]))
    engine.map_rows(lambda rows: [rows @ matrix], [factor], out=out)
    return out


def _mergers(overlaps: np.ndarray, alive: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each of the weaker components, the best merger with a stronger one.

    Gives its loss, the two components, and their two shares in each axis's new column.
    """
    lengths = np.sqrt(np.einsum("kii->ki", overlaps)) + _TINY
    order = alive[np.argsort(-lengths.prod(axis=0)[alive], kind="stable")]
    i, j = order[:, None], order[:0:-1][:_MERGED]
    cosines = overlaps[:, i, j] / (lengths[:, i] * lengths[:, None, j])
    first, second = (lengths[:, each].prod(axis=0) for each in (i, j))
    # Power iteration from the stronger one. p and q are the new vectors' cosines with the old.
    p, q, shares = np.ones_like(cosines), cosines.copy(), np.empty((3, 2, *cosines.shape[1:]))
    for axis in (0, 1, 2) * _MERGING_STEPS:
        a, b = first * p[axis - 1] * p[axis - 2], second * q[axis - 1] * q[axis - 2]
        size = np.sqrt(a * a + b * b + 2 * a * b * cosines[axis]) + _TINY**3
        shares[axis] = a, b = a / size, b / size
        p[axis], q[axis] = a + b * cosines[axis], b + a * cosines[axis]
    losses = first**2 + second**2 + 2 * first * second * cosines.prod(axis=0) - size**2
    losses[np.arange(len(order))[:, None] >= len(order) - 1 - np.arange(len(j))] = np.inf
    best = losses.argmin(axis=0), np.arange(len(j))
    pairs = order[best[0]], j
    shares = shares[..., *best] * np.cbrt(size[best]) / lengths[:, pairs]
    return losses[best], *pairs, shares
