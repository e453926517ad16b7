"""Find the triples in a table, and refuse what would only pass for them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tensorkg.formats.escaping import unescaper
from tensorkg.formats.grid import flags
from tensorkg.formats.numbers import TRUTHS, parse_numbers
from tensorkg.formats.source import Options
from tensorkg.formats.table import Table, column_position, report_columns
from tensorkg.graph.rows import COLUMN_NAMES, VALUE_HINTS, named_columns
from tensorkg.graph.statements import Statements
from tensorkg.graph.texts import as_objects

_SAMPLE = slice(200)
_ROLES = [names[0] for names in COLUMN_NAMES]
# Words that make a first row look like a header. They never make us drop it, only ask.
_HEADER_WORD = re.compile(
    r"(from|to|src|dst|dest|start|end|sub|subj|pred|obj|rel|relationship|property|link|edge|"
    r"type|label|entity|ent|node|item|name|id|col|column|field|unnamed|"
    + "|".join(name for names in COLUMN_NAMES for name in names)
    + r")(?![a-z])",
    re.IGNORECASE,
)


def statements(table: Table) -> Statements:
    _drop_comments(table)
    if not len(table):
        return Statements.of_rows([])
    names, positions = _take_header(table)
    table.source.report.understood["header"] = names and [name for name in names if name]
    report_columns(table.source, names, positions)
    _refuse_stray_rows(table, positions[:3])
    for position, role in zip(positions[:3], _ROLES):
        table.require_fields(position, role)
    if positions[3:] and not (names or table.source.options.columns):
        _refuse_text_as_values(table, positions[3])
    values = table.numbers(positions[3]) if positions[3:] else None
    columns, _, texts = table.grid
    stated = Statements.of_codes(
        [columns[i] for i in positions[:3]], lambda used: as_objects(texts.take(used)), values
    )
    if names and pc.any(pc.starts_with(texts, "'")).as_py():
        return stated.relabelled(unescaper([*stated.entities, *stated.relations], names, table.sep))
    return stated


def is_header(options: Options, row: list[str]) -> bool:
    """Whether it has the names that were asked for, or else the usual ones."""
    asked = {x.strip().casefold() for x in options.columns or () if isinstance(x, str)}
    return asked <= {name.casefold() for name in row} if asked else bool(named_columns(row))


def _drop_comments(table: Table) -> None:
    """A line that starts with "# " or "//" or "% ", and that cannot be a triple."""
    if not len(table) or not table.sep:
        return
    texts = table.grid.texts
    marked = flags(pc.is_in(pc.utf8_slice_codeunits(texts, 0, 1), pc.cast([*"#%/`"], texts.type)))
    marked[marked] = flags(
        pc.match_substring_regex(texts.filter(marked), r"^(#+|%+|//)( |$)|^```\w*$")
    )
    if marked.any():
        comments = marked[table.grid.columns[0]]
        table.drop(comments & (table.filled() < 3), "comment lines")


def _take_header(table: Table) -> tuple[list[str] | None, Sequence[int]]:
    """Drop any header. Gives it, and where head, relation, tail and any value stand."""
    header, columns = table.source.options.header, table.source.options.columns
    found = header is not False and table.find_header(
        lambda row: is_header(table.source.options, row), 3
    )
    names = table.grid.row(0)
    if columns is not None:
        positions = [column_position(column, names) for column in columns]
        header = header or any(isinstance(column, str) for column in columns)
    elif found:
        positions = named_columns(names) or []
    else:
        positions = _plain_columns(table)
    if header or found:
        table.drop_header(positions)
        if columns is None:
            last = max(i for i, name in enumerate(names) if name or i in positions)
            table.refuse_fields_beyond(last, "has more fields than the header.")
            if len(positions) == 3:
                _refuse_unnamed_values(table, names, positions)
        return names, positions
    if columns is None:
        table.refuse_fields_beyond(
            positions[-1], f"has more than the {len(positions)} usual fields."
        )
    if header is None and len(table) and _may_be_header(table, positions):
        table.fail(
            0,
            "looks like a header. Name its columns with columns=, "
            "or give header=True to drop it or header=False to keep it.",
        )
    return None, positions


def _refuse_unnamed_values(table: Table, names: list[str], positions: Sequence[int]) -> None:
    """Numbers beside the triple may be its value, or a year. Only the user knows."""
    for i in table.used:
        if i in positions or (i < max(positions) and names[i].casefold() not in VALUE_HINTS):
            continue
        codes, texts = table.grid.distinct(i)
        if len(texts) <= 2 * len(TRUTHS) and {x.casefold() for x in texts.to_pylist()} <= {*TRUTHS}:
            raise ValueError(
                f"the column {names[i]!r} may say which rows are true. Give columns= with it, as "
                "the values to fit, or without it, to leave it out."
            )
        if 2 * np.isfinite(parse_numbers(texts).values)[codes].sum() > len(codes):
            raise ValueError(
                f"the column {names[i]!r} holds numbers. Give columns= with it, as the "
                "values to fit, or without it, to leave it out."
            )


def _refuse_text_as_values(table: Table, position: int) -> None:
    sample = table.grid.texts.take(table.grid.columns[position][_SAMPLE])
    if len(sample) > 1 and np.isnan(parse_numbers(sample, table.sep).values).all():
        table.fail(0, "has a fourth field that is not a number. Pick the triple with columns=.")


def _plain_columns(table: Table) -> list[int]:
    """Without a known header, the columns in order. Most rows must fill three or four."""
    filled = table.filled(_SAMPLE)
    usual = int(np.median(filled) + 0.5)
    if usual in (3, 4) and filled[0] < 3 and not table.source.skips:
        table.fail(0, "is too short for a triple. If it is a title, skip it with skip_rows=.")
    if usual not in (3, 4):
        split = f", when split at {table.sep!r}" if table.sep else ""
        table.fail(
            int(np.argmax(filled != 3)),
            f"is not head, relation, tail and perhaps a value{split}. "
            "Pick the columns with columns=" + ", or the separator with sep=" * bool(split) + ".",
        )
    # A column that only a title or a stray row fills does not count.
    counts = np.array([np.count_nonzero(column[_SAMPLE]) for column in table.grid.columns])
    return sorted(np.argsort(-counts, kind="stable")[:usual].tolist())


def _may_be_header(table: Table, positions: Sequence[int]) -> bool:
    """Whether the first row has the marks of a header: unlike the rest, or its vocabulary."""
    columns, _, texts = table.grid
    heads, relations, tails = (columns[i] for i in positions[:3])
    if positions[3:] and len(heads) > 1:
        given = (texts.take(columns[positions[3]][i : i + 1]) for i in (0, 1))
        first, second = (np.isnan(parse_numbers(text).values[0]) for text in given)
        if first and not second:
            return True
    if relations[0] in relations[1:]:
        return False
    words = [table.grid.row(0)[i].casefold() for i in positions[:3]]
    if len(heads) > 1 and (words[1] in COLUMN_NAMES[1] or "".join(words) in ("spo", "hrt")):
        return True
    if any(end in column[1:] for end in (heads[0], tails[0]) for column in (heads, tails)):
        return False
    if sum(bool(_HEADER_WORD.match(word)) for word in words) > 1:
        return True
    # The row shares nothing with the others. That says little if others are like it.
    ends = np.bincount(np.append(heads, tails))
    lone = (np.bincount(relations)[relations] == 1) & (ends[heads] == 1) & (ends[tails] == 1)
    return len(heads) > 3 and lone.sum() == 1


def _refuse_stray_rows(table: Table, positions: Sequence[int]) -> None:
    """Comments, rules, and rows that a stray quote has swallowed, would pass for triples."""
    if table.sep == " ":
        table.reject(table.grid.matching(positions[0], "^(#|//|%)$"), "is a comment, not a triple.")
    if len(table) and all(re.fullmatch(":?---+:?", table.grid.row(0)[i]) for i in positions):
        table.drop(np.arange(len(table)) == 0, "rules under the header")
    texts, width = table.grid.texts, len(table.used)
    if table.sep in (None, "\t") or table.source.options.quotes is not None:
        return
    if not (spanning := flags(pc.match_substring(texts, "\n"))).any():
        return
    rows = np.any([spanning[table.grid.columns[i]] for i in positions], axis=0)
    for index in map(int, np.flatnonzero(rows)):
        for label in table.grid.row(index):
            if label.count(table.sep) == (width - 1) * label.count("\n") > 0:
                table.fail(
                    index,
                    "has a quote that seems to swallow other rows. Give quotes=False if "
                    "it is part of a label, or quotes=True if the label spans lines.",
                )
