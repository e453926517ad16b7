"""Which entities or relations are alike, and which entities may be duplicates."""

from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import one_of
from tensorkg.graph.coords import HEAD, RELATION
from tensorkg.graph.entity_info import described
from tensorkg.models.base import Model
from tensorkg.models.questions import answer_count, positions_of
from tensorkg.scoring.duplicates import likely_duplicates
from tensorkg.scoring.nearest import nearest
from tensorkg.tasks.arguments import chosen, require_link_model, require_model


def similar(
    model: Model,
    entity: Any = None,
    k: int = 10,
    *,
    relation: Any = None,
    by: str | None = None,
    candidates: Any = None,
    known: Any = (),
) -> pd.DataFrame:
    """The k nearest to an entity or a relation or, given neither, the k likeliest duplicates.

    The columns are `entity` or `relation`, `other` and `similarity`. Entities of different types
    are not compared.

    Args:
        entity, relation: A label, or a list of them.
        by: "cosine" of the vectors, or "duplicate", a figure from 0 to 1 that also finds the halves
            of an entity that share no link. It adds the column `shared_links`.
        candidates: The only labels to consider as the nearest, whatever their type.
        known: For duplicates, the facts of a model that was saved without them.

    >>> import tensorkg as tk
    >>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
    >>> similar(model, "Marie Curie", k=3).columns.tolist()
    ['entity', 'other', 'similarity']
    """
    require_model("similar", model)
    if entity is not None and relation is not None:
        raise ValueError("Give an entity or a relation, not both.")
    axis, given = (HEAD, entity) if relation is None else (RELATION, relation)
    usual = "duplicate" if given is None else "cosine"
    by = usual if by is None else one_of("by", by, ("cosine", "duplicate"))
    if by == "cosine" and given is None:
        raise ValueError("For the nearest by cosine, give an entity or a relation.")
    if by == "duplicate" and (relation is not None or candidates is not None):
        raise ValueError("Duplicates are sought among all the entities: no relation or candidates.")
    if by == "duplicate" and not model.bilinear:
        raise ValueError(
            f"Finding duplicates needs a bilinear model, such as SimplE. With {model.title}, give "
            "an entity to list its nearest by cosine."
        )

    labels, kind = model.vocabulary(axis)
    types, info = (None, None) if axis == RELATION else (model.entity_types(), model.entity_info_)
    asked = None if given is None else np.atleast_1d(positions_of(model, axis, given))
    k = answer_count(k, *([len(labels) ** 2] if asked is None else [len(labels), len(asked)]))
    with model.scoring() as family:
        if asked is None or by == "duplicate":
            require_link_model(model)
            facts = model.training_index(known).coords
            found, shared = likely_duplicates(family, facts, types, asked, k)
            figures = {"similarity": found.values, "shared_links": shared}
        else:
            found = nearest(family, axis, asked, chosen(model, axis, candidates), types, k)
            figures = {"similarity": found.values}
    places = {kind: found.rows, "other": found.columns}
    return described({name: labels[x] for name, x in places.items()} | figures, info, places)
