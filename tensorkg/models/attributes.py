"""A user's table of attributes, as the cells of an entities × attributes matrix."""

import warnings
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tensorkg.engines.cells import Cells
from tensorkg.graph.arrays import matrix_entries
from tensorkg.graph.labels import find, unknown_label, vocabulary
from tensorkg.memory import require_memory

ATTRIBUTE_POWER = 2 / 3
"""Of the values' scale, in the attributes' factor Z. The entities take the rest."""

_BYTES_PER_CELL = 200
_LOUDEST = 3.0  # times the graph's values, in root mean square

Column = tuple[list[Hashable], np.ndarray, np.ndarray, np.ndarray]
"""The names of the attributes that a column makes, and the row, attribute and value of cells."""


class AttributeTable(NamedTuple):
    """Each attribute's cells hold its values over the graph's scale, and over its divisor."""

    names: pd.Index
    cells: Cells
    divisors: np.ndarray

    def labelled(self, z: np.ndarray, scale: float) -> pd.DataFrame:
        """A solver's Z, in the user's units."""
        units = self.divisors[:, None] * scale**ATTRIBUTE_POWER
        return pd.DataFrame((z * units).astype(z.dtype), self.names.rename("attribute"))


def attribute_table(table: Any, entities: pd.Index, ordered: bool, scale: float) -> AttributeTable:
    """`ordered` says whether the user has fixed the order of the entities."""
    table = table.to_frame() if isinstance(table, pd.Series) else table
    if isinstance(table, pd.DataFrame):
        names, (rows, columns, values) = _from_frame(table, entities)
    else:
        names, (rows, columns, values) = _from_matrix(table, len(entities), ordered)
    coords, unknown = np.array([rows, columns, 0 * rows], np.int32), np.isnan(values)
    shape, left_out = (len(entities), len(names), 1), coords.compress(unknown, axis=1)
    cells = Cells(shape, coords, values / scale, np.ones(len(values)), left_out)
    cells = cells.where(~unknown & (values != 0))
    if not len(cells.values):
        raise ValueError("attributes= has no value other than 0 for this graph's entities.")
    # As it stands, a column of years or of populations would drown out the graph.
    columns = cells.coords[1]
    squares, counts = (np.bincount(columns, x, len(names)) for x in (cells.values**2, None))
    divisors = (np.sqrt(squares / counts.clip(min=1)) / _LOUDEST).clip(min=1)
    return AttributeTable(names, cells._replace(values=cells.values / divisors[columns]), divisors)


def _from_matrix(matrix: Any, n: int, ordered: bool) -> tuple[pd.Index, list[np.ndarray]]:
    shape: Any = getattr(matrix, "shape", ())
    if len(shape) != 2:
        raise TypeError(
            f"attributes= takes a DataFrame indexed by entity, or a matrix, not {matrix!r:.60}."
        )
    if not ordered:
        raise ValueError(
            "Rows of triples do not fix which entity each row of attributes= belongs to. "
            "Give a DataFrame indexed by entity, or fit a KnowledgeGraph."
        )
    if shape[0] != n:
        raise ValueError(f"attributes= has {shape[0]:,} rows, but the graph has {n:,} entities.")
    coords, values = matrix_entries(matrix)
    return pd.RangeIndex(shape[1]), [*coords, values]


def _from_frame(frame: pd.DataFrame, entities: pd.Index) -> tuple[pd.Index, list[np.ndarray]]:
    labels = vocabulary(frame.index, "attributes")
    places = find(entities, labels)
    strangers, absent = labels[places < 0], np.setdiff1d(np.arange(len(entities)), places)
    if frame.index.name in entities[absent]:
        raise ValueError(
            f"The header of attributes= is the row of {frame.index.name!r}. Add a header above it."
        )
    if len(strangers) and len(absent):
        problem = unknown_label(entities, strangers.tolist()[0], "entity")
        if len(strangers) == len(labels):
            raise ValueError(f"attributes= must be indexed by entity, and no row is. {problem}")
        warnings.warn(
            f"{len(strangers):,} rows of attributes= are left out, since the graph lacks their "
            f"entity, while {len(absent):,} entities have no row. {problem}",
            stacklevel=5,
        )
    require_memory(
        _BYTES_PER_CELL * len(absent) * frame.select_dtypes(["number", "bool"]).shape[1],
        f"Treating the attributes of {len(absent):,} entities without a row as unknown",
        "If they are 0, give a SciPy matrix.",
    )
    names: list[Hashable] = []
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for own, *cells in _columns(frame[places >= 0], places[places >= 0], absent):
        parts.append((cells[0], cells[1] + len(names), cells[2]))
        names += own
    return vocabulary(names, "attributes"), [*map(np.concatenate, zip(*parts))]


def _columns(frame: pd.DataFrame, places: np.ndarray, absent: np.ndarray) -> Iterator[Column]:
    """An entity without a row is treated as one whose row is empty."""
    types = pd.api.types
    for name, column in frame.items():
        rows = places
        if column.dtype == object and any(isinstance(x, tuple | list | set) for x in column):
            column = column.set_axis(places).explode().astype("category")  # several each
            rows = column.index.to_numpy()
        column = column.convert_dtypes() if column.dtype == object else column
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        if not categorical and (
            types.is_bool_dtype(column) or types.is_any_real_numeric_dtype(column)
        ):
            values = column.to_numpy(np.float64, na_value=np.nan)
            if np.isinf(values).any():
                raise ValueError(f"The attribute {name!r} holds infinity. Values must be finite.")
            stored = values != 0
            rows = np.append(places[stored], absent)
            yield [name], rows, 0 * rows, np.append(values[stored], np.full(len(absent), np.nan))
        elif categorical or types.is_string_dtype(column):
            if not categorical and 2 * pd.to_numeric(column, "coerce").count() > column.count():
                raise ValueError(
                    f"The attribute {name!r} holds numbers as text. Convert it with "
                    'pd.to_numeric, or with astype("category") if they are codes.'
                )
            codes, categories = pd.factorize(column)
            given = (codes >= 0) & ~pd.DataFrame({0: rows, 1: codes}).duplicated().to_numpy()
            own: list[Hashable] = [f"{name}={category}" for category in categories]
            yield own, rows[given], codes[given], np.ones(given.sum())
        elif column.notna().any():
            raise ValueError(
                f"The attribute {name!r} must hold numbers, text or categories, not "
                f"{types.infer_dtype(column)} values."
            )
