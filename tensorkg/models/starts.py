"""Where a fit starts: from random draws, singular vectors, given arrays or another model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorkg.engines.base import Array
from tensorkg.engines.cells import AnyCells, degrees
from tensorkg.graph.labels import find
from tensorkg.models.training import Problem
from tensorkg.solvers.algebra import stretch
from tensorkg.solvers.settings import INIT_CHOICES
from tensorkg.solvers.spectral import leading_vectors

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_FRESH = 0.1  # the size of random draws that fill in a start, beside the rest
_FADED = 0.01


def random_factor(
    problem: Problem, cells: AnyCells, axes: Sequence[int], columns: int, size: float
) -> Array:
    """Draws whose root mean square is `size`, alike in both precisions. Unused rows are 0."""
    shape = cells.shape[axes[0]], columns
    if problem.solver.nonnegative:
        # Evenly spread positive columns would be nearly parallel, and most would die at once.
        draws = np.square(np.square(_draws(problem, *shape, 1))) * np.float32(3 * size)
    else:
        draws = _draws(problem, *shape, size * 3**0.5)
    draws[degrees(cells, axes) == 0] = 0
    return problem.engine.array(draws)


def _draws(problem: Problem, rows: int, columns: int, bound: float) -> np.ndarray:
    count = rows * columns
    bits = problem.rng.integers(2**64, size=count // 4 + 1, dtype=np.uint64)  # four draws each
    return bits.view(np.int16)[:count].reshape(rows, -1) * np.float32(bound / 2**15)


def singular_vectors(problem: Problem, cells: AnyCells, count: int) -> Array:
    """The heads' leading singular vectors. Those past the tensor's rank are 0."""
    engine = problem.engine
    return leading_vectors(
        engine, cells, count, lambda rows, columns: engine.array(_draws(problem, rows, columns, 1))
    )


def spectral_factor(problem: Problem, vectors: Array, random: Array) -> Array:
    """Singular vectors as long as the `random` columns, which stand in for any that are 0.

    A little of those is mixed in, since what starts at exactly 0 may never move.
    """
    engine, tl = problem.engine, problem.engine.backend
    if problem.solver.nonnegative:  # each vector's larger side, as in NNDSVD
        vectors = tl.clip(vectors * tl.sign(tl.sum(vectors * abs(vectors), 0) + 1e-20), 0)
    lengths = tl.sum(vectors * vectors, 0)
    scales = stretch(tl.sum(random * random, 0), lengths)
    return engine.array(vectors * scales + random * (_FRESH + engine.array(lengths == 0)))


def given_start(model: "Model", problem: Problem, least: int) -> list[np.ndarray]:
    """The factors that `init` gives, in the solver's units, unless it names a method or is past.

    They are in the layout of `factors_`. Of a fitted model, only the first `least` are taken.
    """
    init = problem.solver.init
    if isinstance(init, str) or problem.resumed:
        return []
    if hasattr(init, "checked_factors"):
        factors = _from_model(init, model, problem, least)
    else:
        factors = from_arrays(init, model, problem)
    for factor, name in zip(factors, model.layout._fields):
        if problem.solver.nonnegative and (factor < 0).any():
            raise ValueError(f"init's {name} has negative entries, but nonnegative=True.")
        factor /= problem.unit
    return factors


def from_arrays(init: Any, model: "Model", problem: Problem) -> list[np.ndarray]:
    shapes = model.factor_shapes(*problem.graph.shape[1:], problem.rank)
    layout = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    arrays = [init] if isinstance(init, np.ndarray) and init.ndim == 2 else init
    # Where one factor describes the entities, the others follow from it.
    counts = {len(shapes), 1 if model.entity_factors() == 1 else len(shapes)}
    if not isinstance(arrays, Sequence) or len(arrays) not in counts:
        raise ValueError(f"{INIT_CHOICES} the arrays {layout}.")
    factors = [np.array(array, problem.engine.dtype) for array in arrays]
    for factor, (name, shape) in zip(factors, shapes.items()):
        if factor.shape != shape:
            raise ValueError(f"init's {name} has shape {factor.shape}. It takes {layout}.")
        if not np.isfinite(factor).all():
            raise ValueError(f"init's {name} holds NaN or infinity.")
    return factors


def _from_model(old: "Model", model: "Model", problem: Problem, least: int) -> list[np.ndarray]:
    factors = old.checked_factors()
    if type(old) is not type(model) or factors[0].shape[1] != problem.rank:
        raise ValueError(
            f"init must be a {model.title} of rank {problem.rank}, like the model to fit, not a "
            f"{old.title} of rank {factors[0].shape[1]}."
        )
    rows = dict(zip("nm", old_rows(old, problem)), r=np.arange(problem.rank))
    sizes = abs(factors[0]).max(axis=0)
    # Only a product's columns are kept on one scale, so that a small one is a faded one.
    faded = sizes <= (_FADED * sizes.max() if model.entity_factors() > 1 else 0)
    return [
        _carried_over(problem, factor, rows[axes[0]], faded)
        for factor, axes in zip(factors[:least], model.axes)
    ]


def old_rows(old: "Model", problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Where the model given as `init` has each of the graph's entities and relations, or −1."""
    entities = find(old.entities_, problem.graph.entities)
    if (entities < 0).all():
        raise ValueError("The model given as init knows none of this graph's entities.")
    return entities, find(old.relations_, problem.graph.relations)


def _carried_over(
    problem: Problem, old: np.ndarray, rows: np.ndarray, faded: np.ndarray
) -> np.ndarray:
    """These rows of an earlier factor, with small random draws for a new one (−1).

    Faded components get draws too, and so do rows of zeros, unless the fit is non-negative and
    has many. Otherwise they might never move.
    """
    factor = old[rows].astype(problem.engine.dtype, copy=False)
    nonnegative = problem.solver.nonnegative
    empty = (rows < 0) | (~factor.reshape(len(rows), -1).any(axis=1) & (not nonnegative))
    fresh = np.zeros(factor.shape, bool)
    fresh[empty] = fresh[..., faded] = True
    live = factor[~fresh & (factor != 0)]
    size = np.sqrt(np.mean(np.square(live), dtype=np.float64)) if live.size else problem.unit
    draws = _FRESH * size * problem.rng.standard_normal(fresh.sum())
    factor[fresh] = abs(draws) if nonnegative else draws
    return factor
