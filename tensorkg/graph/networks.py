"""Graphs from NetworkX, and back."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import pandas as pd

from tensorkg.extras import optional
from tensorkg.graph.entity_info import FIELDS, EntityInfo
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.rows import COLUMN_NAMES
from tensorkg.graph.statements import Statements

_LONE_RELATION = "link"


def statements(network: Any, relation: Hashable, value: Hashable) -> Statements:
    """See `KnowledgeGraph.from_networkx`. The entities are the nodes, in their order."""
    if not hasattr(network, "is_multigraph"):
        raise TypeError(f"from_networkx takes a NetworkX graph, not {network!r:.60}.")
    if network.is_multigraph():
        edges = [*iter(network.edges(keys=True, data=True))]  # a view would first count them
    else:
        edges = [(head, tail, 0, data) for head, tail, data in network.edges(data=True)]
    samples = {name: x for *_, data in edges for name, x in data.items()}
    relation = _attribute("relation", relation, COLUMN_NAMES[1], samples)
    value = _attribute("value", value, COLUMN_NAMES[3], samples)
    if relation is not None:
        links = [data.get(relation) for *_, data in edges]
    elif not all(isinstance(key, Integral) for _, _, key, _ in edges):
        links = [key for _, _, key, _ in edges]
    elif texts := [name for name, x in samples.items() if isinstance(x, str)]:
        raise ValueError(
            f"The edges' attribute {texts[0]!r} may be their relation. Name it with relation=, "
            'or give each edge an attribute "relation".'
        )
    else:
        links = [_LONE_RELATION] * len(edges)
    rows = [(head, link, tail) for (head, tail, _, _), link in zip(edges, links)]
    if odd := next((row for row in rows if row[1] is None), None):
        raise ValueError(f"The edge from {odd[0]!r} to {odd[2]!r} has no {relation!r}.")
    stated = Statements.of_rows(rows, [data.get(value, 1) for *_, data in edges])
    return stated.over(vocabulary(network, "entities"), stated.relations)


def node_info(network: Any) -> pd.DataFrame:
    """The nodes' names and types, where they have them as text."""
    columns = {
        field: [x if isinstance(x, str) else None for _, x in network.nodes(data=field)]
        for field in FIELDS
    }
    frame = pd.DataFrame(columns, vocabulary(network, "entities"), dtype=object)
    return frame.dropna(axis=1, how="all")


def multigraph(entities: pd.Index, info: EntityInfo | None, triples: pd.DataFrame) -> Any:
    network = optional("networkx", "to_networkx").MultiDiGraph()
    fields = info.fields if info else {}
    network.add_nodes_from(
        (entity, {field: texts[i] for field, texts in fields.items() if texts[i] is not None})
        for i, entity in enumerate(entities.tolist())
    )
    network.add_edges_from(
        (head, tail, link, {"relation": link, "weight": value})
        for head, link, tail, value in zip(
            *(triples[name].tolist() for name in triples.columns[:4])
        )
    )
    return network


def _attribute(role: str, given: Hashable, usual: Iterable[str], present: dict[Any, Any]) -> Any:
    if given is None:
        folded = {str(name).casefold(): name for name in present}
        return next((folded[name] for name in usual if name in folded), None)
    if given not in present:
        raise ValueError(f"{role}={given!r} is not among the edges' attributes {list(present)}.")
    return given
