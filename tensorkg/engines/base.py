"""What solvers and scoring may ask of an engine.

An engine owns the data and the arrays that grow with it. Its calls are coarse, so that it
can fuse steps in cache or ship a factor once per step. Factors are engine arrays in the
working precision. Rank×rank matrices are engine arrays in float64, whichever way they travel.
Positions (`coords`, `Groups`) and results for the user are NumPy arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tensorkg.graph.coords import RELATION, reverse

Array = Any
"""An engine's own kind of array, held by the caller's process.

Beyond tensorly's operations, solvers and scoring use only what NumPy's and torch's arrays
share: operators (also in place, and on booleans), `len`, `abs`, `float`, `.T`, `.shape`,
`.reshape`, and indexing and assignment by slices or by NumPy positions.
"""

Queries = Callable[[slice], Array]
"""Builds a range of query vectors on demand, so that they never all exist at once."""


class Cells(NamedTuple):
    """The stored cells of a tensor, each with the value to fit and how far to trust it."""

    shape: tuple[int, int, int]
    coords: np.ndarray
    values: np.ndarray
    weights: np.ndarray

    def where(self, kept: np.ndarray) -> "Cells":
        return Cells(self.shape, *(array.compress(kept, axis=-1) for array in self[1:]))

    def with_inverses(self) -> "Cells":
        """Also (t, r + m, h) for every (h, r, t)."""
        n, _, m = self.shape
        inverses = reverse(self.coords)
        inverses[RELATION] += m
        coords = np.hstack([self.coords, inverses])
        return Cells((n, n, 2 * m), coords, np.tile(self.values, 2), np.tile(self.weights, 2))


class Groups(NamedTuple):
    """A list of lists: group i is `members[pointers[i]:pointers[i + 1]]`."""

    pointers: np.ndarray
    members: np.ndarray


class Solve(NamedTuple):
    """The exact step: each row's right-hand side, times these matrices in turn.

    Results below `negligible` become 0, before they can decay into slow subnormal numbers.
    """

    matrices: Sequence[Array]
    negligible: float


class Solved(NamedTuple):
    factor: Array
    gram: Array
    inner: float
    """⟨X, model⟩ with the new factor."""


class Descend(NamedTuple):
    """A few conjugate-gradient steps on each row x of a factor, which lower

        Σ_cells weight (value − s)²  +  xᵀ shared x  +  Σ_queries answers · zᵀ per_answer z
        +  (cells + 1) Σ (square · x² + cube · ⅔|x|³)

    A query is a (head, relation) pair with nonzero cells, `answers` counts those cells, and z
    is the product of the pair's rows. Tails have no queries: their `per_answer` is None.
    """

    shared: Array
    per_answer: Array | None
    square: float
    cube: float
    steps: int


class Descended(NamedTuple):
    factor: Array
    gram: Array
    loss: float
    """The first three terms of `Descend`, over all rows."""
    penalty: float


class Tensor(Protocol):
    """Cells laid out for fitting three factors: heads, tails and relations.

    Both updates may overwrite `factors[axis]`.
    """

    shape: tuple[int, int, int]
    count: int
    squared_norm: float

    def solve(self, axis: int, factors: Sequence[Array], rule: Solve) -> Solved: ...

    def descend(self, axis: int, factors: Sequence[Array], rule: Descend) -> Descended: ...

    def query_gram(self, heads: Array, relations: Array) -> Array:
        """Σ_queries answers · z zᵀ, in the terms of `Descend`."""


class Slices(Protocol):
    """Cells laid out for fitting one entity factor A and a core R_k per slice X_k."""

    squared_norm: float

    def project(self, entities: Array) -> Array:
        """Every Aᵀ X_k A, in an array that the caller may change and the next call reuses."""

    def solve_entities(self, cores: Array, rule: Solve) -> Solved:
        """Apply `rule` to Σ X_k A R_kᵀ + X_kᵀ A R_k, once, for the A just projected."""


class Engine(Protocol):
    """Enter it around all use: it holds threads or devices meanwhile."""

    dtype: np.dtype

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def backend(self) -> Any:
        """The tensorly backend whose operations work on this engine's arrays."""

    def array(self, values: Any) -> Array:
        """A NumPy or engine array, as an engine array in the working precision."""

    def to_numpy(self, array: Array) -> np.ndarray: ...

    def empty(self, shape: tuple[int, ...]) -> Array: ...

    def map_rows(
        self, step: Callable[..., Sequence[Any]], arrays: Sequence[Array], out: Array = None
    ) -> list[Any]:
        """Run `step` on matching blocks of the arrays' rows, and add up its results in float64.

        With `out`, the first result is that block of `out`, which may be one of the arrays.
        `step` may also change its blocks in place. It captures only arrays and the backend.
        """

    def tensor(self, cells: Cells, rank: int) -> Tensor: ...

    def slices(self, cells: Cells, rank: int) -> Slices: ...

    def score_products(self, factors: Sequence[Array], coords: np.ndarray) -> np.ndarray:
        """⟨heads[h], tails[t], relations[r]⟩ for each triple."""

    def score_cores(self, entities: Array, cores: Array, coords: np.ndarray) -> np.ndarray:
        """entities[h] · cores[r] · entities[t] for each triple."""

    def apply_cores(self, rows: Array, cores: Array, which: np.ndarray, transpose: bool) -> Array:
        """rows[i] · cores[which[i]] for each i, or with the cores transposed."""

    def ranks(
        self, queries: Queries, candidates: Sequence[Array], answers: Groups, known: Groups
    ) -> np.ndarray:
        """The filtered (row 0) and raw (row 1) rank of each of each query's answers.

        A score is a query's inner product with a row of the candidates, set side by side.
        `known` holds each query's true answers, sorted and once each, the ranked ones included.
        Scores that differ by rounding alone tie, and ties get their mean rank.
        """

    def top_k(
        self, queries: Queries, candidates: Sequence[Array], excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k best candidates (-1 where they run out) and their scores.

        `excluded` is sorted within each query. Equal scores are in the candidates' order,
        however the queries are batched.
        """
