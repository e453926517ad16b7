"""What CP, SimplE, DistMult and ComplEx share: a score that is a table of terms."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorkg.engines.base import Array, Engine, Term
from tensorkg.engines.cells import AnyCells
from tensorkg.models.base import Model
from tensorkg.models.folding import Folding, by_gradients
from tensorkg.models.gradient_fit import gradient_sweeps, within_tables
from tensorkg.models.product_starts import fresh_start, start_widths
from tensorkg.models.starts import given_start
from tensorkg.models.training import Problem
from tensorkg.models.tying import folded, unfolded
from tensorkg.parts import mapped
from tensorkg.scoring.families import Products
from tensorkg.solvers.cp_als import cp_als
from tensorkg.solvers.fold_in import fold_into_cp, fold_into_weighted_cp
from tensorkg.solvers.settings import ALS, SGD, Solver, WeightedALS
from tensorkg.solvers.spectral import spectral_numbers
from tensorkg.solvers.sweeps import Sweep
from tensorkg.solvers.weighted_als import weighted_als

CP_TERMS = (Term(1.0, (0, 1, 2)),)


class ProductModel(Model):
    """A model whose score is a sum of three-way products of its factors' rows."""

    terms: tuple[Term, ...]
    """The products, as positions in `factors_`."""
    powers = dict.fromkeys(("heads", "tails", "relations"), 1 / 3)

    def to_tensorly(self) -> Any:
        """A `CPTensor` with the axes head, tail, relation, and `rank` components per term."""
        import tensorly as tl

        factors, terms = self.checked_factors(), self.as_fitted().terms
        weights = np.repeat([term.coefficient for term in terms], factors[0].shape[1])
        modes = [np.hstack([factors[term.blocks[axis]] for term in terms]) for axis in range(3)]
        weights, *modes = self.tensorly_arrays(weights.astype(factors[0].dtype), *modes)
        return tl.cp_tensor.CPTensor((weights, modes))

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Products:
        return Products(engine, self.terms, factors)

    def _arrange(self, problem: Problem, factors: Sequence[Array]) -> Sequence[Array]:
        m, last = problem.graph.shape[2], factors[-1]
        if len(last) > m:  # it was fitted as a CP with inverses
            factors = [
                *factors[:2],
                last[:m],
                unfolded(problem.engine, last[:m], last[m:], problem.ties),
            ]
        return super()._arrange(problem, factors)

    def working_numbers(self, problem: Problem, triples: int) -> int:
        (n, _, m), rank = problem.graph.shape, problem.rank
        width, spectral = start_widths(problem.solver, rank)
        spare = 0 if width == rank else (2 * n + m) * width
        return (n + m) * rank + spare + spectral_numbers(n, 2 * triples, spectral)

    def _adds_inverses(self, solver: Solver, cells: AnyCells) -> bool:
        """Whether to fit a CP to the triples and their inverses, each as a cell of its own."""
        return False

    def fold(self, folding: Folding) -> None:
        engine, new, factors, profile, _ = folding
        solver, terms, split = self.solver_, self.terms, self.entity_factors()
        relations = factors[split:]
        if len(relations) > 1 and self._adds_inverses(solver, new.links):
            new, terms = new.with_inverses(), CP_TERMS
            relations = [engine.backend.concatenate(relations)]
        if isinstance(solver, SGD):
            table = engine.backend.stack(relations, 1)
            by_gradients(self, folding._replace(new=new), table, within_tables(terms, split))
        elif isinstance(solver, WeightedALS):
            weights = solver.weights(profile.scale)
            fold_into_weighted_cp(engine, new, factors[:split] + relations, weights)
        else:
            assert isinstance(solver, ALS)
            fold_into_cp(engine, new, factors[:split] + relations, solver.options(profile))

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        engine, cells, solver, terms = problem.engine, problem.cells, problem.solver, self.terms
        start = given_start(self, problem, least=len(self.axes))
        if self._adds_inverses(solver, cells):
            shelf = {} if problem.shelf is None else problem.shelf
            if "cells" not in shelf:
                shelf["cells"] = mapped(cells, partial(folded, ties=problem.ties))
            cells, terms = shelf["cells"], CP_TERMS
            if start:
                # CP keeps no rows for inverses. Least squares can start from any, but gradient
                # steps would spoil the entities to suit wrong ones.
                lent = len(start) > 3 or not isinstance(solver, SGD)
                start = [*start[:2], np.vstack([start[2], lent * start[-1]])]
        if isinstance(solver, SGD):
            return gradient_sweeps(self, problem, cells, terms, start)
        factors = problem.resumed or [*map(engine.array, start)] or fresh_start(problem, cells)
        if isinstance(solver, WeightedALS):
            weights = solver.weights(problem.scale)
            return weighted_als(engine, cells, factors, weights, problem.carried, problem.shelf)
        assert isinstance(solver, ALS)
        options = solver.options(problem.profile)
        return cp_als(engine, cells, factors, problem.rank, options, not start, problem.carried)
