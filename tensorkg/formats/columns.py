"""A graph or a table of results as the columns that writers take, and those as lines of text."""

from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import enumerate_labels, label_array, text_labels
from tensorkg.graph.rows import named_columns
from tensorkg.graph.texts import text_array

_FIELDS_PER_BLOCK = 2**19


class Labels(NamedTuple):
    """A column as positions in its distinct labels, where −1 is none. Columns may share those.

    `exact` marks the heads, relations and tails, which `tk.read` must give back as they are.
    """

    codes: np.ndarray
    labels: pd.Index
    exact: bool


class Columns(NamedTuple):
    """Each is `Labels`, or an array of numbers or truths."""

    names: list[str]
    columns: list[Any]
    rows: int

    @classmethod
    def of(cls, data: KnowledgeGraph | pd.DataFrame) -> "Columns":
        if isinstance(data, KnowledgeGraph):
            heads, tails, links = data.coords
            parts = (heads, data.entities), (links, data.relations), (tails, data.entities)
            columns: list[Any] = [Labels(*part, exact=True) for part in parts]
            columns += [pa.array(data.values)] if (data.values != 1).any() else []
            return cls(["head", "relation", "tail", "value"][: len(columns)], columns, len(data))
        if named := [name for name in data.index.names if name not in (None, *data.columns)]:
            data = data.reset_index(named)
        triple = (named_columns(data.columns) or [])[:3]
        columns = [_column(x, i in triple) for i, (_, x) in enumerate(data.items())]
        return cls([*map(str, data.columns)], columns, len(data))

    def labels(self) -> list[Any]:
        """Those of all the columns."""
        return [label for x in self._distinct().values() for label in x.labels.tolist()]

    def as_text(self) -> "Columns":
        """For a format that knows no other kind of label."""
        texts = self._each(lambda column: text_labels(column.labels))
        columns = [x if y is None else x._replace(labels=y) for x, y in zip(self.columns, texts)]
        return self._replace(columns=columns)

    def rendered(self, write: Callable[[Any, bool], str]) -> list[pa.Array]:
        """With each distinct label written as text. `write` also learns whether it is exact."""
        return self.arrays(lambda x: text_array([write(y, x.exact) for y in x.labels.tolist()]))

    def arrays(self, convert: Callable[[Labels], pa.Array]) -> list[pa.Array]:
        """With the distinct labels of each column as `convert` gives them."""

        def array(codes: np.ndarray, labels: pa.Array) -> pa.Array:
            positions = pa.array(codes, mask=codes < 0)
            return pa.DictionaryArray.from_arrays(positions, labels, safe=False)

        converted = zip(self.columns, self._each(convert))
        return [x if labels is None else array(x.codes, labels) for x, labels in converted]

    def _each(self, job: Callable[[Labels], Any]) -> list[Any]:
        """Once for columns that share their labels, and None for a column of numbers."""
        done = {key: job(column) for key, column in self._distinct().items()}
        return [done[id(x.labels)] if isinstance(x, Labels) else None for x in self.columns]

    def _distinct(self) -> dict[int, Labels]:
        return {id(x.labels): x for x in self.columns if isinstance(x, Labels)}


def write_lines(file: BinaryIO, pieces: Sequence[pa.Array | str], missing: str = "") -> None:
    """A line per row: its part of each array, with the fixed texts where they stand."""
    count = max((len(piece) for piece in pieces if not isinstance(piece, str)), default=0)
    step, text = max(_FIELDS_PER_BLOCK // len(pieces), 1024), pa.large_string()
    for start in range(0, count, step):
        parts = (
            pa.scalar(x, text) if isinstance(x, str) else plain(x.slice(start, step)).cast(text)
            for x in (*pieces, "\n", "")
        )
        lines = pc.binary_join_element_wise(
            *parts, null_handling="replace", null_replacement=missing
        )
        _, offsets, data = lines.buffers()
        file.write(data[: np.frombuffer(offsets, np.int64)[len(lines)]])


def plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def _column(column: pd.Series, exact: bool) -> Labels | pa.Array:
    if not exact and column.name != "entity":
        if pd.api.types.is_any_real_numeric_dtype(column):
            return pa.array(column, from_pandas=True)
        if pd.api.types.infer_dtype(column) == "boolean":
            return pa.array(column.astype("boolean"))
    try:
        return Labels(*enumerate_labels(label_array(column)), exact)
    except TypeError:  # lists, and whatever else is no label
        return Labels(*enumerate_labels(label_array(column.map(str, "ignore"))), exact)
