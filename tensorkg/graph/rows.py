"""Rows of triples, in whatever container a user holds them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tensorkg.graph.labels import label_array

COLUMN_NAMES = (
    ("head", "subject", "source"),
    ("relation", "predicate"),
    ("tail", "object", "target"),
    ("value", "weight", "confidence"),
)


# Names that hint at a role. They never decide it, but they stop a silent misread.
_HINTS = (
    ("src", "from", "s", "h"),
    ("rel", "type", "edge", "link", "p", "r"),
    ("dst", "dest", "to", "o", "t"),
)
VALUE_HINTS = (
    "label",
    "score",
    "prob",
    "probability",
    "count",
    "rating",
    "truth",
    "y",
    "amount",
    "n",
)


class Rows(NamedTuple):
    heads: np.ndarray
    relations: np.ndarray
    tails: np.ndarray
    values: np.ndarray | None


def named_columns(names: Iterable[Any]) -> list[int] | None:
    """Where the head, relation, tail and any value stand, if `names` is a header that says so.

    >>> named_columns(["Object", "Subject", "Predicate", "source"])
    [1, 2, 0]
    """
    folded = [str(name).strip().lstrip("#? ").casefold() for name in names]
    if {*folded}.isdisjoint(COLUMN_NAMES[0]):
        return None
    found = [
        next((folded.index(name) for name in synonyms if name in folded), -1)
        for synonyms in COLUMN_NAMES
    ]
    return None if -1 in found[:3] else [position for position in found if position >= 0]


def as_rows(rows: Any, values: Any = None) -> Rows:
    """The columns of tuples, an array or a DataFrame. A fourth column holds the values."""
    columns, values = row_columns(rows, values)
    heads, relations, tails = map(label_array, columns)
    return Rows(heads, relations, tails, values)


def row_columns(rows: Any, values: Any) -> tuple[list[Any], np.ndarray | None]:
    """The three columns of labels, still in the user's containers, and any values."""
    if isinstance(rows, pd.DataFrame):
        if isinstance(values, str):
            if values not in rows.columns:
                raise ValueError(f"values={values!r} is not among the columns {list(rows)}.")
            rows, values = rows.drop(columns=values), rows[values]
        require_same_order(rows, values, "values")
        every = [column for _, column in rows.items()]
        columns = [every[i] for i in frame_columns(rows.columns.tolist())]
    elif isinstance(rows, np.ndarray) and rows.ndim == 2:
        columns = list(rows.T)
    else:
        columns = _transpose(rows)
    if len(columns) not in (3, 4):
        raise ValueError(
            f"Rows must hold head, relation, tail and perhaps a value, not {len(columns)} columns."
        )
    if values is None and len(columns) == 4:
        values = columns[3]
    if values is not None:
        values = numbers_per_row(values, len(columns[0]), "values")
    return columns[:3], values


def numbers_per_row(numbers: Any, count: int, name: str) -> np.ndarray:
    """A new array of `count` finite numbers."""
    try:
        if np.iscomplexobj(numbers):
            raise TypeError("they are complex")
        array = np.array(numbers, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be real numbers: {error}.") from None
    if array.shape != (count,):
        raise ValueError(f"{name} has shape {array.shape}, but there are {count} rows.")
    if not np.isfinite(array).all():
        row = np.isfinite(array).argmin()
        raise ValueError(f"{name} must be finite, but row {row} has {array[row]}.")
    return array


def refuse_unnamed_values(rows: Any) -> None:
    """A column that seems to say which rows are true must not be dropped in silence."""
    for name in rows.select_dtypes(["number", "bool"]) if isinstance(rows, pd.DataFrame) else ():
        if rows.shape[1] > 3 and (
            str(name).casefold() in VALUE_HINTS or _has_fractions(rows[name])
        ):
            raise ValueError(
                f"The column {name!r} may hold the triples' values. "
                'If so, name it "value". If not, leave it out.'
            )


def _has_fractions(column: pd.Series) -> bool:
    return pd.api.types.is_float_dtype(column) and bool((column.dropna() % 1).any())


def require_same_order(rows: Any, numbers: Any, name: str) -> None:
    """Numbers go with rows by position. A Series whose index says otherwise is ambiguous."""
    if isinstance(rows, pd.DataFrame) and isinstance(numbers, pd.Series):
        ours, theirs = rows.index, numbers.index
        if len(ours) == len(theirs) and not ours.equals(theirs) and theirs.isin(ours).all():
            raise ValueError(
                f"{name} has the rows' index in another order. Give {name}[rows.index] to match "
                f"them by index, or {name}.to_numpy() to match them by position."
            )


def frame_columns(names: Sequence[Any]) -> Sequence[int]:
    """`named_columns`, or else the columns in order, unless a name shows that to be wrong."""
    if found := named_columns(names):
        return found
    for position, name in enumerate(names):
        for role, synonyms in enumerate(COLUMN_NAMES[:3]):
            if str(name).casefold() in synonyms + _HINTS[role] and role != position:
                raise ValueError(
                    f"Cannot tell the roles of the columns {list(names)}. "
                    "Name them head, relation and tail."
                )
    return range(len(names))


def _transpose(rows: Any) -> list[Any]:
    if isinstance(rows, str | dict) or not isinstance(rows, Iterable):
        raise TypeError(
            f"Expected a graph or rows of (head, relation, tail), not {rows!r:.60}. "
            "To open a file, use tk.read(path)."
        )
    rows = list(rows)
    for kind in set(map(type, rows)):
        if issubclass(kind, str | bytes) or not issubclass(kind, Sequence | np.ndarray | np.void):
            odd = next(row for row in rows if type(row) is kind)
            raise ValueError(f"Each row must be (head, relation, tail), but one is {odd!r:.60}.")
    if len(set(map(len, rows))) > 1:
        odd = next(i for i, row in enumerate(rows) if len(row) != len(rows[0]))
        raise ValueError(f"Row {odd} has {len(rows[odd])} items, but row 0 has {len(rows[0])}.")
    return [[row[i] for row in rows] for i in range(len(rows[0]) if rows else 3)]
