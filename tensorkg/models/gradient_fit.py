"""A model's factors as the two tables that `SGD` works on, and back."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tensorkg.engines.base import Array, Form, Term
from tensorkg.engines.cells import AnyCells, Cells
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.models.starts import random_factor, singular_vectors, spectral_factor
from tensorkg.models.training import Problem
from tensorkg.solvers.settings import SGD
from tensorkg.solvers.sgd import sgd
from tensorkg.solvers.sweeps import Sweep

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_SIZE = 0.05  # of a random start's entries


def gradient_sweeps(
    model: "Model",
    problem: Problem,
    cells: AnyCells,
    terms: Sequence[Term],
    start: Sequence[np.ndarray],
) -> Iterator[Sweep]:
    """Fit the factors that the terms name or, with no terms, entities and cores.

    `start` has all of them, the entities alone, or none.
    """
    solver, split = problem.solver, model.entity_factors()
    assert isinstance(solver, SGD)
    assert isinstance(cells, Cells)
    terms, start = within_tables(terms, split), problem.resumed or start
    blocks = len({term.blocks[RELATION] for term in terms}) or problem.rank
    # A core has `rank` times as many entries as a diagonal, so each must be smaller.
    size = 1.0 if terms else problem.rank**-0.5
    entities = _table(problem, start[:split], cells, (HEAD, TAIL), split, 1.0)
    relations = _table(problem, start[split:], cells, [RELATION], blocks, size)
    if solver.start_method == "spectral" and not problem.resumed:
        rows = entities.reshape(len(entities), -1)
        vectors = singular_vectors(problem, cells.with_inverses(), rows.shape[1])
        rows[:] = spectral_factor(problem, vectors, rows)

    form, recipe = _form(model, problem, terms, blocks), solver.recipe(size)
    factors = _blocks(entities) + (_blocks(relations) if terms else [relations])
    tables, fresh = [entities, relations], not start
    learn = partial(problem.engine.learner, tables, form)
    for sweep in sgd(
        problem.engine, cells, tables, learn, recipe, problem.rng, fresh, carried=problem.carried
    ):
        yield sweep._replace(factors=factors)


def within_tables(terms: Sequence[Term], entity_factors: int) -> list[Term]:
    """With the relations' blocks counted from the first of their own table."""
    return [Term(weight, (h, t, r - entity_factors)) for weight, (h, t, r) in terms]


def _table(
    problem: Problem,
    given: Sequence[Array],
    cells: Cells,
    axes: Sequence[int],
    blocks: int,
    size: float,
) -> Array:
    engine, shape = problem.engine, (-1, blocks, problem.rank)
    if given:
        return engine.array(engine.backend.stack([*map(engine.array, given)], 1).reshape(shape))
    return random_factor(problem, cells, axes, blocks * problem.rank, _SIZE * size).reshape(shape)


def _blocks(table: Array) -> list[Array]:
    return [table[:, block] for block in range(table.shape[1])]


def _form(model: "Model", problem: Problem, terms: Sequence[Term], blocks: int) -> Form:
    if not problem.ties.parity.any():
        return Form(terms, model.paired)
    # Flipping a row of numbered entries shows where each one goes, and with which sign.
    numbered = np.arange(1, blocks * problem.rank + 1).reshape(1, blocks, -1)
    flipped = model.flip(_blocks(numbered) if terms else [numbered])
    places = np.concatenate([block.ravel() for block in flipped])
    return Form(terms, model.paired, problem.ties.parity, abs(places) - 1, np.sign(places))
