"""RESCAL (Nickel, Tresp and Kriegel, 2011)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Engine
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.starts import given_start, random_factor
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Cores
from tensorkg.solvers.rescal_als import rescal_als
from tensorkg.solvers.settings import ALS
from tensorkg.solvers.sweeps import Sweep


class RESCALFactors(NamedTuple):
    """Entities are n×rank, and cores m×rank×rank."""

    entities: np.ndarray
    cores: np.ndarray


class RESCAL(Model):
    """Scores (h, r, t) as entities[h] · cores[r] · entities[t].

    It is fitted by `ALS`, whose `init` may also be the entities alone. See `Model` for the
    arguments.

    >>> model = RESCAL(rank=3, random_state=0).fit([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
    >>> model.factors_.entities.shape, model.factors_.cores.shape
    ((3, 3), (1, 3, 3))
    """

    solvers = (ALS,)
    layout = RESCALFactors
    axes = ("nr", "mrr")

    def to_tensorly(self) -> Any:
        """A `TuckerTensor` with the factors [A, A, I], for the axes head, tail, relation.

        tensorly's identity factor is dense, m×m.
        """
        import tensorly as tl

        entities, cores = self.checked_factors()
        modes = entities, entities, np.eye(len(cores), dtype=cores.dtype)
        core = tl.tensor(np.moveaxis(cores, 0, 2))
        return tl.tucker_tensor.TuckerTensor((core, [*map(tl.tensor, modes)]))

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Cores:
        return Cores(engine, *factors)

    def _working_rows(self, graph: KnowledgeGraph) -> int:
        # A slice has at most a fibre per triple, and per entity. Each holds two rows.
        n = graph.shape[0]
        return 3 * n + 2 * int(np.minimum(np.bincount(graph.coords[RELATION]), n).sum())

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        engine, cells, n = problem.engine, problem.cells, problem.graph.shape[0]
        start = given_start(self, problem, least=1)
        factors = [engine.array(factor) for factor in start] or [
            random_factor(problem, cells.coords[[HEAD, TAIL]], n, n**-0.5)
        ]
        assert isinstance(problem.solver, ALS)
        reg = problem.solver.penalties(self.layout._fields, problem.scale)
        return rescal_als(engine, cells, factors, reg, warm_up=not start and any(reg))
