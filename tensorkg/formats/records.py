"""Triples from a table whose cells have types of their own, which their labels keep."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tensorkg.formats.source import Source
from tensorkg.formats.table import column_position, report_columns
from tensorkg.graph.rows import frame_columns, refuse_unnamed_values
from tensorkg.graph.statements import Statements

TEXT = pd.StringDtype("pyarrow", np.nan)
"""Labels of this type are numbered the fastest."""


def chosen_columns(source: Source, sample: pd.DataFrame) -> list[int]:
    """Where head, relation, tail and any value stand, in a table that starts with these rows."""
    names, asked = list(sample.columns), source.options.columns
    positions = [column_position(x, names) for x in asked] if asked else [*frame_columns(names)]
    try:
        if len(positions) not in (3, 4):
            raise ValueError(f"Its columns are {names!r:.200}, not head, relation and tail.")
        if not asked and len(positions) == 3:
            refuse_unnamed_values(sample)
    except ValueError as error:
        raise ValueError(f"{error} Pick the columns with columns=.") from None
    report_columns(source, names, positions)
    return positions


def statements(source: Source, frame: pd.DataFrame, place: Callable[[int], str]) -> Statements:
    """From the chosen columns. `place` says where the row with some index stands in the file."""
    frame = frame.set_axis(["head", "relation", "tail", "value"][: frame.shape[1]], axis=1)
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
    try:
        return Statements.of_rows(frame.iloc[:, :3], values)
    except TypeError:
        raise ValueError("a column holds lists or records, which are no labels.") from None
