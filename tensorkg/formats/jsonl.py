"""JSON Lines, and a JSON list. A row is an object with named fields, or a list."""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.formats import records
from tensorkg.formats.columns import Columns, write_lines
from tensorkg.formats.header import is_header
from tensorkg.formats.lines import Lines, lines_of
from tensorkg.formats.source import Source
from tensorkg.graph.label_json import label_from_json, label_to_json
from tensorkg.graph.labels import label_array
from tensorkg.graph.statements import Statements

_BYTES_PER_ROW, _TIMES_ITS_SIZE, _SAMPLE = 250, 10, 1000
_EMPTY = {"text": ""}  # a plain "" is a missing label, as in other people's exports

Batch = tuple[Sequence[int], list[Any]]
"""Where some rows stand in the file, and the rows."""


def read(source: Source) -> Statements:
    with lines_of(source, source.options.skip_rows) as lines:
        return _statements(source, _parsed(source, lines), "line")


def read_list(source: Source) -> Statements:
    text = source.whole(_TIMES_ITS_SIZE).read().decode(source.options.encoding)
    try:
        rows = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f'it is not JSON: {error}. For a row per line, give format="jsonl".'
        ) from None
    if not isinstance(rows, list):
        way_out = 'give format="jsonld"' if '"@' in text else 'from pandas, use orient="records"'
        raise ValueError(f"it does not hold a list of triples. To read it, {way_out}.")
    return _statements(source, [(range(1, len(rows) + 1), rows)], "row")


def _parsed(source: Source, lines: Lines) -> Iterator[Batch]:
    for block in lines.blocks(_BYTES_PER_ROW):
        texts, first = block.split("\n")[:-1], lines.number
        lines.number += len(texts)
        with suppress(ValueError, RecursionError):  # as one list they parse several times faster
            if len(rows := json.loads(f"[{','.join(texts)}]")) == len(texts):
                yield range(first, lines.number), rows
                continue
        numbers, rows = [], []
        for number, line in enumerate(texts, first):
            try:
                if line.strip():
                    rows.append(json.loads(line))
                    numbers.append(number)
            except (ValueError, RecursionError) as error:
                source.reject(
                    f"line {number}", line, f"is not JSON: {getattr(error, 'msg', error)}."
                )
        yield numbers, rows


def _as_objects(source: Source, batches: Iterable[Batch], unit: str) -> Iterator[Batch]:
    """A list's fields are numbered, unless the first list names them."""
    keys: list[Any] | None = None
    for batch in batches:
        if {*map(type, batch[1])} == {dict}:
            yield batch
            continue
        numbers, rows = [], []
        for number, row in zip(*batch):
            if isinstance(row, list) and keys is None:
                header = source.options.header
                if header or (header is None and is_header(source.options, [*map(str, row)])):
                    keys = [*map(str, row)]
                    continue
                keys = [*range(len(row))]
            if isinstance(row, dict) or (isinstance(row, list) and len(row) <= len(keys or ())):
                numbers.append(number)
                rows.append(row if isinstance(row, dict) else dict(zip(keys or (), row)))
            else:
                problem = "is neither an object nor a list like the first."
                source.reject(f"{unit} {number}", json.dumps(row), problem)
        yield numbers, rows


def _statements(source: Source, batches: Iterable[Batch], unit: str) -> Statements:
    places = array("q")
    tables: list[tuple[dict[Any, pd.Series], list[Any]]] = []
    first_rows: list[Any] = []
    found: dict[Any, None] = {}
    for numbers, rows in _as_objects(source, batches, unit):
        places.extend(numbers)
        first_rows += rows[: _SAMPLE - len(first_rows)]
        names = dict.fromkeys(chain.from_iterable(rows))
        if len(names) * len(rows) <= 2 * sum(map(len, rows)):  # or the columns are mostly gaps
            tables.append(({x: _packed(_column(x, rows)) for x in names}, [{}] * len(rows)))
        else:
            tables.append(({}, rows))
        found |= names
    if not places:
        return Statements.of_rows([])

    def whole(name: Any) -> pd.Series:
        pieces = (
            packed[name] if name in packed else _packed(_column(name, rest))
            for packed, rest in tables
            if rest
        )
        return pd.concat(map(_hashable, pieces), ignore_index=True)

    sample = pd.DataFrame({name: _column(name, first_rows) for name in found}, dtype=object)
    chosen = [whole([*found][i]) for i in records.chosen_columns(source, sample, False)]
    frame = pd.concat(chosen, axis=1)
    stated = records.statements(source, frame, lambda index: f"{unit} {places[index]}")
    return stated.relabelled(_label)


def _column(name: Any, rows: list[Any]) -> pd.Series:
    return pd.Series(label_array([row.get(name) for row in rows]), dtype=object)


def _packed(column: pd.Series) -> pd.Series:
    """Text takes a fraction of the memory in Arrow."""
    if pd.api.types.infer_dtype(column) == "string":
        with suppress(UnicodeError):
            return column.astype(records.TEXT)
    return column


def _hashable(column: pd.Series) -> pd.Series:
    """Labels of other types stand as their JSON, until each distinct one is decoded."""
    if column.dtype != object:
        return column
    cells = ((json.dumps(x),) if isinstance(x, dict | list) else x for x in column)
    return pd.Series(label_array(cells), dtype=object)


def _label(cell: Any) -> Any:
    if not isinstance(cell, tuple):
        return cell
    return "" if (stored := json.loads(cell[0])) == _EMPTY else label_from_json(stored)


def write(file: BinaryIO, columns: Columns) -> None:
    def as_json(label: Any, exact: bool) -> str:
        if exact:
            stored = _EMPTY if label == "" else label_to_json(label)
        else:
            stored = label if isinstance(label, int | float) else str(label)
        # Only a lone surrogate, which UTF-8 cannot hold, is written as an escape.
        return json.dumps(stored, ensure_ascii=False).encode(errors="backslashreplace").decode()

    pieces: list[Any] = []
    for name, cells in zip(columns.names, columns.rendered(as_json)):
        floating = pa.types.is_floating(cells.type)
        finite = pc.if_else(pc.is_finite(cells), cells, None) if floating else cells
        pieces += [f"{', ' if pieces else '{'}{json.dumps(name)}: ", finite]
    write_lines(file, [*pieces, "}"], missing="null")
