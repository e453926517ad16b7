"""Labels as JSON, each with its type."""

import datetime
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

# The labels that JSON lacks are stored as {tag: content}. A subclass stands before its base.
_LABEL_TYPES: dict[str, tuple[Any, Any, Any]] = {
    "tuple": (tuple, lambda x: [*map(label_to_json, x)], lambda x: tuple(map(label_from_json, x))),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
}


def label_to_json(label: Hashable) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        label = label.item()
    elif isinstance(label, np.datetime64):
        label = pd.Timestamp(label)
    if label is None or isinstance(label, str | int | float):
        return label
    for tag, (kind, encode, _) in _LABEL_TYPES.items():
        if isinstance(label, kind):
            return {tag: encode(label)}
    raise TypeError(
        f"Cannot save the label {label!r}, a {type(label).__name__}. "
        "Use text, numbers, bytes, dates or tuples of these."
    )


def labels_to_json(labels: pd.Index) -> list[Any]:
    plain = labels.inferred_type == "string" or labels.dtype.kind == "i"
    return labels.tolist() if plain else [*map(label_to_json, labels.tolist())]


def label_from_json(stored: Any) -> Hashable:
    if stored is None or isinstance(stored, str | int | float):
        return stored
    try:
        ((tag, content),) = stored.items()
        if (label := _LABEL_TYPES[tag][2](content)) is not pd.NaT:
            return label
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise ValueError(f"{stored!r:.60} is not a label.")
