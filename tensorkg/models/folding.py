"""A fitted model's factors in its solver's terms, with rows to fit for new entities."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Engine, Form, Term
from tensorkg.engines.cells import Cells
from tensorkg.models.attributes import ATTRIBUTE_POWER
from tensorkg.solvers.fold_in import Newcomers, fold_by_gradients
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import SGD

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_LEAST_SAMPLE = 4000
_START = 0.01  # the size of the random rows that gradient steps start from


class Folding(NamedTuple):
    """`factors` are in the layout of `factors_` and the solver's units, with new rows of 0."""

    engine: Engine
    new: Newcomers
    factors: list[Array]
    profile: Profile
    rng: np.random.Generator


def folded_factors(
    model: "Model", facts: np.ndarray, coords: np.ndarray, values: np.ndarray, count: int
) -> list[np.ndarray]:
    """The entities' factors for `count` entities, given triples that each have a new one."""
    (first, m), scale = (len(model.entities_), len(model.relations_)), model.value_scale_
    attributes = {} if model.attributes_ is None else {"attributes": ATTRIBUTE_POWER}
    profile, rng = Profile({**model.powers, **attributes}, scale), np.random.default_rng(0)
    links = Cells((count, count, m), coords, values / scale, np.ones(len(values)))
    # Gradient steps are noisy unless the sample is as large as the links.
    size = max(_LEAST_SAMPLE, len(values) * (not model.solver_.squares_errors))
    sample = facts.take(rng.choice(facts.shape[1], min(size, facts.shape[1]), replace=False), 1)
    ones = np.ones(sample.shape[1])
    sampled = Cells(
        links.shape, sample, ones * model.mean_value_ / scale, ones * facts.shape[1] / len(ones)
    )
    split, old = model.entity_factors(), model.checked_factors()
    with model.scoring() as family:
        engine, unit = family.engine, profile.unit
        factors = [engine.array(factor if unit == 1 else factor / unit) for factor in old]
        factors[:split] = [_extended(engine, factor, count) for factor in factors[:split]]
        folding = Folding(engine, Newcomers(first, links, sampled), factors, profile, rng)
        model.as_fitted().fold(folding)
        grown = [engine.to_numpy(factor) for factor in factors[:split]]
    if unit != 1:  # the old rows must not even be rounded
        grown = [np.vstack([before, after[first:] * unit]) for before, after in zip(old, grown)]
    return grown


def _extended(engine: Engine, factor: Array, count: int) -> Array:
    longer = engine.empty((count, factor.shape[1]))
    engine.map_rows(lambda rows: [rows], [factor], out=longer[: len(factor)])
    longer[len(factor) :] = 0
    return longer


def by_gradients(model: "Model", folding: Folding, relations: Array, terms: Sequence[Term]) -> None:
    """`relations` and `terms` are as in a `Learner`'s table and `Form`."""
    (engine, new, factors, _, rng), split = folding, model.entity_factors()
    assert isinstance(model.solver_, SGD)
    entities = engine.array(engine.backend.stack(factors[:split], 1))
    entities[new.first :] = engine.array(rng.normal(0, _START, entities[new.first :].shape))
    tables, form = [entities, engine.array(relations)], Form(terms, model.paired)
    learn = partial(engine.learner, tables, form)
    fold_by_gradients(engine, new, tables, learn, model.solver_.recipe(), rng)
    for block in range(split):
        factors[block][new.first :] = entities[new.first :, block]
