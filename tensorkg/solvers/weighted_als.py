"""CP by confidence-weighted least squares, which ranks links well."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Descend, Engine
from tensorkg.engines.cells import AnyCells, Cells, cell_count, mean_value
from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL, group, no_coords
from tensorkg.parts import mapped
from tensorkg.solvers.algebra import gram
from tensorkg.solvers.sweeps import Sweep

_CG_STEPS = 3


class Weights(NamedTuple):
    """Of the objective's terms."""

    unobserved: float
    background: float
    square: float
    cube: float

    def pulls(self, shape: tuple[int, int, int], cells: float) -> tuple[float, float]:
        """The weight on each cell of a query, per answer, and that on every cell."""
        n, _, m = shape
        return self.unobserved / n, self.background * cells / (n * n * m)

    def centre(self, cells: AnyCells, rank: int) -> float:
        """Where the penalty draws every entry of every factor.

        If nothing is pulled to 0, then a cell that little is known about should score the mean.
        """
        if self.unobserved or self.background:
            return 0.0
        return float(np.cbrt(mean_value(cells) / rank))


def weighted_als(
    engine: Engine,
    cells: AnyCells,
    start: Sequence[Array],
    weights: Weights,
    carried: Sequence[Array] = (),
    shelf: dict[str, Any] | None = None,
) -> Iterator[Sweep]:
    """With s = ⟨H[h], T[t], V[r]⟩, and queries q = (h, r) that have c_q answers, minimize

        Σ_cells weight · (value − s)²
        + unobserved · Σ_q c_q · mean_t s(q, t)²
        + background · (number of cells) · mean_everywhere s²
        + Σ_rows (cells of the row + 1) · Σ (square · (x − centre)² + cube · ⅔|x − centre|³)

    The two means are quadratic forms in Gram matrices, so no negative is ever sampled. Unknown
    cells count as 0 in them. A sweep costs O(cells · rank + (queries + n) · rank²).

    `shelf` keeps the cells' layout for their next fit.
    """
    rank = start[0].shape[1]
    pulls, centre = weights.pulls(cells.shape, cell_count(cells)), weights.centre(cells, rank)
    shelf = {} if shelf is None or cells.unknown.size else shelf  # their weights follow the pulls
    if "tensor" not in shelf:
        shelf["tensor"] = engine.tensor(mapped(cells, partial(_sparing_unknown, *pulls)), rank)
    tensor, factors = shelf["tensor"], list(start)
    grams = list(carried) or [gram(engine, factor) for factor in factors]
    penalties = [0.0] * 3

    def asked() -> Array:
        return tensor.query_gram(factors[HEAD], factors[RELATION])

    while True:
        for axis in (TAIL, HEAD, RELATION):
            rule = descent_rule(axis, grams, weights, pulls, centre, asked)
            factors[axis], grams[axis], loss, penalties[axis] = tensor.descend(axis, factors, rule)
        # Rounding can take the loss below 0. A Gram matrix that is not finite makes this NaN.
        objective = (loss + abs(loss)) / 2 + sum(penalties) + 0 * engine.backend.sum(sum(grams))
        yield Sweep(factors, float(objective), tensor.squared_norm, carried=grams)


def descent_rule(
    axis: int,
    grams: Sequence[Array],
    weights: Weights,
    pulls: tuple[float, float],
    centre: float,
    query_gram: Callable[[], Array],
) -> Descend:
    """The objective, as one factor's rows see it."""
    (i, j), (pull, floor) = OTHER_AXES[axis], pulls
    shared, per_answer = floor * grams[i] * grams[j], None
    if pull and axis == TAIL:
        shared = shared + pull * query_gram()
    elif pull:
        per_answer = pull * grams[TAIL]
    return Descend(shared, per_answer, weights.square, weights.cube, centre, _CG_STEPS)


def _sparing_unknown(pull: float, floor: float, cells: Cells) -> Cells:
    """With each unknown cell stored at a negative weight, which cancels the pull on it."""
    if not cells.unknown.size or not pull + floor:
        return cells._replace(unknown=no_coords())
    queries = group(np.hstack([cells.coords, cells.unknown])[[HEAD, RELATION]])[0]
    stored, unknown = np.split(queries, [len(cells.values)])
    answers = np.bincount(stored, cells.values != 0, queries.max() + 1)
    return cells.storing_unknown(-(pull * answers[unknown] + floor))
