"""OpenKE's folders: two files of labels with their ids, and each split as head, tail, relation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tensorkg.formats.indices import index_columns
from tensorkg.formats.lines import lines_of
from tensorkg.formats.source import OPENKE_FILES, Source, opened
from tensorkg.formats.splitting import split
from tensorkg.formats.table import Table
from tensorkg.graph.coords import no_coords
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.statements import Statements

_BYTES_PER_LABEL = 300


def read(source: Source) -> Statements:
    """A folder gives its training triples: with the others, a fit would have seen its test."""
    if source.path is None:
        raise ValueError("OpenKE's ids need the files beside them. Give a path.")
    if source.path.is_dir():
        others = [name for name in OPENKE_FILES[1:] if (source.path / name).exists()]
        source.report.leave_out("files", others)
        with opened(source.path / OPENKE_FILES[0], source.options) as training:
            return read(replace(training, report=source.report))
    entities, relations = (
        _labels(source, source.path.with_name(f"{kind}2id.txt")) for kind in ("entity", "relation")
    )
    with lines_of(source) as lines:
        table = Table(source, split(source, lines, " ", False), " ")
    count = table.grid.row(0)[0] if len(table) and table.filled(slice(1))[0] == 1 else None
    if count is not None:
        table.drop(np.arange(len(table)) == 0)
        _require_count(count, len(table))
    table.reject(table.filled() != 3, "is not three ids.")
    sizes = len(entities), len(entities), len(relations)
    coords = index_columns(table, range(3), sizes) if len(table) else no_coords()
    source.report.understood["columns"] = "head, tail and relation, as ids"
    return Statements(entities, relations, coords, np.ones(len(table)))


def _labels(source: Source, path: Path) -> pd.Index:
    """In the order of their ids."""
    with opened(path, source.options) as listing, lines_of(listing) as lines:
        texts = "".join(lines.blocks(_BYTES_PER_LABEL)).split("\n")
        rows = [(i, line.rsplit(maxsplit=1)) for i, line in enumerate(texts, 1) if line.strip()]
        if rows and len(rows[0][1]) == 1:
            _require_count(rows.pop(0)[1][0], len(rows))
        labels: list[str | None] = [None] * len(rows)
        for number, (*label, id) in rows:
            if not (label and id.isdecimal() and int(id) < len(rows) and labels[int(id)] is None):
                raise ValueError(f"line {number} is not a label and a new id below {len(rows):,}.")
            labels[int(id)] = label[0].strip()
        if len({*labels}) < len(labels):
            raise ValueError(f"it gives two ids to {pd.Series(labels).mode()[0]!r}.")
        return vocabulary(labels, "labels")


def _require_count(stated: str, count: int) -> None:
    if stated != str(count):
        raise ValueError(f"its first line promises {stated:.40} rows, but {count} follow.")
