"""Triples as integers: a 3×N array whose rows are the tensor's axes, head, tail and relation."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

HEAD, TAIL, RELATION = 0, 1, 2
AXES = ("head", "tail", "relation")
OTHER_AXES = ((TAIL, RELATION), (HEAD, RELATION), (HEAD, TAIL))
MAX_LABELS = 2**31 - 1
_MIXER = np.uint32(0x9E3779B1)


def pack(columns: Iterable[np.ndarray]) -> np.ndarray:
    """One int64 per position, equal exactly where all the columns (of ids from 0) are equal."""
    first, *others = columns
    keys = first.astype(np.int64)
    for column in others:
        size = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * size >= 2**63:
            keys = pd.factorize(keys)[0].astype(np.int64)
        keys *= size
        keys += column
    return keys


def group(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each position's group, numbered as they appear, and each group's first position.

    >>> group([np.array([5, 2, 5]), np.array([1, 1, 1])])
    (array([0, 1, 0]), array([0, 1]))
    """
    groups = pd.factorize(pack(columns))[0]
    return groups, np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))


def repeated(coords: np.ndarray) -> np.ndarray:
    """The positions of the triples that stand more than once. Sorting is faster than `group`."""
    # Short keys sort twice as fast. The few triples that share one by chance are told apart next.
    short = coords[HEAD].astype(np.uint32)
    for row in coords[TAIL:]:
        short *= _MIXER
        short += row.view(np.uint32)
    ordered = np.sort(short)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    suspects = np.flatnonzero(pd.Series(short, copy=False).isin(twice) if len(twice) else twice)
    groups = group(coords.take(suspects, axis=1))[0]
    return suspects[np.bincount(groups)[groups] > 1]


def without_repeats(coords: np.ndarray) -> np.ndarray:
    """Each triple once, where it first stood."""
    return coords.take(group(coords)[1], axis=1)


def among(
    coords: np.ndarray,
    others: np.ndarray,
    columns: Callable[[np.ndarray], Iterable[np.ndarray]] = list,
) -> np.ndarray:
    """Which triples agree with one of the others, in the columns that are made of their coords."""
    own, theirs = np.split(pack(columns(np.hstack([coords, others]))), [coords.shape[1]])
    return pd.Series(own).isin(theirs).to_numpy()


def linked(coords: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which triples' two entities one of the others links, in either direction."""
    return among(coords, others, lambda c: [np.minimum(*c[:RELATION]), np.maximum(*c[:RELATION])])


def entity_pairs(coords: np.ndarray) -> np.ndarray:
    """For each triple, the number of its two entities' pair, in either direction."""
    heads, tails, _ = coords
    return group([np.minimum(heads, tails), np.maximum(heads, tails)])[0]


def only_links(coords: np.ndarray) -> np.ndarray:
    """Which triples are the only link between their two entities."""
    pairs = entity_pairs(coords)
    return np.bincount(pairs)[pairs] == 1


def loop_counts(coords: np.ndarray, m: int) -> np.ndarray:
    """How many of the triples of each relation link an entity to itself."""
    return np.bincount(coords[RELATION][coords[HEAD] == coords[TAIL]], minlength=m)


def pair_keys(high: np.ndarray, low: np.ndarray | int) -> np.ndarray:
    """One int64 per pair, in the pairs' order. Unlike `pack`, it means the same in every call."""
    return high.astype(np.int64) << 32 | low


def require_positions(coords: np.ndarray, n: int, m: int, name: str) -> None:
    """Kernels check no bounds, so no other coords may reach them."""
    if coords.dtype != np.int32 or coords.ndim != 2 or len(coords) != 3:
        raise ValueError(f"{name} must be a 3×N array of int32 positions")
    if coords.size and (coords.min() < 0 or (coords.max(axis=1) >= (n, n, m)).any()):
        raise ValueError(f"{name} holds positions outside the {n} entities and {m} relations")


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct keys, sorted. A plain sort is many times faster here than `np.unique`."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=keys[:1] - 1) != 0]


def reverse(coords: np.ndarray) -> np.ndarray:
    return coords[[TAIL, HEAD, RELATION]]


def no_coords() -> np.ndarray:
    return np.empty((3, 0), np.int32)
