"""RESCAL by alternating least squares (Nickel, Tresp and Kriegel, 2011)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tensorkg.engines.base import Array, Cells, Engine, Slices
from tensorkg.solvers.algebra import column_costs, gram, least_squares, reciprocal, spectrum
from tensorkg.solvers.sweeps import WARM_UP, Sweep, closed_world_sweep, noise

_HALVINGS = 6


def rescal_als(
    engine: Engine, cells: Cells, start: Sequence[Array], reg: Sequence[float], warm_up: bool
) -> Iterator[Sweep]:
    """Minimize ½ Σ_k ‖X_k − A R_k Aᵀ‖² + ½ reg[0] ‖A‖² + ½ reg[1] Σ_k ‖R_k‖².

    `start` is A and perhaps the cores. A sweep updates A, then the cores, and costs
    O(triples · rank + (fibres + n) · rank² + m · rank³).
    """
    tensor = engine.slices(cells, start[0].shape[1])
    if warm_up:
        *_, last = islice(_Fit(engine, tensor, (0, 0)).sweeps(*start), WARM_UP)
        start = [_balance(engine, last.factors, reg)]
    return _Fit(engine, tensor, reg).sweeps(*start)


class _State(NamedTuple):
    sweep: Sweep
    normal: Array
    """Σ_k R_k G R_kᵀ + R_kᵀ G R_k, with G = AᵀA: the matrix of the next entity step."""


@dataclass(frozen=True)
class _Fit:
    engine: Engine
    tensor: Slices
    reg: Sequence[float]

    def sweeps(self, entities: Array, cores: Array = None) -> Iterator[Sweep]:
        engine = self.engine
        state = self.update_cores(entities, gram(engine, entities), given=cores)
        while True:
            entities, cores = state.sweep.factors
            rule = least_squares(engine, state.normal, self.reg[0])
            proposal, g, _ = self.tensor.solve_entities(cores, rule)
            # The step holds one of A's two copies fixed, so it can overshoot.
            ceiling = state.sweep.objective + noise(engine, state.sweep)
            for _ in range(_HALVINGS):
                state = self.update_cores(proposal, g)
                if state.sweep.objective <= ceiling:
                    break
                (g,) = engine.map_rows(_midpoint, [proposal, entities], out=proposal)
            else:
                state = self.update_cores(entities, gram(engine, entities))
            yield state.sweep

    def update_cores(self, entities: Array, g: Array, given: Array = None) -> _State:
        """The best cores for these entities, unless they are given.

        Rotating A until G = diag(w) changes no score, and turns each core's rank²×rank²
        system into a division: R_k = (Aᵀ X_k A) ⊘ (w wᵀ + reg).
        """
        engine, tl = self.engine, self.engine.backend
        w, q = spectrum(engine, g)
        rotation = engine.array(q * (w > 0) if given is None else q)
        rotated = engine.empty(entities.shape)
        engine.map_rows(lambda rows: [rows @ rotation], [entities], out=rotated)
        products = w * w[:, None]
        gain = engine.array(reciprocal((products + self.reg[1]) * (products > 0)))
        roots = engine.array(products**0.5)

        def fit_block(projected: Array, cores: Array = None) -> list[Array]:
            cores = projected * gain if cores is None else rotation.T @ cores @ rotation
            s = cores * roots  # G^½ R G^½
            rows, columns = (tl.reshape(x, (-1, len(w))) for x in (s, tl.transpose(s, (0, 2, 1))))
            flat = cores.reshape(-1)
            squares = rows.T @ rows + columns.T @ columns
            return [cores, squares, flat @ projected.reshape(-1), flat @ flat]

        cores = self.tensor.project(rotated)
        inputs = [cores] if given is None else [cores, given]
        squares, inner, size = engine.map_rows(fit_block, inputs, out=cores)
        normal, model = squares * reciprocal(products**0.5), float(tl.trace(squares)) / 2
        penalty = self.reg[0] * float(tl.trace(g)) + self.reg[1] * float(size)
        data = self.tensor.squared_norm
        return _State(
            closed_world_sweep((rotated, cores), data, float(inner), model, penalty), normal
        )


def _midpoint(proposal: Array, entities: Array) -> list[Array]:
    rows = (proposal + entities) / 2
    return [rows, rows.T @ rows]


def _balance(engine: Engine, factors: Sequence[Array], reg: Sequence[float]) -> Array:
    """c·A, for the c at which (c·A, R / c²) has the least penalty. No score changes."""
    a, r = (float(engine.backend.sum(cost)) for cost in column_costs(engine, factors, reg))
    return factors[0] * (2 * r / a) ** (1 / 6) if a and r else factors[0]
