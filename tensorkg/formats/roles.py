"""Which column of a table is the head, the relation, the tail and the value."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.formats.grid import flags
from tensorkg.formats.numbers import TRUTHS, parse_numbers
from tensorkg.formats.source import Source
from tensorkg.graph.rows import COLUMN_NAMES, VALUE_HINTS

ROLES = [names[0] for names in COLUMN_NAMES]
ROLE_OF = {name: 1 << i for i, names in enumerate(COLUMN_NAMES[:3]) for name in names}
"""1, 2 and 4 for the usual names of the head, relation and tail, so that a header's add up to 7."""


def column_position(column: str | int, names: Sequence[Any]) -> int:
    """Where one of `columns=` stands."""
    folded = [str(name).strip().casefold() for name in names]
    if isinstance(column, str) and column.strip().casefold() in folded:
        return folded.index(column.strip().casefold())
    if not isinstance(column, str) and column in range(len(names)):
        return int(column)
    raise ValueError(
        f"there is no column {column!r} among {list(names)!r:.200}. "
        "columns= takes names, or positions from 0."
    )


def named_roles(texts: pa.Array) -> np.ndarray:
    """`ROLE_OF` each text, or 0."""
    roles, short = np.zeros(len(texts), np.int8), flags(pc.less(pc.binary_length(texts), 10))
    found = pc.index_in(pc.ascii_lower(texts.filter(short)), pa.array(ROLE_OF, texts.type))
    roles[short] = np.array([*ROLE_OF.values(), 0])[found.fill_null(-1)]
    return roles


def refuse_possible_values(
    source: Source,
    names: Sequence[Any],
    positions: Sequence[int],
    sample: Callable[[int], pa.Array],
) -> None:
    """Numbers beside the triple may be its value, or a year. Only the user knows.

    `sample` gives some of a column's fields that are filled, as text.
    """
    if len(positions) > 3 or source.options.columns or not source.options.needs_values:
        return
    for i, name in enumerate(names):
        if i in positions or (i < max(positions) and str(name).casefold() not in VALUE_HINTS):
            continue
        texts = sample(i)
        truths = len(texts) and {x.casefold() for x in texts.to_pylist()} <= {*TRUTHS}
        if truths or 2 * np.isfinite(parse_numbers(texts).values).sum() > len(texts):
            problem = "may say which rows are true" if truths else "holds numbers"
            raise ValueError(
                f"the column {name!r} {problem}. Give columns= with it, as the triples' values, "
                "or without it, to leave it out."
            )


def report_columns(source: Source, names: Sequence[Any] | None, positions: Sequence[int]) -> None:
    """`names` is the header, if there is one."""
    for i, role in enumerate(ROLES):
        where = f"column {positions[i]}" if i < len(positions) else None
        named = where and names and f"{where}, {names[positions[i]]!r}"
        source.report.understood[role] = named or where
    others = [str(name) for i, name in enumerate(names or ()) if name != "" and i not in positions]
    source.report.leave_out("columns", others)
