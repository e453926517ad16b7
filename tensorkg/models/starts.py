"""Where a fit starts: from random draws, from given arrays, or from another model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tensorkg.engines.base import Array
from tensorkg.graph.labels import find
from tensorkg.models.training import Problem

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_FRESH = 0.1  # the size of what an earlier model lacks, beside the rest


def random_factor(problem: Problem, used: np.ndarray, rows: int, size: float) -> Array:
    """Uniform draws of standard deviation `size`, alike in both precisions. Unused rows are 0."""
    count = rows * problem.rank
    bits = problem.rng.integers(2**64, size=count // 4 + 1, dtype=np.uint64)  # four draws each
    draws = bits.view(np.int16)[:count].reshape(rows, -1) * np.float32(size * 3**0.5 / 2**15)
    draws[np.bincount(used.ravel(), minlength=rows) == 0] = 0
    return problem.engine.array(draws)


def given_start(model: "Model", problem: Problem, least: int) -> list[np.ndarray]:
    """The factors that `init` gives, in the solver's units, or none if it is "random".

    They are in the layout of `factors_`. The solver needs only the first `least`.
    """
    init = problem.solver.init
    if isinstance(init, str):
        return []
    if hasattr(init, "checked_factors"):
        factors = _from_model(init, model, problem, least)
    else:
        factors = _from_arrays(init, model, problem, least)
    for factor in factors:
        factor /= problem.unit
    return factors


def _from_arrays(init: Any, model: "Model", problem: Problem, least: int) -> list[np.ndarray]:
    shapes = model.factor_shapes(*problem.graph.shape[1:], problem.rank)
    layout = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    arrays = [init] if isinstance(init, np.ndarray) and init.ndim == 2 else init
    if not isinstance(arrays, Sequence) or not least <= len(arrays) <= len(shapes):
        raise ValueError(f'init must be "random", a fitted model, or the arrays {layout}.')
    factors = [np.array(array, problem.engine.dtype) for array in arrays]
    for factor, (name, shape) in zip(factors, shapes.items()):
        if factor.shape != shape:
            raise ValueError(f"init's {name} has shape {factor.shape}. It takes {layout}.")
        if not np.isfinite(factor).all():
            raise ValueError(f"init's {name} holds NaN or infinity.")
    return factors


def _from_model(old: "Model", model: "Model", problem: Problem, least: int) -> list[np.ndarray]:
    factors, graph = old.checked_factors(), problem.graph
    if type(old) is not type(model) or factors[0].shape[1] != problem.rank:
        raise ValueError(
            f"init must be a {type(model).__name__} of rank {problem.rank}, not {old!r}."
        )
    if (find(old.entities_, graph.entities) < 0).all():
        raise ValueError("The model given as init knows none of this graph's entities.")
    labels = {"n": (old.entities_, graph.entities), "m": (old.relations_, graph.relations)}
    return [
        _carried_over(problem, factor, *labels[axes[0]])
        for factor, axes in zip(factors[:least], model.axes)
    ]


def _carried_over(
    problem: Problem, old: np.ndarray, old_labels: pd.Index, labels: pd.Index
) -> np.ndarray:
    """An earlier factor's rows, matched by label.

    New rows get small random draws. So do rows and columns of zeros, which would never move.
    """
    rows = find(old_labels, labels)
    factor = old[rows].astype(problem.engine.dtype, copy=False)
    factor[rows < 0] = 0
    fresh = ~factor.any(axis=1, keepdims=True) | ~factor.any(axis=0)
    live = np.count_nonzero(old)
    size = np.sqrt(np.einsum("ij,ij", old, old, dtype=np.float64) / live) if live else problem.unit
    factor[fresh] = _FRESH * size * problem.rng.standard_normal(fresh.sum())
    return factor
