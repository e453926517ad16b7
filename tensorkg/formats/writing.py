"""`tk.write`: a graph or a table of results, as a file."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO

import pandas as pd

from tensorkg.checks import one_of
from tensorkg.files import replacing
from tensorkg.formats import delimited, excel, jsonl, parquet, rdf, tns
from tensorkg.formats.columns import Columns
from tensorkg.formats.names import BY_SUFFIX, COMPRESSORS, suffixes
from tensorkg.formats.source import Origin
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.rows import named_columns

TABLE_WRITERS: dict[str, Callable[[BinaryIO, Columns], None]] = {
    "tsv": partial(delimited.write, sep="\t"),
    "csv": partial(delimited.write, sep=","),
    "parquet": parquet.write,
    "excel": excel.write,
    "jsonl": jsonl.write,
}
_GRAPH_WRITERS = {"ntriples": rdf.write, "tns": tns.write}
SUFFIXES = (".tsv", ".csv", ".parquet", ".xlsx", ".jsonl", ".nt", ".tns")


def write(data: KnowledgeGraph | pd.DataFrame, path: Origin, format: str | None = None) -> None:
    """Write a graph's triples, or a table of results, whole or not at all.

    Args:
        path: A path, "-" for standard output, or a file opened in binary mode.
        format: "tsv", "csv", "parquet", "excel", "jsonl", "ntriples" or "tns". By default the
            extension decides, before any .gz, .bz2 or .xz.
    """
    if not isinstance(data, KnowledgeGraph | pd.DataFrame):
        raise TypeError(f"write takes a graph or a DataFrame, and then a path, not {data!r:.60}.")
    format = written_format(path, format)
    if isinstance(data, KnowledgeGraph) and data.unknown.size and format != "tns":
        warnings.warn(
            f"The graph's {data.unknown.shape[1]:,} unknown cells are not written. Only .tns "
            "holds them.",
            stacklevel=2,
        )
    with output(path) as file:
        if format in TABLE_WRITERS:
            TABLE_WRITERS[format](file, Columns.of(data))
        else:
            _GRAPH_WRITERS[format](file, _as_graph(data, format))


def written_format(path: Origin, format: str | None) -> str:
    if format is not None:
        known = BY_SUFFIX.get(f".{format}".replace("..", "."), format)
        return one_of("format", known, [*TABLE_WRITERS, *_GRAPH_WRITERS])
    if path == "-" or not isinstance(path, str | os.PathLike):
        return "tsv"
    suffix = suffixes(str(path))[0]
    if suffix not in (*SUFFIXES, ".txt", ".tab", ".pq", ".ndjson"):
        raise ValueError(
            f"Cannot tell how to write {path}. End it in one of {', '.join(SUFFIXES)}."
        )
    return BY_SUFFIX.get(suffix, "tsv")


@contextmanager
def output(path: Origin) -> Iterator[BinaryIO]:
    if path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.flush()
    elif isinstance(path, str | os.PathLike):
        with ExitStack() as stack:
            file, packing = stack.enter_context(replacing(path)), suffixes(str(path))[1]
            yield stack.enter_context(COMPRESSORS[packing](file, "wb")) if packing else file
    else:
        yield path


def _as_graph(data: KnowledgeGraph | pd.DataFrame, format: str) -> KnowledgeGraph:
    """A table's triples with their values. In .tns, its scores stand in for those."""
    if isinstance(data, KnowledgeGraph):
        return data
    if not (positions := named_columns(data.columns)):
        raise ValueError(f"{format} holds only triples, and this table has none. Write TSV or CSV.")
    if len(positions) == 3 and format == "tns" and "score" in data:
        positions.append(list(data).index("score"))
    return KnowledgeGraph.from_triples(
        data.iloc[:, positions].set_axis(range(len(positions)), axis=1)
    )
