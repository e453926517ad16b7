"""A knowledge graph: labels and a sparse n×n×m tensor."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tensorkg.checks import Seed, generator, one_of
from tensorkg.graph import arrays, networks, splitting
from tensorkg.graph.coords import (
    RELATION,
    among,
    group,
    is_in,
    members,
    no_coords,
    repeated,
    require_positions,
    reverse,
    without_repeats,
)
from tensorkg.graph.entity_info import EntityInfo, described
from tensorkg.graph.labels import locate, several, vocabulary
from tensorkg.graph.report import Report
from tensorkg.graph.rows import as_rows
from tensorkg.graph.statements import Statements
from tensorkg.views import first_few, summary_html

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Labels = Iterable[Hashable]
DUPLICATES = ("error", "mean", "sum", "max")


class ClashError(ValueError):
    """One triple has two values."""

    def __init__(self, triple: tuple[Any, Any, Any], values: tuple[float, float]) -> None:
        super().__init__(triple, values)
        self.triple, self.values = triple, values

    def __str__(self) -> str:
        return (
            f"The triple {self.triple} has the values {self.values[0]} and {self.values[1]}. "
            'Combine them with duplicates="mean", "sum" or "max".'
        )


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """An immutable set of triples, each with a value, over fixed entities and relations.

    Make one with `from_triples`, `from_slices`, `from_tensor`, `from_networkx` or `tk.read`.

    >>> graph = KnowledgeGraph.from_triples([("Ada", "knows", "Bo"), ("Bo", "likes", "Cy")])
    >>> graph.shape, len(graph)
    ((3, 3, 2), 2)

    Attributes:
        entities: The entities' labels. Row i of a factor belongs to label i.
        relations: The relations' labels.
        coords: 3×N positions of each triple's head, tail and relation.
        values: The N numbers to fit. A triple is a fact when its value is positive.
        symmetric: The relations that were declared to hold both ways.
        unknown: Positions, as in `coords`, of the cells that are neither true nor false.
        entity_info: The entities' names and types, or None.
        attributes: After `tk.read(literals="attributes")`, a table that `RESCAL` fits too.
        report: After `tk.read`, what it understood, merged and left out.
    """

    entities: pd.Index
    relations: pd.Index
    coords: np.ndarray
    values: np.ndarray
    symmetric: tuple[Hashable, ...] = ()
    unknown: np.ndarray = field(default_factory=no_coords)
    entity_info: EntityInfo | None = None
    attributes: pd.DataFrame | None = None
    report: Report | None = None

    def __post_init__(self) -> None:
        require_positions(self.coords, *self.shape[1:], "coords")
        require_positions(self.unknown, *self.shape[1:], "unknown")
        if self.values.shape != self.coords.shape[1:]:
            raise ValueError("values must have a number per column of coords")
        for array in (self.coords, self.values, self.unknown):
            array.flags.writeable = False

    @classmethod
    def from_triples(
        cls,
        rows: Any,
        values: Any = None,
        *,
        entities: Labels | None = None,
        relations: Labels | None = None,
        symmetric: Labels = (),
        duplicates: str = "error",
    ) -> Self:
        """From tuples, an array or a DataFrame, in the order head, relation, tail.

        Args:
            values: A number per row, or a column's name. By default a fourth column, or else 1.
            entities, relations: The vocabulary and its order. By default, as they appear.
            symmetric: Relations that hold both ways. Missing directions are added.
            duplicates: For a triple with several values: "error", "mean", "sum" or "max".
        """
        stated = Statements.of_rows(rows, values)
        return cls.from_statements(stated, entities, relations, symmetric, duplicates)

    @classmethod
    def from_slices(
        cls,
        matrices: Iterable[Any],
        *,
        entities: Labels | None = None,
        relations: Labels | None = None,
        symmetric: Labels = (),
    ) -> Self:
        """From one n×n SciPy matrix per relation. A 0 is no triple, and NaN is unknown."""
        return cls._from_entries(arrays.slice_entries(matrices), entities, relations, symmetric)

    @classmethod
    def from_tensor(
        cls,
        x: Any,
        *,
        entities: Labels | None = None,
        relations: Labels | None = None,
        symmetric: Labels = (),
    ) -> Self:
        """From a dense or COO array, axes head, tail, relation. 0 is no triple, NaN is unknown."""
        return cls._from_entries(arrays.tensor_entries(x), entities, relations, symmetric)

    @classmethod
    def from_networkx(
        cls,
        network: Any,
        relation: Hashable = None,
        value: Hashable = None,
        *,
        entities: Labels | None = None,
        relations: Labels | None = None,
        symmetric: Labels = (),
        duplicates: str = "error",
    ) -> Self:
        """From a NetworkX graph of any kind. In an undirected one, every relation is symmetric.

        Args:
            relation: The edges' attribute that holds it. By default "relation" or "predicate",
                or else a multigraph's keys, or else one relation called "link".
            value: The attribute that holds it. By default "value", "weight" or "confidence".
        """
        stated = networks.statements(network, relation, value)
        symmetric = symmetric if network.is_directed() else stated.relations
        graph = cls.from_statements(stated, entities, relations, symmetric, duplicates)
        info = networks.node_info(network)
        return graph.with_entity_info(info) if info.size else graph

    @classmethod
    def from_statements(
        cls,
        stated: Statements,
        entities: Labels | None = None,
        relations: Labels | None = None,
        symmetric: Labels = (),
        duplicates: str = "error",
    ) -> Self:
        """Where every constructor and reader ends. Users need one of those."""
        stated = stated.over(
            stated.entities if entities is None else vocabulary(entities, "entities"),
            stated.relations if relations is None else vocabulary(relations, "relations"),
        )
        return cls(*stated[:4], unknown=stated.unknown).tidied(symmetric, duplicates)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.entities), len(self.entities), len(self.relations)

    @property
    def facts(self) -> np.ndarray:
        """The `coords` of the triples whose value is positive."""
        positive = self.values > 0
        return self.coords if positive.all() else self.coords.compress(positive, axis=1)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        n, _, m = self.shape
        more = f", {self.unknown.shape[1]:,} unknown cells" if self.unknown.size else ""
        return f"<KnowledgeGraph: {len(self):,} triples, {n:,} entities, {m:,} relations{more}>"

    def _repr_html_(self) -> str:
        rows = {
            "Triples": f"{len(self):,}",
            "Entities": first_few(self.entities),
            "Relations": first_few(self.relations),
        }
        if (self.values != 1).any():
            rows["Values"] = f"{self.values.min():g} to {self.values.max():g}"
        if self.unknown.size:
            rows["Unknown cells"] = f"{self.unknown.shape[1]:,}"
        if self.entity_info:
            rows["Entities have"] = " and ".join(f"{x}s" for x in self.entity_info.fields)
        return summary_html("KnowledgeGraph", rows)

    def to_frame(self) -> pd.DataFrame:
        """The triples, as the columns head, relation, tail and value, and any names and types."""
        labels = self.entities, self.relations
        table = label_frame(*labels, self.coords, self.entity_info, value=self.values.copy())
        return pd.DataFrame(table)

    def head(self, count: int = 5) -> pd.DataFrame:
        """The first rows of `to_frame`."""
        return self.subset(np.arange(len(self)) < count).to_frame()

    def with_entity_info(self, frame: Any, name: Hashable = None, type: Hashable = None) -> Self:
        """This graph with display names and types. A model that is fitted on it keeps them.

        Args:
            frame: A DataFrame with the entities as its index, or in a column named "entity".
                An entity that it lacks keeps what it had.
            name: The column of names. By default one called "name", if there is one.
            type: The column of types. By default one called "type".

        >>> graph = KnowledgeGraph.from_triples([("Q7186", "born in", "Q270")])
        >>> info = pd.DataFrame({"entity": ["Q7186", "Q270"], "name": ["Marie Curie", "Warsaw"]})
        >>> graph.with_entity_info(info).to_frame()
            head relation  tail  value    head_name tail_name
        0  Q7186  born in  Q270    1.0  Marie Curie    Warsaw
        """
        info = EntityInfo.of(frame, self.entities, name, type)
        return replace(self, entity_info=info.over(self.entity_info))

    def to_slices(self) -> list["csr_array"]:
        """One n×n matrix per relation, with heads as rows. Unknown cells hold NaN."""
        from scipy.sparse import csr_array

        n, _, m = self.shape
        heads, tails, relations = np.hstack([self.coords, self.unknown])
        values = np.append(self.values, np.full(self.unknown.shape[1], np.nan))
        parts = members(relations, m)
        return [csr_array((values[i], (heads[i], tails[i])), shape=(n, n)) for i in parts]

    def to_networkx(self) -> Any:
        """A `MultiDiGraph` whose edges have their relation as the key, and as an attribute.

        The values are the edges' `weight`, and names and types are attributes of the nodes.
        """
        return networks.multigraph(self.entities, self.entity_info, self.to_frame())

    def split(
        self,
        valid: float = 0.05,
        test: float = 0.05,
        relations: Labels | None = None,
        by: str = "triple",
        random_state: Seed = None,
    ) -> tuple[Self, Self, Self]:
        """Training, validation and test graphs over this vocabulary. Training keeps every label.

        Args:
            valid, test: A share of the triples (a float below 1) or a count (an integer).
            relations: Hold out triples of these relations only. Shares then refer to them.
            by: "triple", or "pair" to move all the links between two entities together.
        """
        if isinstance(relations, float):
            raise TypeError("split takes two sizes, valid and test. Training gets the rest.")
        eligible = np.ones(len(self), bool) if relations is None else self.has_relation(relations)
        together = self.has_relation(self.symmetric)
        units = splitting.units(self.coords, together, one_of("by", by, ("triple", "pair")))
        parts = splitting.assign(self.coords, units, eligible, valid, test, generator(random_state))
        train, held_valid, held_test = (self.subset(parts == part) for part in range(3))
        return replace(train, unknown=self.unknown), held_valid, held_test

    def with_unknown(self, rows: Any) -> Self:
        """This graph with more unknown cells, which a fit leaves out: a graph's triples, or rows.

        Any that were triples no longer are.

        >>> graph = KnowledgeGraph.from_triples([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
        >>> graph.with_unknown([("Ada", "knows", "Cy"), ("Bo", "knows", "Cy")])
        <KnowledgeGraph: 1 triples, 3 entities, 1 relations, 2 unknown cells>
        """
        rows = rows.to_frame() if isinstance(rows, KnowledgeGraph) else rows
        return self.hiding(row_coords(rows, self.entities, self.relations))

    def hiding(self, coords: np.ndarray) -> Self:
        """`with_unknown`, for positions. In a symmetric relation both directions are hidden."""
        mirrored = self.has_relation(self.symmetric, coords)
        hidden = without_repeats(np.hstack([self.unknown, coords, reverse(coords[:, mirrored])]))
        return replace(self.subset(~among(self.coords, hidden)), unknown=hidden)

    @classmethod
    def _from_entries(
        cls,
        entries: arrays.Entries,
        entities: Labels | None,
        relations: Labels | None,
        symmetric: Labels,
    ) -> Self:
        labels = (
            _axis_labels(entities, entries.n, "entities"),
            _axis_labels(relations, entries.m, "relations"),
        )
        stated = Statements.of_cells(*labels, entries.coords, entries.values)
        return cls.from_statements(stated, symmetric=symmetric)

    def subset(self, which: np.ndarray) -> Self:
        """The triples where `which` is true, over the same vocabulary."""
        coords, values = self.coords.compress(which, axis=1), self.values[which]
        return replace(self, coords=coords, values=values, unknown=no_coords(), report=None)

    def has_relation(self, relations: Labels, coords: np.ndarray | None = None) -> np.ndarray:
        """Which of the graph's triples, or of these coords, have one of these relations."""
        wanted = locate(self.relations, several(relations), "relation")
        return is_in((self.coords if coords is None else coords)[RELATION], wanted)

    def tidied(self, symmetric: Labels, duplicates: str) -> Self:
        """Mirror the symmetric relations, and keep each triple once, where it first stood."""
        one_of("duplicates", duplicates, DUPLICATES)
        symmetric = tuple(several(symmetric))
        graph = self._merge(self.coords, self.values, duplicates)
        if symmetric:
            mirror = graph.subset(graph.has_relation(symmetric))
            coords = np.hstack([graph.coords, reverse(mirror.coords)])
            # Both directions given with one value are one statement, which "sum" must not double.
            graph = replace(graph, symmetric=symmetric)._merge(
                coords, np.append(graph.values, mirror.values), duplicates, repeats_add=False
            )
        if not self.unknown.size:
            return graph
        # A cell is no longer unknown if another file states it, or its mirror does.
        unknown = self.unknown.compress(~among(self.unknown, graph.coords), axis=1)
        return replace(graph, unknown=without_repeats(unknown))

    def _merge(
        self, coords: np.ndarray, values: np.ndarray, duplicates: str, repeats_add: bool = True
    ) -> Self:
        if not (places := repeated(coords)).size:
            return replace(self, coords=coords, values=np.require(values, requirements=["C", "O"]))
        (groups, first), given = group(coords.take(places, axis=1)), values[places]
        merged = given[first]
        clash = np.flatnonzero(given != merged[groups])
        if duplicates != "error":
            changed = groups if repeats_add and duplicates == "sum" else groups[clash]
            combined = pd.Series(given).groupby(groups).agg(duplicates).to_numpy()
            merged[changed] = combined[changed]
        elif len(clash):
            triple = label_frame(self.entities, self.relations, coords[:, places[clash[:1]]])
            both = float(merged[groups[clash[0]]]), float(given[clash[0]])
            raise ClashError(next(triple.itertuples(index=False, name=None)), both)
        kept, dropped = np.ones(len(values), bool), np.delete(places, first)
        kept[dropped] = False
        values = values[kept]
        values[places[first] - dropped.searchsorted(places[first])] = merged
        coords = coords[np.broadcast_to(kept, coords.shape)].reshape(3, -1)
        return replace(self, coords=coords, values=values)


def label_frame(
    entities: pd.Index,
    relations: pd.Index,
    coords: np.ndarray,
    info: EntityInfo | None = None,
    others: Mapping[str, np.ndarray] = {},
    /,
    **columns: Any,
) -> pd.DataFrame:
    """Positions back as the columns head, relation and tail, then `columns`, `others` and `info`.

    `others` are columns of entities' positions, where −1 is none.
    """
    heads, tails, links = coords
    table = {
        "head": entities[heads],
        "relation": relations[links],
        "tail": entities[tails],
    } | columns
    for name, places in others.items():
        table[name] = pd.Index(np.append(entities.to_numpy(object), [None])[places], object)
    return described(table, info, {"head": heads, "tail": tails, **others})


def row_coords(rows: Any, entities: pd.Index, relations: pd.Index) -> np.ndarray:
    """Rows of labels as positions, in their order. Every label must be known."""
    heads, links, tails, _ = as_rows(rows)
    ends = [locate(entities, labels, "entity") for labels in (heads, tails)]
    return np.array([*ends, locate(relations, links, "relation")], np.int32)


def _axis_labels(given: Labels | None, size: int, name: str) -> pd.Index:
    labels = vocabulary(range(size) if given is None else given, name)
    if len(labels) != size:
        raise ValueError(f"{name}= has {len(labels):,} labels, but the tensor has {size:,} {name}.")
    return labels
