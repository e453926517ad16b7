"""The triples of a table, without the rows that would only pass for them."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tensorkg.formats.escaping import unescaper
from tensorkg.formats.grid import flags
from tensorkg.formats.header import take_header
from tensorkg.formats.roles import ROLES, report_columns
from tensorkg.formats.table import Table
from tensorkg.graph.rows import named_columns
from tensorkg.graph.statements import Statements
from tensorkg.graph.texts import as_objects

# A comment, a fence of Markdown, or the rule or the count of rows that an SQL shell prints.
_NO_DATA = r"^(#+|%+|//)( |$)|^```\w*$|^[-+=]{5,}$|^\(\d+ rows?\)$"
_ITS_STARTS = "#%/`-+=("


def statements(table: Table) -> Statements:
    comments = _drop_comments(table)
    if not len(table):
        return Statements.of_rows([])
    names, positions = take_header(table)
    table.source.report.understood["header"] = names and [name for name in names if name]
    report_columns(table.source, names, positions)
    _refuse_stray_rows(table, positions[:3])
    for position, role in zip(positions[:3], ROLES):
        table.require_fields(position, role)
    values = table.numbers(positions[3]) if positions[3:] else None
    _warn_of_comments(table, comments, positions[1])
    columns, _, texts = table.grid
    stated = Statements.of_codes(
        [columns[i] for i in positions[:3]], lambda used: as_objects(texts.take(used)), values
    )
    if names and pc.any(pc.starts_with(texts, "'")).as_py():
        return stated.relabelled(unescaper([*stated.entities, *stated.relations], table.sep))
    return stated


def _drop_comments(table: Table) -> np.ndarray:
    """Those that cannot be triples. Gives which of the texts start like one."""
    texts = table.grid.texts
    starts = pc.utf8_slice_codeunits(texts, 0, 1)
    marked = flags(pc.is_in(starts, pc.cast([*_ITS_STARTS], texts.type))) & bool(table.sep)
    marked[marked] = flags(pc.match_substring_regex(texts.filter(marked), _NO_DATA))
    if marked.any():
        comments = marked[table.grid.columns[0]] & (table.filled() < 3)
        if table.sep == " ":  # there every word of a comment is a field
            prose = table.grid.matching(0, "^(#+|%+|//)$")
            prose[0] &= not named_columns(table.grid.row(0))
            comments |= prose
        table.drop(comments, "comment lines")
    return marked


def _warn_of_comments(table: Table, marked: np.ndarray, position: int) -> None:
    """A comment with two separators in it has a relation that no other row has."""
    if table.sep != "\t" and marked.any() and (rows := marked[table.grid.columns[0]]).any():
        relations = table.grid.columns[position]
        lone = rows & (np.bincount(relations)[relations] == 1)
        if (
            lone.any()
            and len(table) > 3
            and table.grid.row(index := int(lone.argmax()))[0][:2] == "# "
        ):
            warnings.warn(
                f"{table.source.report.name}: line {table.grid.lines[index]} is read as a triple. "
                "If it is a comment, remove it.",
                stacklevel=1,
            )


def _refuse_stray_rows(table: Table, positions: Sequence[int]) -> None:
    """A rule under the header, and rows that a stray quote has swallowed."""
    if len(table) and all(re.fullmatch(":?---+:?", table.grid.row(0)[i]) for i in positions):
        table.drop(np.arange(len(table)) == 0, "comment lines")
    if table.sep in (None, "\t") or table.source.options.quotes is not None:
        return
    if not (spanning := flags(pc.match_substring(table.grid.texts, "\n"))).any():
        return
    width = len(table.used)
    rows = np.any([spanning[table.grid.columns[i]] for i in positions], axis=0)
    for index in map(int, np.flatnonzero(rows)):
        for label in table.grid.row(index):
            if label.count(table.sep) == (width - 1) * label.count("\n") > 0:
                table.fail(
                    index,
                    "has a quote that seems to swallow other rows. Give quotes=False if "
                    "it is part of a label, or quotes=True if the label spans lines.",
                )
