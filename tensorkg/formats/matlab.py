"""MATLAB files with an n×n×m array, or a cell array of slices, and perhaps lists of names."""

import math
import warnings
import zlib
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.formats.source import Source
from tensorkg.graph import arrays
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.statements import Statements

_BYTES_PER_CELL = 10


def read(source: Source) -> Statements:
    variables = _variables(source)
    asked = source.options.variable
    tensors = [name for name, x in variables.items() if _is_tensor(x) and asked in (None, name)]
    if len(tensors) != 1:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in variables.items()) or "nothing"
        problem = (
            f"any of {tensors} could be the graph. Name one with variable="
            if tensors
            else f"{'no variable' if asked is None else repr(asked) + ' is no'} n×n×m array "
            f"{'is in it' if asked is None else 'in it'}. It holds {shapes}"
        )
        raise ValueError(f"{problem}.")
    x = variables.pop(name := tensors[0])
    entries = (
        arrays.slice_entries(x.ravel().tolist()) if x.dtype == object else arrays.tensor_entries(x)
    )
    lists = {key: names for key, x in variables.items() if (names := _names(x))}
    source.report.understood["variable"] = f"{name}, with the axes head, tail and relation"
    labels = []
    for kind, size in (("entities", entries.n), ("relations", entries.m)):
        fitting = [key for key, names in lists.items() if len(names) == len({*names}) == size]
        if len(fitting) > 1 or entries.n == entries.m:
            fitting = [key for key in fitting if ("rel" in key.lower()) == (kind == "relations")]
        key = fitting[0] if len(fitting) == 1 else None
        labels.append(vocabulary(lists[key], kind) if key else pd.RangeIndex(size))
        source.report.understood[kind] = f"named by {key}" if key else "0, 1, 2, …"
        variables.pop(key or "", None)
    source.report.leave_out("variables", [*variables])
    return Statements.of_cells(labels[0], labels[1], entries.coords, entries.values)


def _variables(source: Source) -> dict[str, Any]:
    from scipy.io import matlab

    file = source.whole(times=2)
    try:
        with warnings.catch_warnings(action="error", category=matlab.MatReadWarning):
            dense = (shape for _, shape, kind in matlab.whosmat(file) if kind != "sparse")
            source.require_room(_BYTES_PER_CELL * sum(map(math.prod, dense)))
            loaded = matlab.loadmat(file, spmatrix=False)
    except NotImplementedError:
        raise ValueError("it is of MATLAB's version 7.3. Save it with the option -v7.") from None
    except (
        matlab.MatReadError, matlab.MatReadWarning, OSError, TypeError, ValueError, LookupError,
        zlib.error,
    ) as error:  # fmt: skip
        raise ValueError(f"it is not a whole MATLAB file: {error}") from None
    return {name: x for name, x in loaded.items() if not name.startswith("__")}


def _is_tensor(x: Any) -> bool:
    def is_square(y: Any, ways: int) -> bool:
        return y.ndim == ways and y.shape[0] == y.shape[1] and y.dtype.kind in "biufc"

    if x.dtype == object:
        return 0 < x.size == max(x.shape) and all(
            is_square(y, 2) and y.shape[0] > 1 for y in x.flat
        )
    return is_square(x, 3)


def _names(x: Any) -> list[str] | None:
    """A cell array of texts, or a matrix of characters."""
    if not isinstance(x, np.ndarray) or x.size != max(x.shape, default=0):
        return None
    cells = [np.asarray(cell) for cell in x.flat] if x.dtype.kind in "OU" else []
    if all(cell.dtype.kind == "U" and cell.size == 1 for cell in cells):
        return [cell.item().strip() for cell in cells]
    return None
