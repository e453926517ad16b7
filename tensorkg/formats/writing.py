"""`tk.write`: a graph or a table of results, as a file."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from tensorkg.checks import one_of
from tensorkg.files import is_stream, replacing
from tensorkg.formats import delimited, excel, jsonl, parquet, rdf, tns
from tensorkg.formats.columns import Columns
from tensorkg.formats.names import BY_SUFFIX, COMPRESSORS, WRITTEN, format_named, suffixes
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
    if isinstance(data, KnowledgeGraph):
        _warn_of_losses(data, format)
    with output(path) as file:
        if format in TABLE_WRITERS:
            TABLE_WRITERS[format](file, Columns.of(data))
        else:
            _GRAPH_WRITERS[format](file, _as_graph(data, format))


def written_format(path: Origin, format: str | None) -> str:
    if format is not None:
        return one_of("format", format_named(str(format)), WRITTEN)
    if not isinstance(path, str | os.PathLike) or is_stream(path):
        return "tsv"
    suffix = suffixes(str(path))[0].replace(".txt", ".tsv")
    format = BY_SUFFIX.get(suffix)
    if format not in WRITTEN or (format == "excel" and suffix != WRITTEN[format]):
        choices = ", ".join(WRITTEN.values())
        raise ValueError(f"Cannot tell how to write {path}. End it in one of {choices}.")
    return format


@contextmanager
def output(path: Origin) -> Iterator[BinaryIO]:
    if not isinstance(path, str | os.PathLike):
        yield path
    elif path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.flush()
    else:
        with ExitStack() as stack:
            if is_stream(path):
                file: BinaryIO = stack.enter_context(Path(path).open("ab"))
            else:
                file = stack.enter_context(replacing(path))
            packing = suffixes(str(path))[1]
            yield stack.enter_context(COMPRESSORS[packing](file, "wb")) if packing else file


def _warn_of_losses(graph: KnowledgeGraph, format: str) -> None:
    if graph.unknown.size and format != "tns":
        lost = f"{graph.unknown.shape[1]:,} unknown cells are not written. Only .tns holds them."
        warnings.warn(f"The graph's {lost}", stacklevel=3)
    if graph.attributes is not None:
        lost = 'attributes are not written. With literals="entities" they would be triples.'
        warnings.warn(f"The graph's {lost}", stacklevel=3)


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
