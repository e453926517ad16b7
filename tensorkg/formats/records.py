"""Triples from a table whose cells have types of their own, which their labels keep."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from tensorkg.formats.roles import ROLES, column_position, refuse_possible_values, report_columns
from tensorkg.formats.source import Source
from tensorkg.graph.rows import frame_columns, named_columns
from tensorkg.graph.statements import Statements
from tensorkg.graph.texts import text_array

TEXT = pd.StringDtype("pyarrow", np.nan)
"""Labels of this type are numbered the fastest."""


def chosen_columns(source: Source, sample: pd.DataFrame, ordered: bool) -> list[int]:
    """Where head, relation, tail and any value stand, in a table that starts with these rows.

    `ordered` says whether the order of columns with other names means anything.
    """
    names, positions = list(sample.columns), named_columns(sample.columns)
    numbered = [*map(str, names)] == [*map(str, range(len(names)))]
    if asked := source.options.columns:
        positions = [column_position(column, names) for column in asked]
    elif (numbered and len(names) in (3, 4)) or (ordered and len(names) == 3):
        with suppress(ValueError):
            positions = [*frame_columns(names)]
    if not positions:
        raise ValueError(f"its columns are {names!r:.200}. Pick the triple with columns=.")

    def texts(position: int) -> pa.Array:
        return text_array([ascii(x).strip("'") for x in sample.iloc[:, position].dropna().tolist()])

    refuse_possible_values(source, names, positions, texts)
    report_columns(source, names, positions)
    return positions


def statements(source: Source, frame: pd.DataFrame, place: Callable[[int], str]) -> Statements:
    """From the chosen columns. `place` says where the row with some index stands in the file."""
    frame = frame.set_axis(ROLES[: frame.shape[1]], axis=1)
    problems = {
        f"has no {role}: it is empty or missing.": frame[role].isna() | (frame[role] == "")
        for role in frame.columns[:3]
    }
    values = None
    if "value" in frame:
        if frame["value"].dtype.kind in "mM":
            raise ValueError("its values are times, not numbers. Pick the columns with columns=.")
        values = pd.to_numeric(frame["value"], "coerce").to_numpy(float, na_value=np.nan)
        problems["has a value that is not a finite number."] = ~np.isfinite(values)
    found = np.array([*problems.values()])
    bad = found.any(axis=0)
    for index in map(int, np.flatnonzero(bad)):
        text = ", ".join(map(str, frame.iloc[index]))
        source.reject(place(index), text, [*problems][found[:, index].argmax()])
    if bad.any():
        frame, values = frame[~bad], None if values is None else values[~bad]
    return Statements.of_rows(frame.iloc[:, :3], values)
