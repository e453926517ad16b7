"""What CP and SimplE share: both are fitted as a CP of heads, tails and relations."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph.coords import AXES
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.starts import random_factor
from tensorkg.scoring.families import Products, Term
from tensorkg.solvers.cp_als import cp_als
from tensorkg.solvers.settings import ALS, Solver, WeightedALS
from tensorkg.solvers.sweeps import Sweep
from tensorkg.solvers.weighted_als import weighted_als

_START_SIZE = 0.3
_BYTES_PER_CELL = 150
_BYTES_PER_ROW = 80


class ProductModel(Model):
    """A model whose score is a sum of three-way products of its factors' rows."""

    terms: ClassVar[tuple[Term, ...]]
    """The products, as positions in `factors_`."""

    def to_tensorly(self) -> "object":
        """A `CPTensor` with the axes head, tail, relation, and `rank` components per term."""
        from tensorly.cp_tensor import CPTensor

        self._require_fit()
        factors = self._checked_factors()
        weights = np.repeat([term.coefficient for term in self.terms], factors[0].shape[1])
        modes = [
            np.hstack([factors[term.blocks[axis]] for term in self.terms]) for axis in range(3)
        ]
        weights, *modes = self._tensorly([weights.astype(factors[0].dtype), *modes])
        return CPTensor((weights, modes))

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Products:
        return Products(engine, self.terms, factors)

    def _arrange(self, factors: Sequence[Array], m: int) -> Sequence[Array]:
        heads, tails, relations = factors
        return [heads, tails, relations[:m], relations[m:]][: len(self.layout._fields)]

    def _memory(self, graph: KnowledgeGraph, rank: int, itemsize: int, copies: int) -> int:
        rows = 2 * (graph.shape[0] + graph.shape[2])
        factors = rows * rank * (copies * itemsize + 2)  # and the draws of the largest
        return factors + rows * _BYTES_PER_ROW + 2 * len(graph) * _BYTES_PER_CELL + 400 * rank**2

    def _sweeps(
        self,
        engine: Engine,
        cells: Cells,
        solver: Solver,
        scale: float,
        start: list[np.ndarray],
        rng: np.random.Generator,
    ) -> Iterator[Sweep]:
        if isinstance(solver, WeightedALS) or "inverses" in self.layout._fields:
            cells = cells.with_inverses()
            # CP keeps no rows for inverses, so a given start lends them the forward ones.
            start = start and [*start[:2], np.vstack([start[2], start[-1]])]
        factors = [engine.array(factor) for factor in start] or [
            random_factor(engine, rng, ids, size, self.rank, _START_SIZE)
            for ids, size in zip(cells.coords, cells.shape)
        ]
        if isinstance(solver, WeightedALS):
            return weighted_als(engine, cells, factors, *solver.weights(scale))
        assert isinstance(solver, ALS)
        reg = solver.penalties([f"{axis}s" for axis in AXES], scale)
        return cp_als(engine, cells, factors, reg, warm_up=not start and any(reg))
