"""The entries of SciPy matrices and of three-way arrays."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tensorkg.graph.coords import group


class Entries(NamedTuple):
    """An n×n×m tensor's cells that are not 0, each once. Unknown cells have the value NaN."""

    n: int
    m: int
    coords: np.ndarray
    values: np.ndarray


def slice_entries(matrices: Iterable[Any]) -> Entries:
    if isinstance(matrices, dict):
        raise TypeError("Give a dict's parts separately: from_slices(d.values(), relations=d).")
    if hasattr(matrices, "shape") and len(matrices.shape) > 1:
        raise TypeError(
            "from_slices takes a list of matrices, one per relation. "
            "Put a single matrix in a list, and give a three-way array to from_tensor."
        )
    slices = [_coo(matrix) for matrix in matrices]
    if not slices:
        raise ValueError("There are no slices. Give one matrix per relation.")
    n = slices[0].shape[0]
    for k, matrix in enumerate(slices):
        if matrix.shape != (n, n):
            raise ValueError(f"Every slice must be {n}×{n}, but slice {k} is {matrix.shape}.")
    coords = np.hstack([[*x.coords, np.full(x.nnz, k, np.int32)] for k, x in enumerate(slices)])
    return _entries(n, len(slices), coords, np.concatenate([x.data for x in slices]))


def tensor_entries(x: Any) -> Entries:
    sparse = hasattr(x, "tocoo") or hasattr(x, "nnz")
    x = x if sparse else np.asarray(_unmasked(x))
    if len(x.shape) != 3 or x.shape[0] != x.shape[1]:
        raise ValueError(
            f"The tensor must be n×n×m, with axes head, tail, relation, but it is {x.shape}."
        )
    x = _coo(x) if sparse else x
    coords = tuple(x.coords) if sparse else np.nonzero(x)
    return _entries(x.shape[0], x.shape[2], np.array(coords), x.data if sparse else x[coords])


def matrix_entries(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """The row and column, and the value, of each cell that is not 0."""
    x = _coo(matrix)
    return _entries(0, 0, np.array(x.coords), x.data)[2:]


def _coo(x: Any) -> Any:
    """An array of SciPy, NumPy or pydata's sparse, as one with `coords` and `data`."""
    from scipy.sparse import coo_array

    if not hasattr(x, "asformat"):
        return coo_array(_unmasked(x))
    if getattr(x, "fill_value", 0) != 0:
        raise ValueError(f"A sparse tensor's fill value must be 0, not {x.fill_value}.")
    return x.asformat("coo")


def _unmasked(x: Any) -> Any:
    """A masked cell is an unknown one."""
    return np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else x


def _entries(n: int, m: int, coords: np.ndarray, values: np.ndarray) -> Entries:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"The tensor must hold real numbers, not {values.dtype}.")
    # Repeated entries of a COO array add up, by that format's own rule.
    groups, first = group(coords)
    values = np.bincount(groups, values.astype(np.float64)).astype(np.float64)
    if np.isinf(values).any():
        cell = coords[:, first[np.isinf(values).argmax()]]
        raise ValueError(f"The cell {tuple(cell.tolist())} is infinite. Values must be finite.")
    stored = values != 0
    return Entries(n, m, coords.take(first[stored], axis=1).astype(np.int32), values[stored])
