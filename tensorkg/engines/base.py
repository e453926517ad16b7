"""What solvers and scoring may ask of an engine.

An engine owns the data and the arrays that grow with it. Its calls are coarse, so that it
can fuse steps in cache or ship a factor once per step. Factors are engine arrays in the
working precision. Rank×rank matrices are engine arrays in float64, whichever way they travel.
Positions (`coords`, `Groups`) and results for the user are NumPy arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from tensorkg.engines.cells import AnyCells

Array = Any
"""An engine's own kind of array, held by the caller's process.

Beyond tensorly's operations, solvers and scoring use only what NumPy's and torch's arrays
share: operators (also in place, and on booleans), `len`, `abs`, `float`, `.T`, `.shape`,
`.max()`, `.reshape`, `.swapaxes`, and indexing and assignment by slices or by NumPy positions.
"""

Scalar = Any
"""A number, or an engine array of one. `float` waits for the device, so sweeps seldom call it."""

Coords = Any
"""A 3×N NumPy array, or what `Engine.hold` made of one."""

Queries = Callable[[slice], Array]
"""Builds a range of query vectors on demand, so that they never all exist at once."""

Rows = tuple[Array, np.ndarray]
"""A factor, and the positions of some of its rows."""

# So that all engines take the same steps:
WORTH_ANOTHER_PASS = 0.005  # in `Hals`, of what the row has gained so far
NOISE, FLAT = 4, 64  # in `Descend`, the eps below which a residual, or a curvature, is none
FIRST_SQUARE = 1e-10  # where Adagrad's sums start
WIDEST_GAP = 32.0  # between two scores; beyond it, the lower one counts for nothing


class Groups(NamedTuple):
    """A list of lists: group i is `members[pointers[i]:pointers[i + 1]]`."""

    pointers: np.ndarray
    members: np.ndarray


class Solve(NamedTuple):
    """The exact step: each row's right-hand side, times these matrices in turn.

    The row then goes on by `overshoot` times the way that it came. Below 1, that is still a
    descent. Results below `negligible` become 0, before they decay into slow subnormal numbers.
    """

    matrices: Sequence[Array]
    negligible: Scalar
    overshoot: float = 0.0


class Hals(NamedTuple):
    """The non-negative step: each row x lowers ½ x normal xᵀ − x · side, an entry at a time.

    It takes at most `passes` turns through the entries. An entry that `normal` does not see
    stays as it is. `overshoot` is as in `Solve`, for the rows where it is still a descent.
    """

    normal: Array
    passes: int
    negligible: Scalar
    overshoot: float = 0.0


class Solved(NamedTuple):
    factor: Array
    gram: Array
    inner: Scalar
    """⟨X, model⟩ with the new factor."""


class Descend(NamedTuple):
    """A few conjugate-gradient steps on each row x of a factor, which lower

        Σ_cells weight (value − s)²  +  xᵀ shared x  +  Σ_queries answers · zᵀ per_answer z
        +  (cells of positive weight + 1) Σ (square · (x − centre)² + cube · ⅔|x − centre|³)

    A query is a (head, relation) pair with nonzero cells, `answers` counts those cells, and z
    is the product of the pair's rows. Tails have no queries: their `per_answer` is None.
    """

    shared: Array
    per_answer: Array | None
    square: float
    cube: float
    centre: float
    steps: int


class Descended(NamedTuple):
    factor: Array
    gram: Array
    loss: Scalar
    """The first three terms of `Descend`, over all rows."""
    penalty: Scalar


class Layout(Protocol):
    """Cells laid out for fitting. The unknown ones stand in as zeros, until they are imputed."""

    squared_norm: float
    """Of the cells that are known."""

    def impute(self, values: Array) -> None:
        """Give the unknown cells these values in the least-squares steps that follow."""


class Tensor(Layout, Protocol):
    """For fitting three factors: heads, tails and relations.

    It serves either `solve`, or `descend` and `query_gram`. Both updates start from
    `factors[axis]`, and may overwrite it. An engine may keep copies of the factors, so between
    calls they may be changed in place only through `map_rows`.
    """

    shape: tuple[int, int, int]

    def solve(self, axis: int, factors: Sequence[Array], rule: Solve | Hals) -> Solved: ...

    def descend(self, axis: int, factors: Sequence[Array], rule: Descend) -> Descended: ...

    def query_gram(self, heads: Array, relations: Array) -> Array:
        """Σ_queries answers · z zᵀ, in the terms of `Descend`."""


class Slices(Layout, Protocol):
    """For fitting one entity factor A and a core R_k per slice X_k."""

    def project(self, entities: Array) -> Array:
        """Every Aᵀ X_k A, in an array that the caller may change and the next call reuses."""

    def solve_entities(self, cores: Array, rule: Solve | Hals, extra: Array = None) -> Solved:
        """Apply `rule` to extra + Σ X_k A R_kᵀ + X_kᵀ A R_k, once, for the A just projected.

        The caller may change the result, and the next call reuses it. `rule` has no overshoot.
        No `impute` may come between this and `project`, whose work it builds on.
        """


class Unfolding(Protocol):
    """A tensor as a matrix X with a row per head."""

    def there_and_back(
        self, vectors: Array, there: Solve, back: Callable[[Array], Solve]
    ) -> Solved:
        """With Y = Xᵀ vectors under the rule `there`, give X Y under the rule `back(YᵀY)`.

        It may overwrite the vectors.
        """


class Term(NamedTuple):
    """coefficient · ⟨head's row, tail's row, relation's row⟩, each from the block it names."""

    coefficient: float
    blocks: tuple[int, int, int]


class Form(NamedTuple):
    """How a row of entities and a row of relations, each made of blocks, give a score.

    Attributes:
        terms: The products to add up. With none, a relation's `rank` blocks are its core.
        paired: Whether a row's two blocks are the real and imaginary parts of one vector.
        parity: Per relation, 0, or the sign s that ties its row x to s · signs · x[mirror].
            Empty if no row is tied.
    """

    terms: Sequence[Term]
    paired: bool
    parity: np.ndarray = np.zeros(0)
    mirror: np.ndarray = np.zeros(0, np.int64)
    signs: np.ndarray = np.zeros(0)


class Objective(NamedTuple):
    """What gradient steps lower. `solvers.sgd` has the formulas.

    Attributes:
        triples: Their coords, sorted by relation.
        weights: A row for each axis, with the weight of each triple's query for that axis.
            The losses of corrupted triples, and the penalty, use the sum of the first two.
        power: Of the entries in the penalty: 2 or 3.
        unknown: The coords of the cells that are never rivals.
        frozen: How many of the first entities, and of the first relations, stay as they are.
        values: The triples' own, for a model that also predicts them.
    """

    loss: str
    triples: np.ndarray
    weights: np.ndarray
    reg: float
    power: int
    unknown: np.ndarray
    frozen: tuple[int, int] = (0, 0)
    values: np.ndarray = np.zeros(0)


class Shared(NamedTuple):
    """Rivals for all the answers in a batch: rows, and what to add to their scores."""

    rows: np.ndarray
    offsets: np.ndarray


class Corrupted(NamedTuple):
    """A row of rivals for each triple of a batch: an entity, and the axis where it stands in."""

    entities: np.ndarray
    axes: np.ndarray


class StepSize(NamedTuple):
    """The triples in a batch, the corruptions of each, and the rivals that they share."""

    triples: int
    corruptions: int
    entities: int
    relations: int


class Learner(Protocol):
    """Takes Adagrad steps on the rows of entities and of relations, in place.

    It first makes the tied rows obey their ties.
    """

    squares: Sequence[Array]
    """The squared gradients so far, with a row for each entity and for each relation."""

    def step(
        self, batch: np.ndarray, rivals: Corrupted | tuple[Shared, Shared], rates: Sequence[float]
    ) -> Scalar:
        """Update the rows that these triples and rivals use, and give their objective before.

        Shared rivals and `rates` are for the entities and then the relations. The batch must be
        in ascending order.
        """

    def forget(self) -> None:
        """Drop the squared gradients that were gathered so far."""


class RowSteps(Protocol):
    """Adagrad on one table's rows, in place, for a learner that finds the gradients itself."""

    squares: Array

    def move(
        self, rows: np.ndarray, gradients: Sequence[Array], uses: np.ndarray, rate: float
    ) -> Scalar:
        """Step each row once by all that it is owed, and give the penalty before.

        The gradients, stacked, have a row for each of `rows`. `uses` weighs its penalty.
        """


class Weighing(NamedTuple):
    """A score s in row i and column j counts as s · gain_i · gain_j + offset_i + offset_j."""

    gains: np.ndarray
    offsets: np.ndarray


class Pairs(NamedTuple):
    """Entries of a matrix, the highest first. Equal ones are in the order of rows, then columns."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


class Profiles(NamedTuple):
    """Entities by their links, such as "is the head of `born in` Warsaw".

    Attributes:
        sums: For each entity, its links' queries added up. A vector's product with that is the
            sum of its scores on those links.
        totals: What each entity's own links score together.
        links, holders: The links of each entity, and the entities of each link.
        link_scores, holder_scores: The score of the fact that each of their members stands for.
        types: Entities of different types are never duplicates. −1 is no type.
    """

    vectors: np.ndarray
    sums: np.ndarray
    totals: np.ndarray
    links: Groups
    link_scores: np.ndarray
    holders: Groups
    holder_scores: np.ndarray
    types: np.ndarray


class Demand(NamedTuple):
    """The bytes of a fit on the CPU engine: `sparse` grows with the triples, and `dense` does not.

    `factors` is the part of `dense` that one copy of the factors takes.
    """

    factors: float
    dense: float
    sparse: float


class Engine(Protocol):
    """Enter it around all use: it holds threads or devices meanwhile."""

    dtype: np.dtype

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...

    @property
    def backend(self) -> Any:
        """The tensorly backend whose operations work on this engine's arrays."""

    def require_room(self, demand: Demand, job: str, way_out: str) -> None:
        """Refuse a fit that is too large. The message starts with `job`, and has `way_out`."""

    def array(self, values: Any) -> Array:
        """A NumPy or engine array, as an engine array in the working precision."""

    def exactly(self, values: np.ndarray) -> Array:
        """As an engine array of the same precision."""

    def inverse(self, gram: Array) -> Array:
        """Of a symmetric rank×rank matrix. If that is singular, it is huge or not finite."""

    def resident(self, factor: np.ndarray) -> Array:
        """`array`, for a fitted model's factor, which later calls will ask for again."""

    def hold(self, coords: np.ndarray) -> Coords:
        """Triples that are to be scored again and again."""

    def to_numpy(self, array: Array) -> np.ndarray:
        """A NumPy array passes through."""

    def empty(self, shape: tuple[int, ...]) -> Array: ...

    def map(self, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Run small jobs, side by side if that helps. They may call the engine themselves."""

    def map_rows(
        self, step: Callable[..., Sequence[Any]], arrays: Sequence[Array], out: Array = None
    ) -> list[Any]:
        """Run `step` on matching blocks of the arrays' rows, and add up its results in float64.

        With `out`, the first result is that block of `out`, which may be one of the arrays.
        `step` may also change its blocks in place. It captures only arrays and the backend.
        """

    def tensor(self, cells: AnyCells, rank: int, axes: Sequence[int] = (0, 1, 2)) -> Tensor:
        """For updates of these axes, by factors of at most this many columns.

        The first two axes may differ in length. Only a cluster takes cells that are in parts.
        """

    def slices(self, cells: AnyCells, rank: int) -> Slices: ...

    def unfolding(self, cells: AnyCells, width: int) -> Unfolding: ...

    def learner(self, tables: Sequence[Array], form: Form, objective: Objective) -> Learner:
        """For the entities and the relations, each of shape (rows, blocks, rank)."""

    def row_steps(self, table: Array, reg: float, power: int, frozen: int) -> RowSteps:
        """For a matrix, with the penalty and the frozen rows of `Objective`."""

    def step_numbers(self, size: StepSize, entity: int, relations: tuple[int, int]) -> int:
        """About how many numbers a step holds, given an entity's length and relations' shape."""

    def score_products(self, factors: Sequence[Array], coords: Coords) -> Array:
        """⟨heads[h], tails[t], relations[r]⟩ for each triple."""

    def score_cores(self, entities: Array, cores: Array, coords: Coords) -> Array:
        """entities[h] · cores[r] · entities[t] for each triple."""

    def add_products(self, out: Array, block: int, weight: float, left: Rows, right: Rows) -> None:
        """Add weight · left's row i ∘ right's row i to out[i, block], for each i."""

    def apply_cores(self, rows: Array, cores: Array, which: np.ndarray, transpose: bool) -> Array:
        """rows[i] · cores[which[i]] for each i, or with the cores transposed."""

    def ranks(
        self, queries: Queries, candidates: Sequence[Array], answers: Groups, known: Groups
    ) -> np.ndarray:
        """The filtered (row 0) and raw (row 1) rank of each of each query's answers.

        A score is a query's inner product with a row of the candidates, set side by side.
        `known` holds each query's true answers, sorted and once each. A ranked answer that is not
        among them ties with itself, which adds ½ to its filtered rank.
        Scores that differ by rounding alone tie, and ties get their mean rank.
        """

    def top_k(
        self, queries: Queries, candidates: Sequence[Array], excluded: Groups, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k best candidates (-1 where they run out) and their scores.

        `excluded` is sorted within each query. Equal scores are in the candidates' order,
        however the queries are batched.
        """

    def top_k_of_one(
        self, query: Array, candidates: Sequence[Array], barred: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """`top_k` for one query, and a mask of the candidates to leave out.

        It takes so little time that it works without entering the engine, as do the calls that
        build a query.
        """

    def top_pairs(
        self,
        queries: Queries,
        candidates: Sequence[Array],
        weighings: tuple[Weighing, Weighing],
        excluded: Groups,
        k: int,
        floor: float,
    ) -> Pairs:
        """The k best of all the weighed scores of queries (rows) and candidates (columns).

        Those below `floor` are left out. Gains are positive, and all numbers finite.
        """

    def duplicates(self, profiles: Profiles, asked: np.ndarray | None, k: int) -> Pairs:
        """The k most alike to each entity that is asked about, in turn, or the k best of all pairs.

        `scoring.duplicates` defines the likeness. Pairs without any are left out.
        """

    def shared_weights(self, groups: Groups, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """For each pair (a column) of sorted groups, the total weight of the members of both."""

    def best_confidences(
        self, links: Groups, holders: Groups, doubt: float, entities: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """For each entity and wanted link, the most that any of the entity's links gives of

        (the holders of both links) / (the holders of that link + doubt)
        """
