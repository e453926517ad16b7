"""Find a table's header, and through it or without it the columns of the triples."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tensorkg.formats.numbers import parse_numbers
from tensorkg.formats.roles import column_position, named_roles, refuse_possible_values
from tensorkg.formats.source import Options
from tensorkg.formats.table import SAMPLE, Table
from tensorkg.graph.rows import COLUMN_NAMES, named_columns

# Words that make a first row look like a header. They never make us drop it, only ask.
_HEADER_WORD = re.compile(
    r"[:?]?(from|to|src|dst|dest|start|end|sub|subj|pred|obj|rel|relationship|property|link|edge|"
    r"type|label|entity|ent|node|item|name|id|col|column|field|unnamed|"
    + "|".join(name for names in COLUMN_NAMES for name in names)
    + r")(?![a-z])",
    re.IGNORECASE,
)


def is_header(options: Options, row: list[str]) -> bool:
    """Whether it has the names that were asked for, or else the usual ones."""
    asked = {x.strip().casefold() for x in options.columns or () if isinstance(x, str)}
    return asked <= {name.casefold() for name in row} if asked else bool(named_columns(row))


def take_header(table: Table) -> tuple[list[str] | None, Sequence[int]]:
    """Drop any header. Gives it, and where head, relation, tail and any value stand."""
    options = table.source.options
    found = options.header is not False and table.find_header(lambda x: is_header(options, x), 3)
    if not found:
        _pass_title(table)
    if found or options.header or any(isinstance(x, str) for x in options.columns or ()):
        _make_room_for_row_names(table)
        names = table.grid.row(0)
        positions = _by_header(table, names)
    else:
        names, positions = None, _without_header(table)
    if options.header is not False:
        _drop_later_headers(table, names, positions[:3])
    return names, positions


def _by_header(table: Table, names: list[str]) -> Sequence[int]:
    if columns := table.source.options.columns:
        table.drop_header(positions := [column_position(column, names) for column in columns])
        return positions
    positions = named_columns(names) or _plain_columns(table)
    if named_columns(name for i, name in enumerate(names) if i not in positions):
        table.fail(0, "heads two tables side by side. Pick one by position with columns=.")
    table.drop_header(positions)
    last = max(i for i, name in enumerate(names) if name or i in positions)
    table.refuse_fields_beyond(last, "has more fields than the header.")
    refuse_possible_values(table.source, names, positions, table.sample)
    return positions


def _without_header(table: Table) -> Sequence[int]:
    options = table.source.options
    if options.columns:
        positions = [column_position(column, table.grid.row(0)) for column in options.columns]
    else:
        positions = _plain_columns(table)
        table.refuse_fields_beyond(
            positions[-1], f"has more than the {len(positions)} usual fields."
        )
    if options.header is None and len(table) and _may_be_header(table, positions):
        table.fail(
            0,
            "looks like a header. Name its columns with columns=, "
            "or give header=True to drop it or header=False to keep it.",
        )
    return positions


def _pass_title(table: Table) -> None:
    """Short rows at the top would hide that the next one is a header."""
    full = table.filled(SAMPLE) >= 3
    if 2 * full.sum() <= len(full) or full[0]:
        return
    title, problem = np.arange(len(table)) < full.argmax(), "is too short for a triple."
    if table.source.skips:
        table.reject(title, problem)
    else:
        table.fail(0, f"{problem} If it is a title, skip it with skip_rows=.")


def _make_room_for_row_names(table: Table) -> None:
    """R numbers its rows, and leaves that column out of the header."""
    filled, columns = table.filled(SAMPLE), table.grid.columns
    if len(filled) > 1 and (filled[1:] == filled[0] + 1).all() and columns[0][0]:
        counts = table.sample(0).to_pylist()[1:] == [*map(str, range(1, len(filled)))]
        # Numbers at the end could as well be values that the header does not name.
        unnamed = filled[0] == 3 and np.isfinite(parse_numbers(table.sample(3)).values).any()
        if counts and not unnamed:
            table.source.report.leave_out("columns", ["row numbers"])
            for column, code in zip(columns, [0, *(column[0] for column in columns)]):
                column[0] = code


def _plain_columns(table: Table) -> list[int]:
    """Without known names, the columns in order. Most rows must fill three or four."""
    filled = table.filled(SAMPLE)
    usual = 3 if 2 * np.sum(filled == 3) >= len(filled) else int(np.median(filled) + 0.5)
    if usual not in (3, 4):
        split = f", when split at {table.sep!r}" if table.sep else ""
        table.fail(
            int(np.argmax(filled != 3)),
            f"is not head, relation, tail and perhaps a value{split}. "
            "Pick the columns with columns=" + ", or the separator with sep=" * bool(split) + ".",
        )
    # A column that only a stray row fills does not count.
    counts = np.array([np.count_nonzero(column[SAMPLE]) for column in table.grid.columns])
    positions = sorted(np.argsort(-counts, kind="stable")[:usual].tolist())
    if problem := _other_layout([table.sample(i) for i in positions], table.sep):
        table.fail(0, f"{problem} Pick the triple with columns=.")
    return positions


def _other_layout(columns: list[pa.Array], sep: str | None) -> str | None:
    """What columns with these fields seem to be, in place of triples and their values."""
    # The first row may yet turn out to be a header.
    first, _, third, *fourth = (parse_numbers(x[1:], sep).values for x in columns)
    starts, middles, ends = ({*x[1:].to_pylist()} for x in columns[:3])
    if fourth and len(columns[3]) > 1 and np.isnan(parse_numbers(columns[3], sep).values).all():
        return "has a fourth field that is not a number."
    if fourth and len(first) > 2 and (np.diff(first) == 1).all():
        is_chain = len(middles) == 1 or (len(middles) < len(ends) and not _are_whole(fourth[0]))
        return None if is_chain else "starts a column that only counts the rows."
    weighs = np.isfinite(third).all() and (np.isnan(first).all() or not _are_whole(third))
    links_entities = weighs and not fourth and 2 * len(middles & starts) >= len(middles) > 1
    if links_entities or [named_roles(x[:1]).sum() for x in columns[:2]] == [1, 4]:
        return "has no relation in its second column. If this is a list of edges, add one."
    return None


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def _may_be_header(table: Table, positions: Sequence[int]) -> bool:
    """Whether the first row has the marks of a header: unlike the rest, or its vocabulary."""
    columns, _, texts = table.grid
    heads, relations, tails = (columns[i] for i in positions[:3])
    words = [table.grid.row(0)[i].casefold() for i in positions[:3]]
    if len(heads) > 1 and table.sep == "," and words == ["0", "1", "2"]:  # as pandas writes it
        return True
    if positions[3:] and len(heads) > 1:
        given = (texts.take(columns[positions[3]][i : i + 1]) for i in (0, 1))
        first, second = (np.isnan(parse_numbers(text).values[0]) for text in given)
        if first and not second:
            return True
    if relations[0] in relations[1:]:
        return False
    letters = "".join(words).replace("?", "")
    if len(heads) > 1 and (words[1] in COLUMN_NAMES[1] or letters in ("spo", "hrt")):
        return True
    if any(end in column[1:] for end in (heads[0], tails[0]) for column in (heads, tails)):
        return False
    if sum(bool(_HEADER_WORD.match(word)) for word in words) > 1:
        return True
    # The row shares nothing with the others. That says little if many are like it.
    ends = np.bincount(np.append(heads, tails))
    lone = (np.bincount(relations)[relations] == 1) & (ends[heads] == 1) & (ends[tails] == 1)
    return len(heads) > 3 and lone.sum() <= max(1, len(heads) / 4)


def _drop_later_headers(table: Table, names: list[str] | None, positions: Sequence[int]) -> None:
    """Exports that were joined end to end may each have spelled it their own way."""
    roles = named_roles(table.grid.texts)
    if np.bitwise_or.reduce(roles) != 7:
        return
    heads, relations, tails = (roles[table.grid.columns[i]] for i in positions)
    usual = (heads == 1) & (relations == 2) & (tails == 4) & bool(names)
    if (others := (heads + relations + tails == 7) & ~usual).any():
        table.fail(int(others.argmax()), "is the header of another table. Read each on its own.")
    table.drop(usual, "repeated headers")
