"""Graphs, their attributes and their rules from files, and graphs back to them."""

import csv
import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
import pandas as pd

from tensorkg.checks import whole_number
from tensorkg.files import FilePath
from tensorkg.graph import delimited
from tensorkg.graph.knowledge_graph import KnowledgeGraph, Labels
from tensorkg.graph.rows import Rows
from tensorkg.graph.rules import Rule

Parsed = TypeVar("Parsed")

# Formats that would pass for delimited text and give a wrong graph, or a puzzling error.
_OTHER_FORMATS = {
    ".nt", ".nq", ".ttl", ".n3", ".rdf", ".owl", ".tns", ".mat", ".json", ".jsonl",
    ".parquet", ".xlsx", ".xls", ".zip", ".tar", ".bz2", ".xz", ".tkg",
}  # fmt: skip


def read(
    paths: FilePath | Iterable[FilePath],
    *,
    columns: Sequence[str | int] | None = None,
    sep: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    entities: Labels | None = None,
    relations: Labels | None = None,
    symmetric: Labels = (),
    duplicates: str = "error",
) -> KnowledgeGraph:
    """Read one or more files of delimited text, plain or gzip, as one graph. Labels are text.

    Args:
        columns: The head, relation, tail and perhaps value, by name or by position from 0.
        sep: The character between fields. By default the tab, semicolon, comma, bar or space.
        header: Whether the first row holds names. By default, if they are the usual ones.
        skip_rows: How many lines stand above the table.
        quotes: Whether double quotes enclose fields. By default they do, except between tabs
            where some label lacks them.
        encoding: The text's encoding, which is never guessed.
        entities, relations, symmetric, duplicates: As in `KnowledgeGraph.from_triples`.
    """
    options = text_options(sep, header, columns, skip_rows, quotes)
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise ValueError("There are no files to read.")
    return KnowledgeGraph.from_triples(
        as_frame([read_rows(path, options, encoding) for path in paths]),
        entities=entities,
        relations=relations,
        symmetric=symmetric,
        duplicates=duplicates,
    )


def read_attributes(
    path: FilePath,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table for `RESCAL.fit(attributes=)`: a header, and then a row per entity.

    The column named "entity", or else the first, holds the entities, as text like those that
    `read` gives. The keywords are those of `read`.
    """
    options = text_options(sep, True, None, skip_rows, quotes)
    return _parse_file(path, delimited.parse_attributes, options, encoding)


def read_entity_info(
    path: FilePath,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table for `with_entity_info`. It is as in `read_attributes`, but all text."""
    options = text_options(sep, True, None, skip_rows, quotes)
    return _parse_file(path, partial(delimited.parse_attributes, numbers=False), options, encoding)


def read_rules(
    path: FilePath,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool = True,
    encoding: str = "utf-8",
) -> list[Rule]:
    """Read a list for `rules=`, from lines such as `inverse,parent of,child of`.

    A line that starts with # is a comment. The keywords are those of `read`.
    """
    options = text_options(sep, None, None, skip_rows, quotes)
    return _parse_file(path, delimited.parse_rules, options, encoding)


def read_rows(path: FilePath, options: delimited.TextOptions, encoding: str = "utf-8") -> Rows:
    return _parse_file(path, delimited.parse, options, encoding)


def text_options(
    sep: str | None,
    header: bool | None,
    columns: Sequence[str | int] | None,
    skip_rows: int,
    quotes: bool | None,
) -> delimited.TextOptions:
    if columns is not None and (
        isinstance(columns, str) or len(columns) not in (3, 4) or len(set(columns)) < len(columns)
    ):
        raise ValueError(f"columns= takes head, relation, tail and perhaps value, not {columns!r}.")
    sep = "\t" if sep == r"\t" else sep  # as it is typed in a shell
    if sep is not None and len(sep) != 1:
        raise ValueError(f"sep= takes one character, not {sep!r}.")
    for name, choice in (("header", header), ("quotes", quotes)):
        if choice is not None and not isinstance(choice, bool):
            raise ValueError(f"{name}= takes True, False or None, not {choice!r}.")
    skip_rows = whole_number("skip_rows", skip_rows, least=0)
    return delimited.TextOptions(sep, header, columns, skip_rows, quotes)


def _parse_file(
    path: FilePath,
    parse: Callable[[str, delimited.TextOptions], Parsed],
    options: delimited.TextOptions,
    encoding: str,
) -> Parsed:
    file = Path(path).expanduser()
    zipped = file.suffix.lower() == ".gz"
    suffix = (file.with_suffix("") if zipped else file).suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path}: cannot read {suffix} files. Save it as TSV or CSV.")
    not_text = f"{path} is not {encoding} text. Name its encoding with encoding=."
    not_text += "" if zipped else " A gzip file's name must end in .gz."
    try:
        with (gzip.open if zipped else open)(file, "rt", encoding=encoding) as lines:
            text = lines.read().replace("\ufeff", "")
    except UnicodeError:
        raise ValueError(not_text) from None
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not a known encoding.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}.") from None
    if "\0" in text:
        raise ValueError(f"{not_text} Text cannot hold NUL characters.")
    try:
        return parse(text, options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def as_frame(parts: list[Rows]) -> pd.DataFrame:
    """The rows of several files, end to end."""
    filled = [p._replace(values=np.ones(len(p.heads))) if p.values is None else p for p in parts]
    columns = [np.concatenate(column) for column in zip(*filled)]
    return pd.DataFrame({i: pd.Series(x, dtype=x.dtype, copy=False) for i, x in enumerate(columns)})


def write_tsv(graph: KnowledgeGraph, file: BinaryIO) -> None:
    """Write a graph that came from `read`, under a header, so that it reads back the same."""
    frame = graph.to_frame()
    if (graph.values == 1).all():
        frame = frame.drop(columns="value")
    labels = "".join(map(str, [*graph.entities, *graph.relations]))
    plain = not any(mark in labels for mark in '\t\n"')
    frame.to_csv(
        file,
        sep="\t",
        index=False,
        lineterminator="\n",
        quoting=csv.QUOTE_NONE if plain else csv.QUOTE_NONNUMERIC,
    )
