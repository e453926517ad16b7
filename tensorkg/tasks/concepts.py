"""What a model's components stand for."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import require_finite_model, whole_number
from tensorkg.graph.coords import AXES, HEAD, RELATION, TAIL
from tensorkg.graph.labels import is_one, label_index
from tensorkg.models.base import Model
from tensorkg.scoring.components import Components
from tensorkg.tasks.arguments import require_model
from tensorkg.views import Table

_NEGLIGIBLE = 1e-6  # of a vector of length 1


def concepts(model: Model, k: int = 5, components: Any = None) -> pd.DataFrame:
    """The k heaviest heads, relations and tails of each component, the strongest first.

    A component is the outer product of three vectors, and the model is their sum. Non-negative
    ones are the easiest to read. With one relation, the others are the SVD of the fitted matrix.

    A row has a `component`, its `strength` (its norm), a `role`, a `label`, and that label's
    `weight` in a vector of length 1.

    Args:
        components: How many to list, or a list of them. By default all or, for RESCAL and ASALSAN,
            as many as the rank. There a component (i, j) links group i to group j.

    >>> import tensorkg as tk
    >>> rows = [("Merkel", "leads", "Germany"), ("Bach", "plays", "organ")]
    >>> rows.append(("Liszt", "plays", "organ"))
    >>> model = tk.CP(2, tk.ALS(nonnegative=True), random_state=0).fit(rows)
    >>> concepts(model, k=1)["label"].tolist()[3:]
    ['Merkel', 'leads', 'Germany']
    """
    found, k = components_of(require_model("concepts", model)), whole_number("k", k)
    strengths, rows = found.strengths(), []
    for component in listed(model, found, components):
        directions = found.directions(component)
        for axis in (HEAD, RELATION, TAIL):
            sizes = abs(directions[axis])
            least = max(np.partition(sizes, -min(k, len(sizes)))[-min(k, len(sizes))], _NEGLIGIBLE)
            heavy = np.flatnonzero(sizes >= least)
            heavy = heavy[np.argsort(-sizes[heavy], kind="stable")[:k]]
            rows += [(component, axis, place, directions[axis][place]) for place in heavy]
    which, axes, places = np.array([row[:3] for row in rows], int).reshape(-1, 3).T
    entities = np.where(axes == RELATION, -1, places)
    labels = np.empty(len(rows), object)
    for vocabulary, own in ((model.entities_, entities >= 0), (model.relations_, entities < 0)):
        labels[own] = vocabulary[places[own]].to_numpy(object)
    info = model.entity_info_.taken(entities).fields if model.entity_info_ else {}
    return Table(
        {
            "component": found.names(which),
            "strength": strengths[which],
            "role": np.array(AXES, object)[axes],
            "label": label_index(labels),
            "weight": np.array([row[3] for row in rows]),
            **{field: pd.Index(texts, object) for field, texts in info.items()},
        }
    )


def components_of(model: Model) -> Components:
    with model.scoring() as family:
        components = family.components()
        require_finite_model(*components.factors)
        is_matrix = len(model.relations_) == 1 and not model.solver_.nonnegative
        return components.singular() if is_matrix else components


def listed(model: Model, found: Components, wanted: Any) -> np.ndarray:
    """The positions of the components that a user names, or of the strongest so many."""
    strengths = found.strengths()
    order = np.argsort(-strengths, kind="stable")
    if wanted is None or isinstance(wanted, Integral):
        usual = model.factors_[0].shape[1] if found.paired else len(order)
        count = usual if wanted is None else whole_number("components", wanted)
        return order[: min(count, np.count_nonzero(strengths))]
    places = dict(zip(found.names(order), order))
    if is_one(wanted, places):
        wanted = [wanted]
    for name in (wanted := [tuple(x) if isinstance(x, list) else x for x in wanted]):
        if name not in places:
            raise ValueError(
                f"There is no component {name!r}. They run from {min(places)} to {max(places)}."
            )
    return np.array([places[name] for name in dict.fromkeys(wanted)], int)
