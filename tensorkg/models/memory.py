"""How much memory a fit needs, so that one that is too large is refused before it starts."""

import math
from typing import TYPE_CHECKING

from tensorkg.engines.base import Demand, StepSize
from tensorkg.models.training import Problem
from tensorkg.solvers.settings import SGD
from tensorkg.solvers.spectral import spectral_numbers

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_BYTES_PER_ATTRIBUTE, _BYTES_PER_LABEL, _WORKING_MATRICES = 300, 160, 60
_TRIAL_COPIES = 3  # besides the running sweep: the fork, the unchanged branch and the best


def require_room(model: "Model", problem: Problem) -> None:
    (n, _, m), rank = problem.graph.shape, problem.rank
    factors = sum(map(math.prod, model.factor_shapes(n, m, rank).values()))
    stored = problem.profile.triples + problem.profile.unknown
    dense, whole = (_bytes(model, problem, factors, triples) for triples in (0, stored))
    problem.engine.require_room(
        Demand(factors * problem.engine.dtype.itemsize, dense, whole - dense),
        f"{model.title} of rank {rank:,} on {n:,} entities and {m:,} relations",
        "Lower the rank, or leave out rare entities."
        + " negatives and batch_size count too." * isinstance(problem.solver, SGD),
    )


def _bytes(model: "Model", problem: Problem, factors: int, triples: int) -> float:
    (n, _, m), solver, rank = problem.graph.shape, problem.solver, problem.rank
    numbers, sparse = factors * (1 + (problem.held is not None)), model.bytes_per_triple * triples
    if isinstance(solver, SGD):
        numbers += 2 * factors + _gradient_numbers(model, problem, solver)
    else:
        numbers += model.working_numbers(problem, triples) + _WORKING_MATRICES * rank**2
        numbers += _TRIAL_COPIES * factors * problem.search.is_needed
    if table := problem.attributes:
        numbers += (n + 3 * len(table.names)) * rank
        sparse += _BYTES_PER_ATTRIBUTE * (len(table.cells.values) + table.cells.unknown.shape[1])
    return numbers * problem.engine.dtype.itemsize + sparse + _BYTES_PER_LABEL * (n + m)


def _gradient_numbers(model: "Model", problem: Problem, solver: SGD) -> int:
    (n, _, m), triples, recipe = problem.graph.shape, 2 * problem.profile.triples, solver.recipe()
    entity = model.entity_factors() * problem.rank
    rivals = recipe.negatives, 0, 0
    if recipe.loss == "softmax":
        rivals = (
            0,
            min(recipe.negatives, n),
            min(recipe.negatives, m) * bool(recipe.relation_weight),
        )
    step = StepSize(min(recipe.batch_size, triples), *rivals)
    numbers = model.step_numbers(problem, step)
    return numbers + (solver.start_method == "spectral") * spectral_numbers(n, triples, entity)
