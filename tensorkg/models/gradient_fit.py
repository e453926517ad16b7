"""A model's factors as the two tables that `SGD` works on, and back."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tensorkg.engines.base import Array, Cells, Form, Term
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.models.starts import random_factor, singular_vectors, spectral_factor
from tensorkg.models.training import Problem
from tensorkg.solvers.settings import SGD
from tensorkg.solvers.sgd import sgd
from tensorkg.solvers.spectral import spectral_numbers
from tensorkg.solvers.sweeps import Sweep

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_SIZE = 0.05  # of a random start's entries


def gradient_sweeps(
    model: "Model",
    problem: Problem,
    cells: Cells,
    terms: Sequence[Term],
    start: Sequence[np.ndarray],
) -> Iterator[Sweep]:
    """Fit the factors that the terms name or, with no terms, entities and cores.

    `start` has all of them, the entities alone, or none.
    """
    engine, solver, rank, split = (
        problem.engine,
        problem.solver,
        problem.rank,
        model.axes.count("nr"),
    )
    assert isinstance(solver, SGD)
    terms = [Term(weight, (h, t, r - split)) for weight, (h, t, r) in terms]
    blocks = len({term.blocks[RELATION] for term in terms}) or rank
    # A core has `rank` times as many entries as a diagonal, so each must be smaller.
    shrink = 1.0 if terms else rank**-0.5
    entities = _table(problem, start[:split], cells.coords[[HEAD, TAIL]], cells.shape[0], split, 1)
    relations = _table(
        problem, start[split:], cells.coords[RELATION], cells.shape[2], blocks, shrink
    )
    if isinstance(solver.init, str) and solver.init == "spectral":
        flat = entities.reshape(len(entities), -1)
        vectors = singular_vectors(problem, cells.with_inverses(), split * rank)
        flat[:] = spectral_factor(problem, vectors, flat)

    def factors(table: Array) -> list[Array]:
        return [table[:, block] for block in range(table.shape[1])]

    parity, places = problem.ties.parity, np.zeros(0)
    if parity.any():
        # Flipping a row of numbered entries shows where each one goes, and with which sign.
        numbered = np.arange(1.0, blocks * rank + 1).reshape(1, blocks, rank)
        flipped = model.flip(factors(numbered) if terms else [numbered])
        places = np.concatenate([block.ravel() for block in flipped])
    form = Form(
        terms, model.paired, parity[: len(places) and None], abs(places) - 1, np.sign(places)
    )
    rows = relations.reshape(len(relations), -1)
    for row in np.flatnonzero(parity):
        mirrored = rows[row][form.mirror.astype(int)] * engine.array(parity[row] * form.signs)
        rows[row] = (rows[row] + mirrored) / 2

    recipe = solver.recipe(shrink)
    views = factors(entities) + (factors(relations) if terms else [relations])
    for sweep in sgd(engine, cells, [entities, relations], form, recipe, problem.rng, not start):
        yield sweep._replace(factors=views)


def _table(
    problem: Problem,
    given: Sequence[np.ndarray],
    used: np.ndarray,
    rows: int,
    blocks: int,
    shrink: float,
) -> Array:
    table = problem.engine.empty((rows, blocks, problem.rank))
    if given:
        table[:] = problem.engine.array(np.stack(given, 1).reshape(table.shape))
    else:
        shape = rows, blocks * problem.rank
        table[:] = random_factor(problem, used, shape, _SIZE * shrink).reshape(table.shape)
    return table


def gradient_numbers(model: "Model", solver: SGD, n: int, m: int, triples: int, rank: int) -> int:
    """About how many numbers `SGD` holds besides the factors: tables, squares and ledgers."""
    assert solver.batch_size is not None
    assert solver.negatives is not None
    sizes = [math.prod(shape) for shape in model.factor_shapes(1, 1, rank).values()]
    entity = model.axes.count("nr") * rank
    relation, batch = sum(sizes) - entity, min(solver.batch_size, 2 * triples)
    numbers = 2 * (n * entity + m * relation) + batch * (4 * entity + relation)
    if solver.loss != "softmax":
        numbers += 12 * batch * solver.negatives
    else:
        rivals = min(solver.negatives, n) * (entity + 256)
        if solver.relation_weight:
            rivals += min(solver.negatives, m) * relation
        numbers += (batch // 128 + 8) * rivals
    is_spectral = isinstance(solver.init, str) and solver.init == "spectral"
    return numbers + is_spectral * spectral_numbers(n, 2 * triples, entity)
