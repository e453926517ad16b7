"""What CP and SimplE share: both are fitted as a CP of heads, tails and relations."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph.coords import HEAD, TAIL, group
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.product_starts import fresh_start, start_widths
from tensorkg.models.starts import given_start
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Products, Term
from tensorkg.solvers.cp_als import cp_als
from tensorkg.solvers.settings import ALS, Solver, WeightedALS
from tensorkg.solvers.spectral import spectral_numbers
from tensorkg.solvers.sweeps import Sweep
from tensorkg.solvers.weighted_als import weighted_als

_WORTH_INVERSES = 0.1


class ProductModel(Model):
    """A model whose score is a sum of three-way products of its factors' rows."""

    terms: ClassVar[tuple[Term, ...]]
    """The products, as positions in `factors_`."""
    powers = dict.fromkeys(("heads", "tails", "relations"), 1 / 3)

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

    def _working_numbers(self, graph: KnowledgeGraph, solver: Solver, rank: int) -> int:
        (n, _, m), (width, spectral) = graph.shape, start_widths(solver, rank)
        spare = 0 if width == rank else (2 * n + m) * width
        return (n + m) * rank + spare + spectral_numbers(n, 2 * len(graph), spectral)

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        engine, cells, solver = problem.engine, problem.cells, problem.solver
        start = given_start(self, problem, least=len(self.axes))
        # Inverses let the pull on tails act on heads too, and let a link's value inform the
        # opposite link's. Otherwise they only use up rank.
        if "inverses" in self.layout._fields or (
            isinstance(solver, WeightedALS)
            and (solver.unobserved > 0 or _mirrored_share(cells) > _WORTH_INVERSES)
        ):
            cells = cells.with_inverses()
            # CP keeps no rows for inverses, so a given start lends them the forward ones.
            start = start and [*start[:2], np.vstack([start[2], start[-1]])]
        factors = [engine.array(factor) for factor in start] or fresh_start(problem, cells)
        if isinstance(solver, WeightedALS):
            return weighted_als(engine, cells, factors, solver.weights(problem.scale))
        assert isinstance(solver, ALS)
        options = solver.options(problem.profile)
        return cp_als(engine, cells, factors, problem.rank, options, fresh=not start)


def _mirrored_share(cells: Cells) -> float:
    """The share of the values' variance that the links in the opposite direction account for."""
    cells = cells.where(cells.coords[HEAD] != cells.coords[TAIL])
    ends = cells.coords[[HEAD, TAIL]]
    own, opposite = np.split(group(np.hstack([ends, ends[::-1]]))[0], 2)
    x = cells.values - cells.values.sum() / max(len(own), 1)
    sums, counts = (np.bincount(own, weights, 2 * len(own)) for weights in (x, None))
    y = (sums / counts.clip(min=1))[opposite]
    return float((x @ y) ** 2 / ((x @ x) * (y @ y) or 1))
