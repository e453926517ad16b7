"""Where a neural fit starts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tensorkg.models.starts import from_arrays, old_rows, singular_vectors, spectral_factor
from tensorkg.models.training import Problem
from tensorkg.neural.parameters import PER_ENTITY, PER_RELATION

if TYPE_CHECKING:
    from tensorkg.neural.base import NeuralModel


def drawn(model: "NeuralModel", problem: Problem) -> dict[str, np.ndarray]:
    """The same draws in both precisions. More parameters change no other draw of the fit."""
    rng = np.random.default_rng(problem.rng.integers(2**63))
    shapes, start = model.factor_shapes(*problem.graph.shape[1:], problem.rank), {}
    for name, each in model.parameters(problem.rank).items():
        start[name] = rng.standard_normal(shapes[name], np.float32)
        start[name] *= each.spread
        start[name] += each.centre() if callable(each.centre) else each.centre
    if problem.solver.start_method == "spectral":
        engine, cells = problem.engine, problem.cells.with_inverses()  # type: ignore[union-attr]
        vectors = singular_vectors(problem, cells, problem.rank)
        entities = spectral_factor(problem, vectors, engine.array(start["entities"]))
        start["entities"] = engine.to_numpy(entities)
    return start


def given(
    model: "NeuralModel", problem: Problem, fresh: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The parameters that `init` has, with `fresh` rows for any labels that it lacks."""
    init = problem.solver.init
    if not hasattr(init, "checked_factors"):
        return dict(zip(fresh, from_arrays(init, model, problem)))
    arrays = init.checked_factors()
    if init.bilinear or arrays[0].shape[1] != problem.rank:
        raise ValueError(
            f"init must be a model of tk.neural of rank {problem.rank}, not a {init.title} of rank "
            f"{arrays[0].shape[1]}."
        )
    factors = dict(zip(init.as_fitted().layout._fields, arrays))
    places, kept = dict(zip((PER_ENTITY, PER_RELATION), old_rows(init, problem))), {}
    theirs = init.as_fitted().parameters(problem.rank)
    for name, each in model.parameters(problem.rank).items():
        if name not in theirs or (theirs[name].owner, theirs[name].shape) != (
            each.owner,
            each.shape,
        ):
            continue
        if (rows := places.get(each.owner)) is None:
            kept[name] = factors[name]
        else:
            kept[name] = fresh[name].astype(problem.engine.dtype)
            kept[name][rows >= 0] = factors[name][rows[rows >= 0]]
    return kept
