"""Kernels that score given triples. A score does not depend on what else is scored with it."""

import numpy as np

from tensorkg.compiling import kernel, prefetch
from tensorkg.engines.cpu.gather import gather_add

_AHEAD = 4


@kernel
def score_products(
    factors: tuple[np.ndarray, np.ndarray, np.ndarray],
    coords: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    heads, tails, relations = factors
    for i in range(start, stop):
        later = min(i + _AHEAD, stop - 1)
        prefetch(heads[coords[0, later]])
        prefetch(tails[coords[1, later]])
        h, t, v = heads[coords[0, i]], tails[coords[1, i]], relations[coords[2, i]]
        score = out.dtype.type(0)
        for c in range(len(h)):
            score += h[c] * t[c] * v[c]
        out[i] = score


@kernel
def add_products(
    out: np.ndarray,
    block: int,
    weight: float,
    left: np.ndarray,
    left_rows: np.ndarray,
    right: np.ndarray,
    right_rows: np.ndarray,
) -> None:
    factor = out.dtype.type(weight)
    for i in range(len(out)):
        prefetch(left[left_rows[min(i + _AHEAD, len(out) - 1)]])
        target, a, b = out[i, block], left[left_rows[i]], right[right_rows[i]]
        for c in range(len(target)):
            target[c] += factor * (a[c] * b[c])


@kernel
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@kernel
def _times_core(row: np.ndarray, core: np.ndarray, every: np.ndarray, out: np.ndarray) -> None:
    out.fill(0)
    gather_add(out, row, 0, len(row), (core,), (every,))


@kernel
def score_cores(
    entities: np.ndarray,
    cores: np.ndarray,
    coords: np.ndarray,
    order: np.ndarray,
    every: np.ndarray,
    out: np.ndarray,
) -> None:
    """In an `order` by relation and head, a core stays in cache and a query is built once."""
    query = np.empty(entities.shape[1], entities.dtype)
    head = relation = -1
    for i in order:
        prefetch(entities[coords[1, i]])
        if coords[0, i] != head or coords[2, i] != relation:
            head, relation = coords[0, i], coords[2, i]
            _times_core(entities[head], cores[relation], every, query)
        out[i] = dot(query, entities[coords[1, i]])


@kernel
def apply_cores(
    rows: np.ndarray,
    cores: np.ndarray,
    which: np.ndarray,
    transpose: bool,
    every: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(rows)):
        core = cores[which[i]]
        if transpose:
            for c in range(len(core)):
                out[i, c] = dot(core[c], rows[i])
        else:
            _times_core(rows[i], core, every, out[i])
