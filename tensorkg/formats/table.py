"""A table of text or from a workbook: its header, its columns, and errors that name the line."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from tensorkg.formats.dialect import TITLE_LINES
from tensorkg.formats.grid import Grid
from tensorkg.formats.numbers import parse_numbers
from tensorkg.formats.source import Source
from tensorkg.graph.texts import as_objects

SAMPLE = slice(200)
"""The rows that a table's layout is judged by."""


class Table:
    """`sep` is None for a sheet. `used` has the positions of the columns that are not empty."""

    def __init__(self, source: Source, grid: Grid, sep: str | None, quotes: bool = True) -> None:
        self.source, self.grid, self.sep, self.quotes = source, grid, sep, quotes
        self.real_points = False

    def __len__(self) -> int:
        return len(self.grid.lines)

    @property
    def used(self) -> list[int]:
        return [i for i, column in enumerate(self.grid.columns) if column.any()]

    def filled(self, rows: slice = slice(None)) -> np.ndarray:
        """How many fields each row fills."""
        return np.add.reduce([column[rows] != 0 for column in self.grid.columns], dtype=np.int32)

    def sample(self, position: int) -> pa.Array:
        """The first of a column's fields that are filled."""
        column = self.grid.columns[position]
        start = column[SAMPLE]
        return self.grid.texts.take(start if start.all() else column[column != 0][SAMPLE])

    def drop(self, rows: np.ndarray, kind: str | None = None) -> None:
        """The report counts them under `kind`."""
        if kind:
            self.source.report.leave_out(kind, int(rows.sum()))
        self.grid = self.grid.where(~rows)

    def fail(self, index: int, problem: str) -> NoReturn:
        place, text, problem = self._described(index, problem)
        raise ValueError(f"{place} ({text!r:.80}) {problem}")

    def reject(self, rows: np.ndarray, problem: str | Callable[[int], str]) -> None:
        """Stop at the first of these bad rows, or skip them all."""
        if rows.any():
            for index in map(int, np.flatnonzero(rows)):
                text = problem if isinstance(problem, str) else problem(index)
                self.source.reject(*self._described(index, text))
            self.drop(rows)

    def find_header(self, is_header: Callable[[list[str]], Any], fewest: int) -> bool:
        """Whether there is one. Rows above it that fill under `fewest` fields are its title."""
        rows = range(min(len(self), TITLE_LINES))
        if (index := next((i for i in rows if is_header(self.grid.row(i))), None)) is None:
            return False
        if (full := self.filled(slice(index)) >= fewest).any():
            self.fail(int(full.argmax()), "stands above the header. Skip a title with skip_rows=.")
        self.drop(np.arange(len(self)) < index, "lines above the header")
        return True

    def drop_header(self, positions: Sequence[int]) -> None:
        """Exports that were joined end to end repeat it."""
        columns = [self.grid.columns[i] for i in positions]
        headers = np.logical_and.reduce([column == column[0] for column in columns])
        self.source.report.leave_out("repeated headers", int(headers.sum()) - 1)
        self.drop(headers)

    def require_fields(self, position: int, role: str) -> None:
        problem = f"has no {role}: a field is empty or missing."
        if self.sep is None:
            problem += " So is an error, a formula with no saved result, or a date before 1900."
        self.reject(self.grid.columns[position] == 0, problem)

    def refuse_fields_beyond(self, last: int, problem: str) -> None:
        if beyond := self.grid.columns[last + 1 :]:
            self.reject(np.logical_or.reduce([column != 0 for column in beyond]), problem)

    def texts(self, position: int) -> np.ndarray:
        codes, texts = self.grid.distinct(position)
        return as_objects(texts)[codes]

    def floats(self, position: int) -> np.ndarray:
        """NaN for each field that is no number."""
        codes, texts = self.grid.distinct(position)
        numbers = parse_numbers(texts, self.sep, self.real_points)
        if numbers.doubted is not None:
            self.fail(int(numbers.doubted[codes].argmax()), numbers.doubt)
        return numbers.values[codes]

    def numbers(self, position: int, gaps: np.ndarray | bool = False) -> np.ndarray:
        """Finite numbers, except in the rows that are `gaps`."""
        numbers = self.floats(position)
        fine = np.isfinite(numbers) | gaps
        self.reject(
            ~fine,
            lambda i: (
                f"has the value {self.grid.row(i)[position]!r:.40}, which is not a finite number."
            ),
        )
        return numbers if fine.all() else numbers[fine]

    def _described(self, index: int, problem: str) -> tuple[str, str, str]:
        sep = self.sep or " | "
        fields = self.grid.row(index)
        while not fields[-1]:
            fields.pop()
        text = sep.join(fields).lstrip(sep)
        if not self.quotes and '"' in text:
            problem += " Its quotes count as text. If they enclose fields, give quotes=True."
        return f"{'line' if self.sep else 'row'} {self.grid.lines[index]}", text, problem
