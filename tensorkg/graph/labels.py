"""From labels to positions. A label keeps its type, and is never taken as a position."""

import difflib
from collections.abc import Container, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.graph.coords import MAX_LABELS
from tensorkg.memory import require_memory

_SUGGESTIONS = 3
_SHORTLIST = 2000
_BYTES_PER_LABEL = 150


class UnknownLabelError(KeyError, ValueError):
    """An entity or relation that is not in the vocabulary."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message in quotes


class LabelTypeError(UnknownLabelError):
    """A label that the vocabulary holds under another type, such as 7 for "7"."""


def several(labels: Any) -> list[Hashable]:
    """A list of labels, where a user may have given just one."""
    return list(labels) if pd.api.types.is_list_like(labels) else [labels]


def is_one(labels: Any, known: Container[Hashable]) -> bool:
    """Whether this is a single label. A tuple is one only if the vocabulary has it."""
    return not pd.api.types.is_list_like(labels) or (isinstance(labels, tuple) and labels in known)


def label_array(labels: Any) -> np.ndarray:
    """Labels as a flat array, of integers or else of the objects themselves."""
    if isinstance(labels, pd.Series | pd.Index):
        plain = isinstance(labels.dtype, np.dtype) and labels.dtype.kind == "i"
        return labels.to_numpy(dtype=None if plain else object)
    if isinstance(labels, np.ndarray) and labels.ndim == 1:
        plain = labels.dtype.kind in "iO" and type(labels) is np.ndarray  # not a masked one
        return labels if plain else label_array(pd.Series(labels))
    return np.fromiter(labels, dtype=object)


def label_index(labels: np.ndarray) -> pd.Index:
    """An index that leaves each label as it is."""
    index = pd.Index(labels, dtype=labels.dtype, tupleize_cols=False)
    whole = index.inferred_type == "integer"
    if whole and -(2**63) <= labels.min(initial=0) <= labels.max(initial=0) < 2**63:
        return index.astype(np.int64)
    return index


def vocabulary(labels: Iterable[Hashable], name: str) -> pd.Index:
    """The labels that a user gave as `entities=` or `relations=`, checked."""
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise TypeError(f"{name}= takes labels in order, such as a list, not {labels!r:.60}.")
    if isinstance(labels, range | pd.RangeIndex):
        if len(labels) > MAX_LABELS:
            raise ValueError(f"A graph has at most {MAX_LABELS:,} {name}, not {len(labels):,}.")
        return pd.RangeIndex(labels.start, labels.stop, labels.step)
    index = label_index(label_array(labels).copy())
    if index.hasnans:
        raise ValueError(f"{name}= holds a missing label (None or NaN).")
    if not index.is_unique:
        raise ValueError(f"{name}= holds {index[index.duplicated()].tolist()[0]!r} twice.")
    return index


def label_text(label: Hashable) -> str:
    """An array with a column of values makes floats of its whole-number labels."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def text_labels(labels: pd.Index) -> pd.Index:
    """Each label as text, which is all that a shell or a text file can hold."""
    if labels.inferred_type == "string":
        return labels
    require_memory(
        _BYTES_PER_LABEL * len(labels), f"Naming {len(labels):,} labels", "Renumber them."
    )
    texts = pd.Index([*map(label_text, labels.tolist())], object)
    if not texts.is_unique:
        first, second, *_ = labels[texts == texts[texts.duplicated()][0]].tolist()
        raise ValueError(f"The labels {first!r} and {second!r} are the same as text. Rename one.")
    return texts


def enumerate_labels(labels: np.ndarray) -> tuple[np.ndarray, pd.Index]:
    """The position of each label (-1 if it is missing) in a vocabulary by first appearance."""
    if labels.dtype == object:
        # On texts alone, pandas would compare C strings, which end at the first NUL.
        positions, distinct = pd.factorize(np.append(labels, np.array([None])))
        return positions[:-1], label_index(distinct)
    positions, distinct = pd.factorize(labels)
    return positions, label_index(distinct)


def find(known: pd.Index, labels: Any) -> np.ndarray:
    """The position of each label, or -1."""
    if labels is known:
        return np.arange(len(known))
    return known.get_indexer(label_index(label_array(labels)))


def locate(known: pd.Index, labels: Any, kind: str) -> np.ndarray:
    """The position of each label. An unknown one is an error that suggests what was meant."""
    labels = label_array(labels)
    positions = find(known, labels)
    if (positions < 0).any():
        raise unknown_label(known, labels[positions < 0].tolist()[0], kind)
    return positions


def unknown_label(known: pd.Index, label: Hashable, kind: str) -> UnknownLabelError:
    text = str(label).casefold()
    if known.dtype == object:
        others = known.tolist()
    else:  # a number has no near miss, only a twin
        others = [int(text)] if text.removeprefix("-").isdecimal() and int(text) in known else []
    by_text = {str(other).casefold(): other for other in others}
    twin = by_text.get(text)
    if twin is not None and isinstance(twin, str) != isinstance(label, str):
        return LabelTypeError(
            f"Unknown {kind} {label!r} ({type(label).__name__}), but there is {twin!r} "
            f"({type(twin).__name__}). A label keeps its type."
        )
    close = [by_text[match] for match in _closest(text, list(by_text))]
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    return UnknownLabelError(f"Unknown {kind} {label!r}.{hint}")


def _closest(text: str, texts: list[str]) -> list[str]:
    # difflib takes seconds on a large vocabulary, so it sees only the likeliest labels.
    pairs = [text[i : i + 2] for i in range(len(text) - 1)][-16:]
    shortlist = sorted(texts, key=lambda other: -sum(map(other.__contains__, pairs)))[:_SHORTLIST]
    close = difflib.get_close_matches(text, shortlist, _SUGGESTIONS)
    return close or [other for other in shortlist if text in other][:_SUGGESTIONS]
