"""Rank×rank algebra, in tensorly's operations and in float64."""

from collections.abc import Sequence

import numpy as np

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array, Engine, Hals, Solve

_HALS_PASSES = 30


def gram(engine: Engine, factor: Array) -> Array:
    return engine.map_rows(lambda rows: [rows.T @ rows], [factor])[0]


def column_costs(squares: Sequence[Array], reg: Sequence[float]) -> list[Array]:
    """What each component of each factor pays, for the purpose of balancing their scales.

    If some factor has no penalty then no scale has the least, so all are taken to pay alike.
    """
    return [(weight if all(reg) else 1) * each for weight, each in zip(reg, squares)]


def stretch(wanted: Array, cost: Array) -> Array:
    """By how much to multiply columns so that they cost what is wanted. 1 if either is 0."""
    squared = ratio(wanted, cost)
    return (squared + (squared == 0)) ** 0.5


def scale_columns(engine: Engine, factor: Array, scales: Array) -> None:
    working = engine.array(scales)

    def step(rows: Array) -> list[Array]:
        rows *= working
        return []

    engine.map_rows(step, [factor])


def identity(engine: Engine, like: Array) -> Array:
    tl = engine.backend
    return tl.eye(like.shape[0], **tl.context(like))


def spectrum(engine: Engine, matrix: Array) -> tuple[Array, Array]:
    """A Gram matrix's eigenvalues and eigenvectors. Eigenvalues lost in rounding become 0."""
    require_finite_fit(float(engine.backend.sum(matrix)))
    tl = engine.backend
    values, vectors = tl.eigh(matrix)
    # Each library picks its own signs. These weights are uneven, so that no symmetry cancels them.
    vectors = vectors * (1 - 2 * (tl.cumsum(0 * values + 1, 0) ** -0.5 @ vectors < 0))
    return values * (values > 4 * float(np.finfo(engine.dtype).eps) * values[-1]), vectors


def ratio(above: Array, below: Array) -> Array:
    """above / below, and 0 where `below` is not positive, as in a pseudo-inverse."""
    positive = below > 0
    return above * positive / (below * positive + ~positive)


def reciprocal(values: Array) -> Array:
    return ratio(values > 0, values)


def least_squares(engine: Engine, normal: Array, reg: float, nonnegative: bool) -> Solve | Hals:
    """The rule that solves x (normal + reg·I) = b for each row b, also when that is singular."""
    tl, limits = engine.backend, np.finfo(engine.dtype)
    eye = identity(engine, normal)
    normal = normal + reg * eye if reg else normal
    diagonal = tl.diag(normal)
    # Three entries this small, beside the ones that matter, still multiply to a normal number.
    negligible = float(limits.tiny) ** 0.3 / (diagonal.max() + 1e-30) ** 0.5
    if nonnegative:
        return Hals(normal, _HALS_PASSES, negligible)

    # With a unit diagonal, columns of unequal length do not look like ill-conditioning.
    dead = diagonal <= float(limits.tiny)
    scale = ~dead / (diagonal + dead) ** 0.5
    scales = scale * scale[:, None]
    unit = normal * scales
    eye *= dead
    unit += eye
    inverse = engine.inverse(unit)
    # This is the one number that a step waits for. A NaN fails the test, and `spectrum` tells.
    if float(abs(inverse).max()) < float(limits.eps) ** -0.5 / 8:
        return Solve([inverse * scales], negligible)
    # One product with a large inverse would spread its rounding errors in every direction.
    # Two keep them in the directions that the model hardly sees.
    values, vectors = spectrum(engine, unit)
    vectors = vectors * scale[:, None]
    return Solve([vectors * reciprocal(values), vectors.T], negligible)
