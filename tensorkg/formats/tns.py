"""The .tns format of FROSTT and SPLATT: a line per cell, with its indices from 1 and its value.

It knows no labels. Ours stand in comments at the top, which other programs skip.
"""

import json
import re
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from tensorkg.formats.columns import write_lines
from tensorkg.formats.indices import index_columns
from tensorkg.formats.lines import lines_of
from tensorkg.formats.source import Source
from tensorkg.formats.splitting import split
from tensorkg.formats.table import SAMPLE, Table
from tensorkg.graph.coords import MAX_LABELS, RELATION, no_coords
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.label_json import label_from_json, labels_to_json
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.statements import Statements

_LABEL = re.compile(r"# tensorkg (entity|relation|entities|relations) (.*)")


def read(source: Source) -> Statements:
    comments: list[str] = []
    with lines_of(source, source.options.skip_rows) as lines:
        table = Table(source, split(source, lines, " ", False, comments), " ")
    coords, values = _cells(table) if len(table) else (no_coords(), np.empty(0))
    given = _vocabularies(comments)
    first = 1 if given else source.options.first_index
    first = int(coords.min(initial=1) > 0) if first is None else first
    if coords.min(initial=1) < first:
        raise ValueError("it has an index of 0, but is to count from 1.")
    coords -= first
    sizes = (int(part.max(initial=-1)) + 1 for part in (coords[:RELATION], coords[RELATION]))
    labels = given or [pd.RangeIndex(size) for size in sizes]
    if given and (coords.max(axis=1, initial=-1) >= [len(given[i]) for i in (0, 0, 1)]).any():
        raise ValueError("it has an index that its comments give no label.")
    source.report.understood |= {
        "axes": "head, tail and relation",
        "first index": first,
        "labels": "from its comments" if given else "0, 1, 2, …",
    }
    return Statements.of_cells(labels[0], labels[1], coords, values)


def _cells(table: Table) -> tuple[np.ndarray, np.ndarray]:
    filled = table.filled()
    if (usual := int(np.median(filled[SAMPLE]) + 0.5)) != 4:
        raise ValueError(
            f"its lines have {usual} fields, as a {usual - 1}-way tensor's do. A graph is "
            "three-way: a line holds the head, tail and relation, and then the value."
        )
    table.reject(filled != 4, "is not three indices and a value.")
    unknown = table.grid.matching(3, "(?i)^nan$")
    values = table.numbers(3, gaps=unknown)
    lines = table.grid.lines
    coords = index_columns(table, range(3), (MAX_LABELS,) * 3)
    return coords, values if len(lines) == len(table) else values[np.isin(lines, table.grid.lines)]


def _vocabularies(comments: list[str]) -> list[pd.Index]:
    """Those that `write` gave, if any."""
    found: dict[str, list[str]] = {}
    for match in filter(None, map(_LABEL.fullmatch, comments)):
        found.setdefault(match[1], []).append(match[2])

    def labels(one: str, many: str) -> pd.Index:
        try:
            if many in found:
                return vocabulary(range(int(found[many][0])), many)
            return vocabulary([label_from_json(json.loads(x)) for x in found.get(one, ())], many)
        except (ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"the {many} in its comments are damaged: {error}") from None

    return [labels("entity", "entities"), labels("relation", "relations")] if found else []


def write(file: BinaryIO, graph: KnowledgeGraph) -> None:
    axes = (graph.entities, "entity", "entities"), (graph.relations, "relation", "relations")
    for labels, one, many in axes:
        if labels.dtype.kind == "i" and labels.equals(pd.RangeIndex(len(labels))):
            lines = [f"{many} {len(labels)}"]
        else:
            lines = [f"{one} {json.dumps(label)}" for label in labels_to_json(labels)]
        file.writelines(f"# tensorkg {line}\n".encode() for line in lines)
    heads, tails, links = map(pa.array, np.hstack([graph.coords, graph.unknown]) + 1)
    values = pa.array(np.append(graph.values, np.full(graph.unknown.shape[1], np.nan)))
    write_lines(file, [heads, " ", tails, " ", links, " ", values])
