"""What CP and SimplE share: both are fitted as a CP of heads, tails and relations."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tensorkg.engines.base import Array, Engine
from tensorkg.graph.coords import AXES
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.starts import given_start, random_factor
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Products, Term
from tensorkg.solvers.cp_als import cp_als
from tensorkg.solvers.settings import ALS, WeightedALS
from tensorkg.solvers.sweeps import Sweep
from tensorkg.solvers.weighted_als import weighted_als

_START_SIZE = 0.3


class ProductModel(Model):
    """A model whose score is a sum of three-way products of its factors' rows."""

    terms: ClassVar[tuple[Term, ...]]
    """The products, as positions in `factors_`."""

    def to_tensorly(self) -> Any:
        """A `CPTensor` with the axes head, tail, relation, and `rank` components per term."""
        import tensorly as tl

        factors = self.checked_factors()
        weights = np.repeat([term.coefficient for term in self.terms], factors[0].shape[1])
        modes = [
            np.hstack([factors[term.blocks[axis]] for term in self.terms]) for axis in range(3)
        ]
        return tl.cp_tensor.CPTensor(
            (tl.tensor(weights.astype(factors[0].dtype)), [*map(tl.tensor, modes)])
        )

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Products:
        return Products(engine, self.terms, factors)

    def _arrange(self, factors: Sequence[Array], m: int) -> Sequence[Array]:
        heads, tails, relations = factors
        return [heads, tails, relations[:m], relations[m:]][: len(self.layout._fields)]

    def _working_rows(self, graph: KnowledgeGraph) -> int:
        return graph.shape[0] + graph.shape[2]

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        engine, cells, solver = problem.engine, problem.cells, problem.solver
        start = given_start(self, problem, least=len(self.axes))
        # Inverses let the pull on tails act on heads too. With no pull they only use up rank.
        pulls = isinstance(solver, WeightedALS) and solver.unobserved > 0
        if pulls or "inverses" in self.layout._fields:
            cells = cells.with_inverses()
            # CP keeps no rows for inverses, so a given start lends them the forward ones.
            start = start and [*start[:2], np.vstack([start[2], start[-1]])]
        factors = [engine.array(factor) for factor in start] or [
            random_factor(problem, ids, size, _START_SIZE)
            for ids, size in zip(cells.coords, cells.shape)
        ]
        if isinstance(solver, WeightedALS):
            return weighted_als(engine, cells, factors, solver.weights(problem.scale))
        assert isinstance(solver, ALS)
        reg = solver.penalties([f"{axis}s" for axis in AXES], problem.scale)
        return cp_als(engine, cells, factors, reg, warm_up=not start and any(reg))
