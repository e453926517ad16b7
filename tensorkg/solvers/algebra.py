"""Rank×rank algebra, in tensorly's operations and in float64."""

from collections.abc import Sequence

import numpy as np

from tensorkg.checks import NotFiniteError
from tensorkg.engines.base import Array, Engine, Solve


def gram(engine: Engine, factor: Array) -> Array:
    return engine.map_rows(lambda rows: [rows.T @ rows], [factor])[0]


def column_costs(engine: Engine, factors: Sequence[Array], reg: Sequence[float]) -> list[Array]:
    """Each factor's penalty, summed over its rows. One that has none is costed as the dearest."""
    tl = engine.backend
    squares = (engine.map_rows(lambda x: [tl.sum(x * x, 0)], [factor])[0] for factor in factors)
    return [(weight or max(reg)) * each for weight, each in zip(reg, squares)]


def identity(engine: Engine, like: Array) -> Array:
    tl = engine.backend
    return tl.eye(like.shape[0], **tl.context(like))


def require_finite(engine: Engine, matrix: Array) -> None:
    if not np.isfinite(float(engine.backend.sum(matrix))):
        raise NotFiniteError(
            'The fit diverged: its numbers overflowed. Raise reg, or use dtype="float64".'
        )


def spectrum(engine: Engine, matrix: Array) -> tuple[Array, Array]:
    """A Gram matrix's eigenvalues and eigenvectors. Eigenvalues lost in rounding become 0."""
    require_finite(engine, matrix)
    values, vectors = engine.backend.eigh(matrix)
    return values * (values > 4 * float(np.finfo(engine.dtype).eps) * values[-1]), vectors


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are 0, as in a pseudo-inverse."""
    return (values > 0) / (values + (values <= 0))


def least_squares(engine: Engine, normal: Array, reg: float) -> Solve:
    """The rule that solves x (normal + reg·I) = b for each row b, also when that is singular."""
    tl, limits = engine.backend, np.finfo(engine.dtype)
    require_finite(engine, normal)
    eye = identity(engine, normal)
    normal = normal + reg * eye
    # With a unit diagonal, columns of unequal length do not look like ill-conditioning.
    diagonal = tl.diag(normal)
    scale = reciprocal(diagonal * (diagonal > float(limits.tiny))) ** 0.5
    unit = normal * scale * scale[:, None] + (scale == 0) * eye
    # Three entries this small, beside the ones that matter, still multiply to a normal number.
    negligible = float(limits.tiny) ** 0.3 / max(float(tl.max(diagonal)), 1e-30) ** 0.5

    inverse = tl.solve(unit + 1e-14 * eye, eye)
    if float(tl.max(abs(inverse))) < float(limits.eps) ** -0.5 / 8:
        return Solve([inverse * scale * scale[:, None]], negligible)
    # One product with a large inverse would spread its rounding errors in every direction.
    # Two keep them in the directions that the model hardly sees.
    values, vectors = spectrum(engine, unit)
    vectors = vectors * scale[:, None]
    return Solve([vectors * reciprocal(values), vectors.T], negligible)
