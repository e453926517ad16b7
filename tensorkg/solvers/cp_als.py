"""CP by alternating least squares."""

from collections.abc import Iterator, Sequence

from tensorkg.engines.base import Array, Cells, Engine, Tensor
from tensorkg.graph.coords import OTHER_AXES
from tensorkg.solvers.algebra import column_costs, gram, least_squares, reciprocal
from tensorkg.solvers.sweeps import Sweep, closed_world_sweep, warmed_up


def cp_als(
    engine: Engine, cells: Cells, start: Sequence[Array], reg: Sequence[float], warm_up: bool
) -> Iterator[Sweep]:
    """Minimize ½‖X − ⟦H, T, V⟧‖² + ½ Σ reg · ‖factor‖², one factor at a time, in that order.

    A sweep costs O(triples · rank + (n + m) · rank²).
    """
    rank = start[0].shape[1]
    tensor = engine.tensor(cells, rank)
    if warm_up:
        start = warmed_up(_sweeps(engine, tensor, start, (0, 0, 0)), rank, max(reg))
        start = _balance(engine, start, reg)
    return _sweeps(engine, tensor, start, reg)


def _sweeps(
    engine: Engine, tensor: Tensor, start: Sequence[Array], reg: Sequence[float]
) -> Iterator[Sweep]:
    tl = engine.backend
    factors = list(start)
    grams = [gram(engine, factor) for factor in factors]
    while True:
        for axis, (i, j) in enumerate(OTHER_AXES):
            rule = least_squares(engine, grams[i] * grams[j], reg[axis])
            factors[axis], grams[axis], inner = tensor.solve(axis, factors, rule)
        model = float(tl.sum(grams[0] * grams[1] * grams[2]))
        penalty = sum(weight * float(tl.trace(g)) for weight, g in zip(reg, grams))
        yield closed_world_sweep(factors, tensor.squared_norm, inner, model, penalty)


def _balance(engine: Engine, factors: Sequence[Array], reg: Sequence[float]) -> Sequence[Array]:
    """Rescale each component's three columns to share its penalty. No score changes."""
    costs = column_costs(engine, factors, reg)
    mean = (costs[0] * costs[1] * costs[2]) ** (1 / 3)
    for factor, cost in zip(factors, costs):
        factor *= engine.array((mean * reciprocal(cost)) ** 0.5)
    return factors
