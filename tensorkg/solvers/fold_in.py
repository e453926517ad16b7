"""Fit the last rows of the entities' factors by a solver's own objective. All else stays fixed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Engine, Learner, Objective, Tensor
from tensorkg.engines.cells import Cells
from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL
from tensorkg.solvers.algebra import gram, least_squares
from tensorkg.solvers.cores import measure_cores
from tensorkg.solvers.sgd import Recipe, sgd
from tensorkg.solvers.sweeps import Options
from tensorkg.solvers.weighted_als import Weights, descent_rule

# By whether some new entities link to each other.
_EXACT_ROUNDS, _DESCENT_ROUNDS = {False: 1, True: 10}, {False: 2, True: 3}
_EPOCHS, _LEAST_STEPS = 8, 150


class Newcomers(NamedTuple):
    """What is known of the entities from position `first` on.

    Attributes:
        links: The cells that have one of them.
        sample: Some of the cells of the first fit, weighted so as to stand for them all.
    """

    first: int
    links: Cells
    sample: Cells

    def with_inverses(self) -> "Newcomers":
        return Newcomers(self.first, self.links.with_inverses(), self.sample.with_inverses())

    @property
    def linked(self) -> bool:
        """Whether some new entities link to each other. If none do, those cells are unknown."""
        return bool((self.links.coords[:RELATION].min(axis=0) >= self.first).any())

    def tensor(self, engine: Engine, axis: int, rank: int) -> Tensor | None:
        """The links with a new entity on this axis, which then counts from the first of those."""
        cells = self.links.where(self.links.coords[axis] >= self.first)
        cells.coords[axis] -= self.first
        h, t, m = (size - self.first * (each == axis) for each, size in enumerate(cells.shape))
        return (
            engine.tensor(cells._replace(shape=(h, t, m)), rank, [axis])
            if cells.coords.size
            else None
        )


def fold_into_cp(
    engine: Engine, new: Newcomers, factors: Sequence[Array], options: Options
) -> None:
    """By `cp_als`'s objective."""

    def step(tensor: Tensor, axis: int, own: Sequence[Array], grams: Sequence[Array]) -> Any:
        i, j = OTHER_AXES[axis]
        rule = least_squares(engine, grams[i] * grams[j], options.reg[axis], options.nonnegative)
        return tensor.solve(axis, own, rule)

    _alternate(engine, new, factors, step, _EXACT_ROUNDS[new.linked])


def fold_into_weighted_cp(
    engine: Engine, new: Newcomers, factors: Sequence[Array], weights: Weights
) -> None:
    """By `weighted_als`'s objective. The sample estimates the pull of the old queries."""
    sample, rank = new.sample, factors[0].shape[1]
    pulls, centre = weights.pulls(sample.shape, sample.weights.sum()), weights.centre(sample, rank)
    asked = engine.tensor(sample, rank, [HEAD]).query_gram(factors[HEAD], factors[RELATION])
    asked = asked * float(sample.weights.mean())
    for factor in factors[:RELATION]:
        factor[new.first :] = centre

    def step(tensor: Tensor, axis: int, own: Sequence[Array], grams: Sequence[Array]) -> Any:
        rule = descent_rule(axis, grams, weights, pulls, centre, lambda: asked)
        return tensor.descend(axis, own, rule)

    _alternate(engine, new, factors, step, _DESCENT_ROUNDS[new.linked])


def _alternate(
    engine: Engine, new: Newcomers, factors: Sequence[Array], step: Callable[..., Any], rounds: int
) -> None:
    old = [gram(engine, factor[: new.first]) for factor in factors[:RELATION]]
    grams = [*old, gram(engine, factors[RELATION])]
    tensors = {axis: new.tensor(engine, axis, len(old[0])) for axis in (TAIL, HEAD)}
    for _ in range(rounds):
        for axis, tensor in tensors.items():
            if tensor is not None:
                own = [f[new.first :] if each == axis else f for each, f in enumerate(factors)]
                own[axis][:], added, *_ = step(tensor, axis, own, grams)
                grams[axis] = old[axis] + added if new.linked else old[axis]


def fold_into_cores(
    engine: Engine, new: Newcomers, entities: Array, cores: Array, options: Options
) -> None:
    """By the entity step of RESCAL and ASALSAN, which is halved since it can overshoot."""
    tensor, own = engine.slices(new.links, entities.shape[1]), entities[new.first :]
    old = gram(engine, entities)
    for done in range(_EXACT_ROUNDS[new.linked]):
        normal, _ = measure_cores(engine, cores, old + gram(engine, own), cores)
        rule = least_squares(engine, normal, options.reg[0], options.nonnegative)
        tensor.project(entities)
        solved = tensor.solve_entities(cores, rule).factor[new.first :]
        own[:] = (own + solved) / 2 if done else solved


def fold_by_gradients(
    engine: Engine,
    new: Newcomers,
    tables: Sequence[Array],
    learn: Callable[[Objective], Learner],
    recipe: Recipe,
    rng: np.random.Generator,
) -> None:
    """By `sgd`. Without the sample, nothing would stop a new entity from answering every query."""
    links, sample = new.links, new.sample
    both = (np.concatenate(pair, axis=-1) for pair in zip(links[1:], sample[1:]))
    cells = Cells(links.shape, *both)
    epochs = max(_EPOCHS, -(-_LEAST_STEPS * recipe.batch_size // len(cells.values)))
    recipe, frozen = recipe._replace(decay_epochs=epochs), (new.first, links.shape[RELATION])
    for _ in zip(range(epochs), sgd(engine, cells, tables, learn, recipe, rng, True, frozen)):
        pass
