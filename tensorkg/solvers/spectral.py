"""The leading singular vectors of a sparse tensor's unfolding, by subspace iteration."""

from collections.abc import Callable

import numpy as np

from tensorkg.engines.base import Array, Engine, Hals, Solve
from tensorkg.engines.cells import Cells
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pack
from tensorkg.solvers.algebra import gram, identity, reciprocal, scale_columns, spectrum, stretch

_SPARE_VECTORS = 10
_LAYOUT_NUMBERS = 30  # per cell
_PASSES, _NEGLIGIBLE = 4, 1e-12


def leading_vectors(
    engine: Engine, cells: Cells, rank: int, draw: Callable[[int, int], Array]
) -> Array:
    """An n×rank orthonormal basis for the heads, with zero columns past the unfolding's rank.

    The unfolding has a column only for each (tail, relation) that occurs, and is held as a
    tensor of one slice. `draw(rows, columns)` gives random numbers.
    """
    order = np.argsort(pack(cells.coords[[TAIL, RELATION, HEAD]]))
    keys = pack(cells.coords[[TAIL, RELATION]])[order]
    fibres = np.cumsum(np.diff(keys, prepend=keys[0]) != 0)
    n, count = cells.shape[HEAD], int(fibres[-1]) + 1
    coords = np.array([cells.coords[HEAD][order], fibres, 0 * fibres], np.int32)
    width = min(rank + _SPARE_VECTORS, n)
    matrix = engine.tensor(Cells((n, count, 1), coords, cells.values[order], cells.weights), width)
    ones = engine.array(np.ones((1, width)))
    sides = [draw(n, width), engine.empty((count, width)), ones]
    g = gram(engine, sides[HEAD])
    for axis in (TAIL, HEAD) * _PASSES:
        sides[axis], g, _ = matrix.solve(
            axis, sides, Solve([_orthonormalizer(engine, g)], _NEGLIGIBLE)
        )

    vectors, found = engine.array(np.zeros((n, rank))), min(rank, width)
    largest = engine.array(_orthonormalizer(engine, g)[:, width - 1 - np.arange(found)])
    vectors[:, :found] = sides[HEAD] @ largest
    return vectors


def spectral_numbers(n: int, cells: int, rank: int) -> int:
    """At most how many numbers `leading_vectors` holds."""
    return (3 * n + cells) * (rank + _SPARE_VECTORS) + _LAYOUT_NUMBERS * cells if rank else 0


def matched_to_heads(
    engine: Engine, cells: Cells, factors: list[Array], nonnegative: bool
) -> list[Array]:
    """For each column of CP's heads, the leading singular pair of the tensor summed along it.

    Each axis's own singular vectors would pair up by chance. The columns keep their lengths.
    """
    tl, tensor = engine.backend, engine.tensor(cells, factors[HEAD].shape[1])
    wanted = [tl.diag(gram(engine, factor)) for factor in factors]
    eye = identity(engine, wanted[HEAD])
    rule = Hals(eye, 1, _NEGLIGIBLE) if nonnegative else Solve([eye], _NEGLIGIBLE)
    for axis in (TAIL, RELATION) * _PASSES:
        factors[axis], g, _ = tensor.solve(axis, factors, rule)
        scale_columns(engine, factors[axis], stretch(wanted[axis], tl.diag(g)))
    return factors


def _orthonormalizer(engine: Engine, g: Array) -> Array:
    """What turns a matrix whose Gram matrix is g into its left singular vectors, least first."""
    values, vectors = spectrum(engine, g)
    return vectors * reciprocal(values) ** 0.5
