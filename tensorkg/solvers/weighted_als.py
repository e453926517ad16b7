"""CP by confidence-weighted least squares, which ranks links well."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorkg.engines.base import Array, Cells, Descend, Engine
from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL
from tensorkg.solvers.algebra import gram, require_finite
from tensorkg.solvers.sweeps import Sweep

_CG_STEPS = 3


class Weights(NamedTuple):
    """Of the objective's terms."""

    unobserved: float
    background: float
    square: float
    cube: float


def weighted_als(
    engine: Engine, cells: Cells, start: Sequence[Array], weights: Weights
) -> Iterator[Sweep]:
    """With s = ⟨H[h], T[t], V[r]⟩, and queries q = (h, r) that have c_q answers, minimize

        Σ_cells weight · (value − s)²
        + unobserved · Σ_q c_q · mean_t s(q, t)²
        + background · (number of cells) · mean_everywhere s²
        + Σ_rows (cells of the row + 1) · Σ (square · x² + cube · ⅔|x|³)

    The two means are quadratic forms in Gram matrices, so no negative is ever sampled.
    A sweep costs O(cells · rank + (queries + n) · rank²).
    """
    tensor = engine.tensor(cells, start[0].shape[1])
    n, _, m = tensor.shape
    unobserved, background, square, cube = weights
    pull, floor = unobserved / n, background * tensor.count / (n * n * m)
    factors = list(start)
    grams = [gram(engine, factor) for factor in factors]
    penalties = [0.0] * 3
    while True:
        for axis in (TAIL, HEAD, RELATION):
            i, j = OTHER_AXES[axis]
            shared, per_answer = floor * grams[i] * grams[j], None
            if pull and axis == TAIL:
                shared = shared + pull * tensor.query_gram(factors[HEAD], factors[RELATION])
            elif pull:
                per_answer = pull * grams[TAIL]
            rule = Descend(shared, per_answer, square, cube, _CG_STEPS)
            factors[axis], grams[axis], loss, penalties[axis] = tensor.descend(axis, factors, rule)
            require_finite(engine, grams[axis])
        yield Sweep(factors, max(loss, 0.0) + sum(penalties), tensor.squared_norm)
