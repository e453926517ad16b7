"""Where a fit starts: from random draws, from given arrays, or from another model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.engines.base import Array, Engine
from tensorkg.graph.labels import find


def random_factor(
    engine: Engine, rng: np.random.Generator, used: np.ndarray, rows: int, rank: int, size: float
) -> Array:
    """Draws with standard deviation `size`, the same in either precision. Unused rows are 0."""
    draws = rng.random((rows, rank), np.float32)
    draws[np.bincount(used.ravel(), minlength=rows) == 0] = 0.5
    factor, width = engine.empty((rows, rank)), size * 12**0.5
    engine.map_rows(lambda block: [engine.array((block - 0.5) * width)], [draws], out=factor)
    return factor


def given_factors(init: Any, shapes: dict[str, tuple[int, ...]], least: int) -> list[np.ndarray]:
    """The first `least` or more of the factors, checked against their names and shapes."""
    layout = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    arrays = [init] if isinstance(init, np.ndarray) and init.ndim == 2 else init
    if not isinstance(arrays, Sequence) or not least <= len(arrays) <= len(shapes):
        raise ValueError(f'init must be "random", a fitted model, or the arrays {layout}.')
    factors = [np.array(array, np.float64) for array in arrays]
    for factor, (name, shape) in zip(factors, shapes.items()):
        if factor.shape != shape:
            raise ValueError(f"init's {name} has shape {factor.shape}. It takes {layout}.")
        if not np.isfinite(factor).all():
            raise ValueError(f"init's {name} holds NaN or infinity.")
    return factors


def carried_over(
    rng: np.random.Generator, old: np.ndarray, old_labels: pd.Index, labels: pd.Index
) -> np.ndarray:
    """An earlier factor's rows, matched by label. Rows that it lacks are small random draws."""
    rows = find(old_labels, labels)
    factor = old[rows].astype(np.float64)
    fresh = (rows < 0) | ~factor.reshape(len(rows), -1).any(axis=1)
    size = 0.1 * np.sqrt(np.mean(np.square(old), axis=0, dtype=np.float64))
    factor[fresh] = size * rng.standard_normal((fresh.sum(), *old.shape[1:]))
    return factor
