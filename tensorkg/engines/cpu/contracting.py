"""The contractions of a bilinear score, which give its queries and all its gradients."""

from typing import NamedTuple

import numpy as np

from tensorkg.compiling import kernel


class Algebra(NamedTuple):
    """A term per row: its coefficient, and the first column of its head, tail and relation block.

    With no terms, a relation's row is a rank×rank core.
    """

    coefficients: np.ndarray
    columns: np.ndarray
    rank: int


@kernel
def add_queries(
    algebra: Algebra, rows: np.ndarray, relation: np.ndarray, given: int, out: np.ndarray
) -> None:
    """Take the rows as heads (`given` 0) or tails (1), and add their queries for the other end."""
    coefficients, columns, rank = algebra
    if not len(coefficients):
        core = relation.reshape(rank, rank)
        add_scaled(out.ravel(), 1, (rows @ core.T if given else rows @ core).ravel())
    for i in range(len(rows)):
        for term in range(len(coefficients)):
            x, y = np.uint64(columns[term, given]), np.uint64(columns[term, 1 - given])
            v, coefficient = np.uint64(columns[term, 2]), coefficients[term]
            for c in range(np.uint64(rank)):  # an unsigned index needs no test for wrapping
                out[i, y + c] += coefficient * rows[i, x + c] * relation[v + c]


@kernel
def add_pairs(algebra: Algebra, heads: np.ndarray, tails: np.ndarray, out: np.ndarray) -> None:
    """Add the sum of these pairs' queries for the relation."""
    coefficients, columns, rank = algebra
    if not len(coefficients):
        add_scaled(out, 1, (heads.T @ tails).ravel())
    for i in range(len(heads)):
        for term in range(len(coefficients)):
            x, y = np.uint64(columns[term, 0]), np.uint64(columns[term, 1])
            v, coefficient = np.uint64(columns[term, 2]), coefficients[term]
            for c in range(np.uint64(rank)):
                out[v + c] += coefficient * heads[i, x + c] * tails[i, y + c]


@kernel
def add_scaled(out: np.ndarray, weight: float, row: np.ndarray) -> None:
    scale = out.dtype.type(weight)
    for c in range(len(out)):
        out[c] += scale * row[c]
