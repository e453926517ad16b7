"""Why a model gives a triple its score."""

from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import one_of, whole_number
from tensorkg.graph.coords import RELATION, is_in
from tensorkg.graph.knowledge_graph import row_coords
from tensorkg.models.base import Model
from tensorkg.scoring.support import support_of
from tensorkg.tasks.arguments import require_model
from tensorkg.tasks.concepts import components_of


def explain(
    model: Model,
    head: Any,
    relation: Any = None,
    tail: Any = None,
    k: int = 10,
    *,
    by: str = "facts",
    known: Any = (),
) -> pd.DataFrame:
    """The k training facts, or components, that most support a triple.

    Give its three labels, or one tuple of them.

    Args:
        by: With "facts", a row is another fact of the head or of the tail. Its `support` estimates
            what it adds to the score, as a fraction of a fact's. With "components", a row is one
            of `concepts`, with its heaviest head, relation and tail. Its `contribution` is its
            exact part of the score.
        known: The facts of a model that was saved without them.

    >>> import tensorkg as tk
    >>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
    >>> explain(model, "Marie Curie", "lived in", "Paris", k=3).columns.tolist()
    ['head', 'relation', 'tail', 'support']
    """
    require_model("explain", model)
    row = head if relation is None and tail is None else (head, relation, tail)
    row = tuple(row) if isinstance(row, pd.Series) else row
    if not isinstance(row, tuple | list) or len(row) < 3 or any(x is None for x in row[:3]):
        raise ValueError("explain takes one triple: its head, its relation and its tail.")
    triple, k = row_coords([row[:3]], model.entities_, model.relations_), whole_number("k", k)
    if one_of("by", by, ("facts", "components")) == "components":
        return _by_components(model, triple, k)
    facts = model.training_index(known).coords
    near = is_in(facts[:RELATION], triple[:RELATION]).any(axis=0)
    facts = facts[:, near & (facts != triple).any(axis=0)]
    with model.scoring() as family:
        support = support_of(family, triple, facts)
    best = np.argsort(-support, kind="stable")[: min(k, np.sum(support > 0))]
    return model.table(facts[:, best], support=support[best])


def _by_components(model: Model, triple: np.ndarray, k: int) -> pd.DataFrame:
    components = components_of(model)
    parts = components.of_triple(triple[:, 0])
    best = np.argsort(-parts, kind="stable")[: min(k, np.count_nonzero(parts))]
    heaviest = np.zeros((3, len(best)), np.int32)
    for place, component in enumerate(best):
        # Of a vector with two signs, the side that the triple's own label is on.
        for axis, vector in enumerate(components.directions(component)):
            heaviest[axis, place] = np.argmax(vector * np.sign(vector[triple[axis, 0]]))
    table = model.table(heaviest, contribution=parts[best])
    table.insert(0, "component", components.names(best))
    return table
