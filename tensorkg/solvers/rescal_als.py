"""RESCAL by alternating least squares (Nickel, Tresp and Kriegel, 2011)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorkg.engines.base import Array, Cells, Engine, Slices
from tensorkg.solvers.algebra import column_costs, gram, least_squares, reciprocal, spectrum
from tensorkg.solvers.sweeps import Sweep, closed_world_sweep, noise, warmed_up

_HALVINGS = 6


def rescal_als(
    engine: Engine, cells: Cells, start: Sequence[Array], reg: Sequence[float], warm_up: bool
) -> Iterator[Sweep]:
    """Minimize ½ Σ_k ‖X_k − A R_k Aᵀ‖² + ½ reg[0] ‖A‖² + ½ reg[1] Σ_k ‖R_k‖².

    `start` is A and perhaps the cores. A sweep updates A, then the cores, and costs
    O(triples · rank + (fibres + n) · rank² + m · rank³).
    """
    rank = start[0].shape[1]
    tensor = engine.slices(cells, rank)
    if warm_up:
        start = warmed_up(_Fit(engine, tensor, (0, 0)).sweeps(*start), rank, max(reg))
        start = [_balance(engine, start, reg)]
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
        exact_roots = products**0.5
        roots = engine.array(exact_roots)

        def summarize(cores: Array) -> list[Array]:
            s, flat = cores * roots, cores.reshape(-1)  # G^½ R G^½
            tall, wide = s.reshape(-1, len(w)), tl.transpose(s, (1, 0, 2)).reshape(len(w), -1)
            return [tall.T @ tall + wide @ wide.T, flat @ flat]

        def solve(projected: Array) -> list[Array]:
            projected *= gain
            return summarize(projected)

        projected = self.tensor.project(rotated)
        cores = projected if given is None else rotation.T @ given @ rotation
        squares, size = engine.map_rows(solve if given is None else summarize, [cores])
        normal, model = squares * reciprocal(exact_roots), float(tl.trace(squares)) / 2
        # At the best cores, Aᵀ X_k A = (w wᵀ + reg) ∘ R_k.
        inner = model + self.reg[1] * size if given is None else tl.sum(cores * projected)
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
