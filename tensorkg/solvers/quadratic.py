"""A few steps down each of a stack of convex quadratics, whose Hessians are never formed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tensorkg.engines.base import Array, Engine
from tensorkg.solvers.algebra import identity, ratio, reciprocal, spectrum

_GRADIENT_STEPS = 2
_FLAT = 1e-5
_SHIFT = 1e-3  # bounds what a preconditioner makes of nearly equal components

Operator = Callable[[Array], Array]


class Quadratics(NamedTuple):
    """Hessians, one per index of the first axis.

    Attributes:
        times: Their product with a stack of points.
        scaling: The inverse square root of their diagonals.
        decouple: A rough inverse of the Hessians, once scaled to a unit diagonal.
    """

    times: Operator
    scaling: Array
    decouple: Operator = lambda x: x


def lower(tl: Any, problem: Quadratics, x: Array, side: Array, steps: int, bounded: bool) -> Array:
    """A point where each ½ xᵀ H x − sideᵀ x is no higher than at x.

    If `bounded`, the point stays at or above 0, and the Hessians must have no negative entry.
    Projected gradient steps then find the entries that are free, before conjugate gradients
    move those.
    """
    times, scaling, _ = problem
    eps, image = tl.eps(x.dtype), times(x)
    # A singular system would take rounding noise for a slope, and follow it far away.
    slope, noise = side - image, eps / 16 * _dots(tl, x, image)
    if bounded:
        reach = ratio(scaling, times(scaling))  # the inverse of a diagonal above the Hessian
        for _ in range(_GRADIENT_STEPS):
            change = tl.clip(x + reach * slope, 0) - x
            x, slope = x + change, slope - times(change)
        free = problem._replace(scaling=scaling * (x > 0))
        change = tl.clip(x + _conjugate_gradients(tl, free, slope, noise, steps), 0) - x
        best = ratio(_dots(tl, slope, change), _dots(tl, change, times(change)))
        # From ½ on, the whole step is a descent too, and leaves exact zeros.
        x = x + change * tl.clip(best + (best > 0.6), 0, 1)
    else:
        x = x + _conjugate_gradients(tl, problem, slope, noise, steps)
    return x * (abs(x) > eps**2 * scaling)  # before entries decay into slow subnormal numbers


def _conjugate_gradients(
    tl: Any, problem: Quadratics, residual: Array, noise: Array, steps: int
) -> Array:
    """The change in x. Each quadratic stops once its next gain would be below the noise."""
    times, scaling, decouple = problem
    change = direction = before = 0
    for step in range(steps):
        scaled = scaling * decouple(scaling * residual)
        progress = _dots(tl, residual, scaled)
        direction = scaled + ratio(progress, before) * direction if step else scaled
        image = times(direction)
        curvature = _dots(tl, direction, image)
        going = (progress > noise) & (curvature > _FLAT * progress)
        length = ratio(progress, curvature * going)
        change, residual = change + length * direction, (residual - length * image) * going
        before, noise = progress, noise + tl.eps(noise.dtype) * length * progress
    return change


def _dots(tl: Any, a: Array, b: Array) -> Array:
    products = a.reshape(len(a), 1, -1) @ b.reshape(len(b), -1, 1)
    return products.reshape(-1, *[1] * (len(a.shape) - 1))


def two_sided(engine: Engine, g: Array, ridge: float) -> Operator:
    """`decouple` for Hessians near R ↦ G R G + ridge · R."""
    diagonal = engine.backend.diag(g) + ridge**0.5
    scale = reciprocal(diagonal) ** 0.5
    eye = identity(engine, g)
    values, vectors = spectrum(engine, g * scale * scale[:, None] * (1 - eye) + eye)
    inverse = engine.array(vectors / (values + _SHIFT * values[-1]) @ vectors.T)
    return lambda x: inverse @ x @ inverse
