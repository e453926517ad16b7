"""New entities for a fitted model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tensorkg.checks import require_finite_model
from tensorkg.graph.coords import HEAD, RELATION, among, group, loop_counts, reverse
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import (
    LabelTypeError,
    UnknownLabelError,
    find,
    label_index,
    unknown_label,
)
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.folding import folded_factors
from tensorkg.tasks.arguments import require_model


def fold_in(model: Model, rows: Any, *, known: Any = ()) -> Model:
    """A copy of the model that also knows the new entities in these triples, without a refit.

    Their vectors are fitted by the model's own objective, and all else stays as it is. An entity
    of the vocabulary that no training fact has counts as new. All the triples become known facts,
    but one between two old entities changes no vector.

    Args:
        rows: A graph, whose names and types are kept, or rows of triples.
        known: The facts of a model that was saved without them.

    >>> import tensorkg as tk
    >>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
    >>> larger = fold_in(model, [("Ada", "worked with", "Marie Curie")])
    >>> len(larger.entities_) - len(model.entities_)
    1
    """
    facts, graph = require_model("fold_in", model).training_index(known), inputs.as_graph(rows)
    coords, values, entities = _triples(model, graph)
    old = np.zeros(len(entities), bool)
    old[: facts.n] = facts.degrees() > 0
    coords, values = _anchored(coords, values, old, entities)

    # The solvers fit the last rows: first those of new labels, then stand-ins for unused ones.
    new = np.flatnonzero((np.bincount(coords[:RELATION].ravel(), minlength=len(old)) > 0) & ~old)
    added, unused = new[new >= facts.n], new[new < facts.n]
    count, links = facts.n + len(added), ~old[coords[:RELATION]].all(axis=0)
    linking = _renumbered(coords[:, links], np.append(added, unused), facts.n)
    grown = folded_factors(model, facts.coords, linking, values[links], facts.n + len(new))
    for factor in grown:
        require_finite_model(factor[facts.n :])
        factor[unused] = factor[count:]

    stated, fresh = _renumbered(coords, added, facts.n), values > 0
    if not links.all():
        fresh &= ~among(stated, facts.coords)
    stated = stated.compress(fresh, axis=1)
    entities = entities.delete(np.setdiff1d(np.arange(facts.n, len(entities)), added))
    info = model.entity_info_ and model.entity_info_.padded(count)
    if graph.entity_info:
        info = graph.entity_info.taken(find(graph.entities, entities)).over(info)
    return model.altered(
        factors_=type(model.factors_)(*(f[:count] for f in grown), *model.factors_[len(grown) :]),
        entities_=entities,
        entity_info_=info,
        facts_=None if model.facts_ is None else np.hstack([model.facts_, stated]),
        fact_count_=model.fact_count_ + stated.shape[1],
        reflexive_=model.reflexive_ | (loop_counts(stated, facts.m) > 0),
        relative_error_=None,
    )


def _renumbered(coords: np.ndarray, entities: np.ndarray, first: int) -> np.ndarray:
    """With these entities numbered from `first` on."""
    numbers = np.arange(max(coords.max(), entities.max(initial=0)) + 1, dtype=np.int32)
    numbers[entities] = first + np.arange(len(entities))
    return np.vstack([numbers[coords[:RELATION]], coords[RELATION]])


def _triples(model: Model, graph: KnowledgeGraph) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """The coords and values, with any symmetric relation's mirrored, and the larger vocabulary."""
    if (strange := find(model.relations_, graph.relations)[graph.coords[RELATION]] < 0).any():
        (label,) = graph.relations[graph.coords[RELATION][strange][:1]].tolist()
        problem = f"{unknown_label(model.relations_, label, 'relation')} A new one needs a new fit."
        if strange.all():
            raise UnknownLabelError(problem)
        warnings.warn(f"Left out {strange.sum():,} of the triples. {problem}", stacklevel=3)
        graph = graph.subset(~strange)
    entities = model.entities_
    if len(strangers := graph.entities[find(entities, graph.entities) < 0]):
        is_text = isinstance(entities[0], str)
        for label in [x for x in strangers.tolist() if isinstance(x, str) != is_text][:1]:
            slip = unknown_label(entities, label, "entity")
            if isinstance(slip, LabelTypeError):
                raise slip
        entities = label_index(np.append(entities.to_numpy(object), strangers.to_numpy(object)))
    coords, values = inputs.matched(graph, graph.coords, entities, model.relations_), graph.values
    if (mirrored := model.symmetric_[coords[RELATION]]).any():
        coords = np.hstack([coords, reverse(coords[:, mirrored])])
        first = group(coords)[1]
        coords, values = coords.take(first, axis=1), np.append(values, values[mirrored])[first]
    return coords, values, entities


def _anchored(
    coords: np.ndarray, values: np.ndarray, old: np.ndarray, entities: pd.Index
) -> tuple[np.ndarray, np.ndarray]:
    """Without the triples of new entities that no chain of links joins to an old one."""
    ends = np.where(old[coords[:RELATION]], len(old), coords[:RELATION])  # the old count as one
    if (ends == len(old)).all():
        raise ValueError(
            "These triples have no new entity. To learn new facts of old ones, fit again, with "
            "this model as init."
        )
    paths = coo_array((np.ones(len(values)), tuple(ends)), (len(old) + 1,) * 2)
    islands = connected_components(paths, directed=False)[1]
    adrift = islands[ends[HEAD]] != islands[-1]
    if not adrift.any():
        return coords, values
    example = entities[coords[HEAD][adrift][:1]].tolist()[0]
    problem = f"no link to an entity that the model knows, such as {example!r}"
    if (ends[:, ~adrift] == len(old)).all():
        raise ValueError(f"The new entities have {problem}.")
    count = len(np.unique(ends[:, adrift]))
    warnings.warn(f"Left out {count:,} of the new entities, which have {problem}.", stacklevel=3)
    return coords[:, ~adrift], values[~adrift]
