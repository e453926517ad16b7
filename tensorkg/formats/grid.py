"""A table's fields as numbers that stand for texts, so that no Python object is made for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.formats.source import Source
from tensorkg.graph.texts import enumerate_texts, text_array

BYTES_PER_ROW = 80
"""At the peak of reading, besides the distinct labels."""


class Block(NamedTuple):
    """Some rows: a column of texts per field, and each row's line."""

    columns: Sequence[pa.Array]
    lines: Sequence[int]

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> "Block":
        return cls([*map(text_array, zip_longest(*rows, fillvalue=""))], lines)


class Grid(NamedTuple):
    """`columns` hold positions in `texts`, which are distinct and trimmed. 0 is an empty field."""

    columns: list[np.ndarray]
    lines: np.ndarray
    texts: pa.Array

    @classmethod
    def of(cls, blocks: Iterable[Block], source: Source) -> "Grid":
        """Without the empty rows."""
        shapes: list[tuple[int, Sequence[int]]] = []

        def arrays() -> Iterator[pa.Array]:
            for columns, lines in blocks:
                shapes.append((len(columns), lines))
                yield from columns

        parts, texts = enumerate_texts(arrays())
        width, count = max((w for w, _ in shapes), default=0), sum(len(x) for _, x in shapes)
        source.require_room(4 * width * count, count)
        columns, numbers = np.zeros((max(width, 1), count), np.int32), np.empty(count, np.uint32)
        start, waiting = 0, iter(parts)
        for width, lines in shapes:
            rows = slice(start, start := start + len(lines))
            numbers[rows] = (
                np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
            )
            for column, part in zip(columns, islice(waiting, width)):
                column[rows] = part
        grid = cls([*columns], numbers, texts).reworded(pc.utf8_trim_whitespace(texts))
        return grid.where(np.logical_or.reduce([column != 0 for column in grid.columns]))

    def reworded(self, texts: pa.Array) -> "Grid":
        """With another text in place of each. Some may now be the same."""
        if texts.equals(self.texts):
            return self
        (codes,), distinct = enumerate_texts([texts])
        return Grid([codes[column] for column in self.columns], self.lines, distinct)

    def where(self, kept: np.ndarray) -> "Grid":
        if kept.all():
            return self
        first = int(kept.argmax())
        rows = slice(first, None) if kept[first:].all() else kept  # a slice copies nothing
        return Grid([column[rows] for column in self.columns], self.lines[rows], self.texts)

    def row(self, index: int) -> list[str]:
        return [self.texts[column[index]].as_py() for column in self.columns]

    def matching(self, position: int, pattern: str) -> np.ndarray:
        """Which of a column's fields this pattern is found in."""
        column = self.columns[position]
        found = flags(pc.match_substring_regex(self.texts, pattern))
        return found[column] if found.any() else np.zeros(len(column), bool)

    def distinct(self, position: int) -> tuple[np.ndarray, pa.Array]:
        """A column as positions in texts of its own."""
        column, present = self.columns[position], np.zeros(len(self.texts), bool)
        present[column] = True
        return (np.cumsum(present, dtype=np.int32) - 1)[column], self.texts.filter(present)


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)
