"""`tk.read`: any files as one graph."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorkg.checks import one_of
from tensorkg.formats import delimited, excel, jsonl, matlab, openke, parquet, rdf, tns, triples
from tensorkg.formats.header import is_header
from tensorkg.formats.literals import attribute_frame
from tensorkg.formats.lookalikes import lookalikes
from tensorkg.formats.names import RDF, TEXT
from tensorkg.formats.source import Options, Origin, Source, opened
from tensorkg.formats.spread import read_parts
from tensorkg.graph.coords import without_repeats
from tensorkg.graph.knowledge_graph import DUPLICATES, KnowledgeGraph, Labels
from tensorkg.graph.report import FileReport, Report
from tensorkg.graph.spread import SpreadGraph
from tensorkg.graph.statements import Statements

_READERS: dict[str, Callable[[Source], Statements]] = {
    **dict.fromkeys(TEXT, lambda x: triples.statements(delimited.table(x))),
    "excel": lambda x: triples.statements(excel.table(x, partial(is_header, x.options))),
    "parquet": parquet.read,
    "jsonl": jsonl.read,
    "json": jsonl.read_list,
    **dict.fromkeys(RDF, rdf.read),
    "tns": tns.read,
    "mat": matlab.read,
    "openke": openke.read,
}
_TYPED_BY_HAND = (*TEXT, "excel")


def read(
    paths: Origin | Iterable[Origin],
    *,
    format: str | None = None,
    columns: Sequence[str | int] | None = None,
    sep: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    variable: str | None = None,
    first_index: int | None = None,
    literals: str = "drop",
    on_bad_rows: str = "error",
    entities: Labels | None = None,
    relations: Labels | None = None,
    symmetric: Labels = (),
    duplicates: str = "error",
    client: Any = None,
) -> Any:
    """Read one or more files as one graph. Its `report` says what was understood.

    Args:
        paths: Paths, "-" for standard input, or files opened in binary mode.
        format: By default the extension decides, after any .gz, .bz2 or .xz. An unknown one is
            delimited text.
        columns: The head, relation, tail and perhaps value, by name or by position from 0.
        sep: The character between fields. By default the tab, semicolon, comma, bar or space.
        header: Whether the first row holds names. By default, if they are the usual ones.
        skip_rows: How many lines stand above the table.
        quotes: Whether double quotes enclose fields. By default they do, except between tabs
            where some label lacks them.
        encoding: The text's encoding, which is never guessed.
        sheet: A workbook's sheet, if there are several.
        variable: A MATLAB file's array, if there are several.
        first_index: Whether a .tns file counts from 0 or 1. By default from 1, unless it has a 0.
        literals: In RDF, "drop" them, or keep them as "entities" or as "attributes".
        on_bad_rows: "error", or "skip" with a warning that lists each one.
        entities, relations, symmetric, duplicates: As in `KnowledgeGraph.from_triples`.
        client: A `dask.distributed.Client`. Its workers then read Parquet and keep the triples,
            and the result is a `SpreadGraph`. Otherwise it is a `KnowledgeGraph`.
    """
    options = Options(
        format, columns, sep, header, skip_rows, quotes, encoding, sheet, variable, first_index,
        literals, on_bad_rows,
    )  # fmt: skip
    one_of("duplicates", duplicates, DUPLICATES)  # before any file is read
    is_one = (
        isinstance(paths, str | os.PathLike) or hasattr(paths, "read") or hasattr(paths, "columns")
    )
    origins: list[Any] = [paths] if is_one else list(paths)  # type: ignore[arg-type]
    if not origins:
        raise ValueError("There are no files to read.")
    if client is not None:
        spread, files = read_parts(origins, options, client)
        for file in files:
            _warn_of_skipped(file, stacklevel=3)
        return SpreadGraph.from_statements(
            spread, files, entities, relations, symmetric, duplicates
        )
    parts, sources = zip(*map(partial(read_one, options=options), origins))
    if len({x.report.understood.get("first index") for x in sources} - {None}) > 1:
        raise ValueError("Only some of these tensors have an index of 0. Give first_index=.")
    stated = Statements.joined(parts)
    del parts
    graph = KnowledgeGraph.from_statements(stated, entities, relations, symmetric, duplicates)
    if any(source.format in _TYPED_BY_HAND for source in sources):
        _warn_of_lookalikes(graph)
    rows = len(stated.values)
    distinct = without_repeats(stated.coords).shape[1] if graph.symmetric else len(graph)
    report = Report([x.report for x in sources], rows, rows - distinct, len(graph) - distinct)
    described = [literal for source in sources for literal in source.literals]
    return replace(
        graph, report=report, attributes=attribute_frame(described) if described else None
    )


def read_one(origin: Origin, options: Options) -> tuple[Statements, Source]:
    """A file's rows in their order, repeats and all."""
    with opened(origin, options) as source:
        stated = _READERS[source.format](source)
        if source.report.skipped and not (
            len(stated.values) or source.literals or source.report.left_out.get("literals")
        ):
            raise ValueError(f"every row is bad, such as {source.report.skipped[0]}")
    _warn_of_skipped(source.report, stacklevel=4)
    return stated, source


def _warn_of_skipped(report: FileReport, stacklevel: int) -> None:
    if skipped := report.skipped:
        skipped.sort(key=lambda row: int(row.place.split()[-1]))
        count = f"{len(skipped):,} bad row{'s' * (len(skipped) > 1)}"
        lines = "".join(f"\n  {row}" for row in skipped)
        warnings.warn(f"Skipped {count} of {report.name}:{lines}", stacklevel=stacklevel)


def _warn_of_lookalikes(graph: KnowledgeGraph) -> None:
    """Only the user knows whether they are one."""
    if pairs := lookalikes(graph.entities) + lookalikes(graph.relations):
        more = f" So do {len(pairs) - 1:,} more pairs." * (len(pairs) > 1)
        warnings.warn(
            f"The labels {pairs[0][0]!a:.80} and {pairs[0][1]!a:.80} differ only in a kind of "
            f"space, quote, dash or accent, and are kept apart.{more} If they are one, spell "
            "them alike.",
            stacklevel=3,
        )
