"""A graph whose triples are spread over a cluster."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd

from tensorkg.graph.coords import HEAD, TAIL, members, no_coords, pair_keys, without_repeats
from tensorkg.graph.knowledge_graph import ClashError, KnowledgeGraph, Labels
from tensorkg.graph.labels import find, locate, several
from tensorkg.graph.report import FileReport, Report
from tensorkg.graph.statements import Statements
from tensorkg.memory import require_memory
from tensorkg.parts import Parts, each, mapped, total

_BYTES_PER_FACT = 60  # to gather one, and match it to a model


@dataclass(frozen=True, eq=False, repr=False)
class SpreadGraph:
    """What `tk.read(paths, client=client)` gives: the labels here, and the triples on workers.

    It can be fitted any number of times, and given as `known=`.

    Attributes:
        outline: The same graph without its triples.
        parts: Graphs whose labels are positions in the outline's.
    """

    outline: KnowledgeGraph
    parts: Parts

    @classmethod
    def from_statements(
        cls,
        stated: Parts,
        files: list[FileReport],
        entities: Labels | None,
        relations: Labels | None,
        symmetric: Labels,
        duplicates: str,
    ) -> Self:
        """The graph that `KnowledgeGraph.from_statements` would make of the parts, end to end."""
        whole = Statements.of_rows([])
        places: list[list[np.ndarray]] = []  # of each part's entities and relations
        for own in each(stated, lambda part: part._replace(coords=no_coords(), values=np.empty(0))):
            whole = Statements.joined([whole, own]) if places else own
            places.append([x.astype(np.int32) for x in map(find, whole[:2], own[:2])])
        outline = KnowledgeGraph.from_statements(whole, entities, relations)
        labels, count = (outline.entities, outline.relations), stated.workers.count
        final = [x.astype(np.int32) for x in map(find, labels, whole[:2])]
        positions = [pd.RangeIndex(len(x)) for x in labels]
        moves = [partial(_renumbered, *positions, *map(np.take, final, own)) for own in places]
        parts = stated.map(moves).regrouped(partial(_by_pair, count), [_joined] * count)
        rows = total(parts, len)
        repeating = cls(replace(outline, report=Report(files, rows, 0, 0)), parts)
        return repeating.tidied(symmetric, duplicates)

    def tidied(self, symmetric: Labels, duplicates: str) -> Self:
        """See `KnowledgeGraph.tidied`."""
        outline = self.outline.tidied(symmetric, duplicates)
        mirrored = locate(self.relations, several(outline.symmetric), "relation").tolist()
        parts = mapped(self.parts, lambda part: part.tidied(mirrored, duplicates))
        try:
            triples = total(parts, len)
        except ClashError as error:
            head, relation, tail = error.triple
            ends, (link,) = (
                self.entities[[head, tail]].tolist(),
                self.relations[[relation]].tolist(),
            )
            raise ClashError((ends[0], link, ends[1]), error.values) from None
        distinct = triples
        if mirrored:
            distinct = total(self.parts, lambda part: without_repeats(part.coords).shape[1])
        report = replace(
            self.report, merged=self.report.rows - distinct, mirrored=triples - distinct
        )
        return replace(self, outline=replace(outline, report=report), parts=parts)

    @property
    def entities(self) -> pd.Index:
        return self.outline.entities

    @property
    def relations(self) -> pd.Index:
        return self.outline.relations

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.outline.shape

    @property
    def report(self) -> Report:
        assert self.outline.report
        return self.outline.report

    def __len__(self) -> int:
        return self.report.rows - self.report.merged + self.report.mirrored

    def __repr__(self) -> str:
        (n, _, m), count = self.shape, len(self.parts.futures)
        sizes = f"{len(self):,} triples, {n:,} entities, {m:,} relations"
        return f"<SpreadGraph: {sizes}, in {count:,} part{'s' * (count > 1)}>"

    def with_entity_info(self, frame: Any, name: Hashable = None, type: Hashable = None) -> Self:
        """See `KnowledgeGraph.with_entity_info`."""
        return replace(self, outline=self.outline.with_entity_info(frame, name, type))

    def facts_alone(self) -> KnowledgeGraph:
        """The facts, brought here without their values."""
        job = f"Gathering {len(self):,} facts"
        require_memory(_BYTES_PER_FACT * len(self), job, "complete(include_known=True) needs none.")
        facts = np.hstack([*each(self.parts, attrgetter("facts"))])
        return replace(self.outline, coords=facts, values=np.broadcast_to(1.0, facts.shape[1]))


def _renumbered(
    entities: pd.Index, relations: pd.Index, ends: np.ndarray, kinds: np.ndarray, part: Statements
) -> Statements:
    return part.moved(entities, relations, ends, kinds)


def _by_pair(count: int, part: Statements) -> list[Statements]:
    """All the links between two entities go into one piece."""
    heads, tails = part.coords[HEAD], part.coords[TAIL]
    pairs = pair_keys(np.minimum(heads, tails), np.maximum(heads, tails))
    return [
        part._replace(coords=part.coords.take(which, axis=1), values=part.values[which])
        for which in members((pd.util.hash_array(pairs) % count).view(np.int64), count)
    ]


def _joined(*pieces: Statements) -> KnowledgeGraph:
    """With its repeats."""
    return KnowledgeGraph(*Statements.joined(pieces)[:4])
