"""RDF literals as a table of attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.graph.labels import label_text
from tensorkg.memory import require_memory


def attribute_frame(literals: Sequence[tuple[str, str, Any]]) -> pd.DataFrame:
    """A row per entity, and a column per predicate.

    It holds numbers if each entity has at most one there, and otherwise tuples of texts.
    """
    by_name: dict[str, dict[str, dict[Any, None]]] = {}
    for entity, name, value in literals:
        by_name.setdefault(name, {}).setdefault(entity, {})[value] = None
    index = pd.Index([*dict.fromkeys(row[0] for row in literals)], object, name="entity")
    require_memory(
        16 * len(index) * len(by_name),
        f"A table of {len(by_name):,} attributes of {len(index):,} entities",
        'Give literals="entities", or leave out rare predicates.',
    )

    def column(cells: dict[str, dict[Any, None]]) -> pd.Series:
        values = [tuple(each) for each in cells.values()]
        if all(len(x) == 1 and isinstance(x[0], float) for x in values):
            return pd.Series([x[0] for x in values], pd.Index([*cells], object), np.float64)
        texts = [tuple(map(label_text, x)) for x in values]
        return pd.Series(texts, pd.Index([*cells], object), object)

    return pd.DataFrame({name: column(cells) for name, cells in by_name.items()}, index)
