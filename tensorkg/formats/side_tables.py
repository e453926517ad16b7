"""The tables that go with a graph: attributes, names and types, and rules."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from tensorkg.formats import delimited, excel
from tensorkg.formats.escaping import unguarder
from tensorkg.formats.names import TEXT
from tensorkg.formats.numbers import TRUTHS
from tensorkg.formats.source import Options, Origin, Source, opened
from tensorkg.formats.table import Table
from tensorkg.graph.rules import KINDS, Rule
from tensorkg.graph.texts import text_array

_NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_DRESSED_NUMBER = r"[-+]?[$€£]?\s?\d[\d.,'\s]*[%$€£]?"


def read_attributes(
    path: Origin,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table for `RESCAL.fit(attributes=)`: a header, and then a row per entity.

    The column named "entity", or else the first, holds the entities, as text like those that
    `read` gives. The keywords are those of `read`.
    """
    options = Options(sep=sep, skip_rows=skip_rows, quotes=quotes, encoding=encoding, sheet=sheet)
    with opened(path, options) as source:
        return _by_entity(_table(source, "entity"), _attribute)


def read_entity_info(
    path: Origin,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table for `with_entity_info`. It is as in `read_attributes`, but all text."""
    options = Options(sep=sep, skip_rows=skip_rows, quotes=quotes, encoding=encoding, sheet=sheet)
    with opened(path, options) as source:
        return _by_entity(_table(source, "entity"), _texts)


def read_rules(
    path: Origin,
    *,
    sep: str | None = None,
    skip_rows: int = 0,
    quotes: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> list[Rule]:
    """Read a list for `rules=`, from lines such as `inverse,parent of,child of`.

    A line that starts with # is a comment. The keywords are those of `read`.
    """
    options = Options(sep=sep, skip_rows=skip_rows, quotes=quotes, encoding=encoding, sheet=sheet)
    with opened(path, options) as source:
        return _rules(_table(source, "kind", comments=[]))


def _table(source: Source, key: str, comments: list[str] | None = None) -> Table:
    """`key` is a name that marks the header."""

    def is_header(row: list[str]) -> bool:
        return key in map(str.casefold, row)

    if source.format not in (*TEXT, "excel"):
        raise ValueError("this table must be delimited text or a workbook.")
    source.may_skip = False
    is_sheet = source.format == "excel"
    table = excel.table(source, is_header) if is_sheet else delimited.table(source, comments)
    if len(table) and table.filled(slice(1))[0] == 1:
        table.find_header(is_header, 2)
    texts = table.grid.texts
    if len(table) and is_header(table.grid.row(0)) and pc.any(pc.starts_with(texts, "'")).as_py():
        fields = texts.to_pylist()
        table.grid = table.grid.reworded(text_array([*map(unguarder(fields, table.sep), fields)]))
    return table


def _by_entity(table: Table, column: Any) -> pd.DataFrame:
    if len(table) < 2:
        raise ValueError("there is no header with rows below it.")
    names, used = table.grid.row(0), table.used
    first = next((i for i in used if names[i].casefold() == "entity"), used[0])
    others = [i for i in used if i != first]
    if not others:
        table.fail(0, "has one column. Attributes follow the entity. Give sep= if they are there.")
    for filled in (table.grid.columns[i] != 0 for i in others if not names[i]):
        if 2 * filled.sum() < len(filled) - 1:
            table.fail(int(filled.argmax()), "has a field that the header does not name.")
        table.fail(0, "does not name every column. If it is a title, skip it with skip_rows=.")
    if len({names[i] for i in others}) < len(others):
        table.fail(0, "names a column twice.")
    table.drop_header(used)
    table.require_fields(first, "entity")
    index = pd.Index(table.texts(first), object, name=names[first] or None)
    if not index.is_unique:
        table.fail(int(index.duplicated().argmax()), "repeats an entity. Give each one row.")
    return pd.DataFrame({names[i]: column(table, i) for i in others}, index)


def _texts(table: Table, position: int) -> np.ndarray:
    return np.where(table.grid.columns[position] == 0, np.array(None), table.texts(position))


def _attribute(table: Table, position: int) -> np.ndarray:
    """Numbers if most of the fields are, or else text. What is missing is NaN or None."""
    folded = pd.Series(table.texts(position), dtype=object).str.casefold()
    gaps = folded.isin(_NO_NUMBER).to_numpy()
    if (truths := folded.map(TRUTHS))[~gaps].notna().all() and not gaps.all():
        return truths.to_numpy(np.float64)
    numeric = np.isfinite(pd.to_numeric(folded, "coerce")) | folded.str.fullmatch(_DRESSED_NUMBER)
    return (
        table.numbers(position, gaps)
        if 2 * numeric.sum() > np.sum(~gaps)
        else _texts(table, position)
    )


def _rules(table: Table) -> list[Rule]:
    """A kind of rule and its one or two relations per line. A header may name other columns."""
    if not len(table):
        return []
    names, used, rules = [name.casefold() for name in table.grid.row(0)], table.used, []
    if header := "kind" in names and "relation" in names:
        used = [names.index(name) for name in ("kind", "relation", "other") if name in names]
    for index in range(header, len(table)):
        row = table.grid.row(index)
        word, *fields = (row[i] for i in used)
        if (kind := KINDS.get(re.sub("[-_ ]", "", word.casefold()))) is None:
            table.fail(
                index,
                f"does not start with one of {', '.join(KINDS)}, when split at {table.sep!r}. "
                "A header must name the columns kind, relation and other.",
            )
        labels = [field for field in fields if field]
        if len(labels) != (wanted := len(kind.__match_args__)):
            table.fail(index, f"must name {('one relation', 'two relations')[wanted - 1]}.")
        rules.append(kind(*labels))
    return rules
