"""RESCAL (Nickel, Tresp and Kriegel, 2011)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.starts import random_factor
from tensorkg.scoring.families import Cores
from tensorkg.solvers.rescal_als import rescal_als
from tensorkg.solvers.settings import ALS, Solver
from tensorkg.solvers.sweeps import Sweep

_BYTES_PER_CELL = 150
_BYTES_PER_ROW = 80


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

    def to_tensorly(self) -> Any:
        """A `TuckerTensor` with the factors [A, A, I], for the axes head, tail, relation.

        tensorly's identity factor is dense, m×m.
        """
        from tensorly.tucker_tensor import TuckerTensor

        self._require_fit()
        entities, cores = self._checked_factors()
        identity = np.eye(len(cores), dtype=cores.dtype)
        core, *modes = self._tensorly([np.moveaxis(cores, 0, 2), entities, entities, identity])
        return TuckerTensor((core, modes))

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Cores:
        return Cores(engine, *factors)

    def _memory(self, graph: KnowledgeGraph, rank: int, itemsize: int, copies: int) -> int:
        n, _, m = graph.shape
        # There is at most a fibre per triple, and per entity and relation. Each holds two rows.
        fibres = np.minimum(np.bincount(graph.coords[2]), n).sum()
        rows = (3 + copies) * n + 2 * int(fibres) + copies * m * rank
        cells = len(graph) * _BYTES_PER_CELL + (n + m) * _BYTES_PER_ROW
        return rows * rank * itemsize + cells + 400 * rank**2

    def _sweeps(
        self,
        engine: Engine,
        cells: Cells,
        solver: Solver,
        scale: float,
        start: list[np.ndarray],
        rng: np.random.Generator,
    ) -> Iterator[Sweep]:
        assert isinstance(solver, ALS)
        n, used = cells.shape[0], cells.coords[[HEAD, TAIL]]
        factors = [engine.array(factor) for factor in start] or [
            random_factor(engine, rng, used, n, self.rank, n**-0.5)
        ]
        reg = solver.penalties(self.layout._fields, scale)
        return rescal_als(engine, cells, factors, reg, warm_up=not start and any(reg))
