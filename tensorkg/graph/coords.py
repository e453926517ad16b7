"""Triples as integers: a 3×N array whose rows are the tensor's axes, head, tail and relation."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

HEAD, TAIL, RELATION = 0, 1, 2
AXES = ("head", "tail", "relation")
OTHER_AXES = ((TAIL, RELATION), (HEAD, RELATION), (HEAD, TAIL))
MAX_LABELS = 2**31 - 1
_CACHED_KEYS = 2**12
_MIXER = np.uint32(0x9E3779B1)


def pack(columns: Iterable[np.ndarray]) -> np.ndarray:
    """One int64 per position. They compare as the columns (of ids from 0) do, in their order."""
    first, *others = columns
    keys = first.astype(np.int64)
    for column in others:
        size = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * size >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1].astype(np.int64)
        keys *= size
        keys += column
    return keys


def stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable `argsort` of whole numbers from 0. Sorting them with their positions is far faster.

    >>> stable_order(np.array([2**62, 7, 2**62, 1]))
    array([3, 1, 0, 2])
    """
    bits = len(keys).bit_length()
    room = 63 - bits
    if int(keys.max(initial=0)) >> room:
        order = stable_order(keys & ((1 << room) - 1))
        return order[stable_order(keys[order] >> room)]
    both = np.left_shift(keys, bits, dtype=np.int64)
    both |= np.arange(len(keys))
    both.sort()
    both &= (1 << bits) - 1
    return both


def by_group(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions in order of their groups, and where each of so many groups starts and ends."""
    # NumPy sorts small types by counting.
    small = groups.astype(np.min_scalar_type(count))
    order = np.argsort(small, kind="stable") if small.itemsize <= 2 else stable_order(groups)
    return order, np.append(0, np.cumsum(np.bincount(groups, minlength=count)))


def members(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """Each group's positions.

    >>> members(np.array([2, 0, 2]), 3)
    [array([1]), array([], dtype=int64), array([0, 2])]
    """
    order, pointers = by_group(groups, count)
    return np.split(order, pointers[1:-1])


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """Which keys differ from the one before."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def group(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each position's group, numbered as they appear, and each group's first position.

    >>> group([np.array([5, 2, 5]), np.array([1, 1, 1])])
    (array([0, 1, 0]), array([0, 1]))
    """
    keys = pack(columns)  # a hash table of these would wait for memory on each lookup
    order = stable_order(keys)
    starts = run_starts(keys[order])
    firsts, is_first = order[starts], np.zeros(len(keys), bool)
    is_first[firsts] = True
    numbers = np.cumsum(is_first, out=keys)[firsts] - 1
    keys[order] = numbers.repeat(np.diff(np.flatnonzero(starts), append=len(keys)))
    return keys, np.flatnonzero(is_first)


def repeated(coords: np.ndarray) -> np.ndarray:
    """The positions of the triples that stand more than once. Sorting is faster than `group`."""
    # Short keys sort twice as fast. The few triples that share one by chance are told apart next.
    short = coords[HEAD].astype(np.uint32)
    for row in coords[TAIL:]:
        short *= _MIXER
        short += row.view(np.uint32)
    ordered = np.sort(short)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return np.empty(0, np.int64)
    suspects = np.flatnonzero(pd.Series(short, copy=False).isin(twice))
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
    if len(theirs) < _CACHED_KEYS:
        return pd.Series(own, copy=False).isin(theirs).to_numpy()
    return places_in(np.sort(theirs), own) >= 0


def is_in(ids: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`np.isin` for positions from 0, never −1. A table answers it in one pass."""
    table = np.zeros(int(chosen.max(initial=0)) + 2, bool)
    table[chosen] = True
    return table.take(ids, mode="clip")


def places_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key stands among the sorted keys, or −1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    # In order, one search finds in the cache what the last one has read.
    order = np.argsort(wanted) if len(keys) >= _CACHED_KEYS else slice(None)
    wanted, places = wanted[order], np.empty(len(wanted), np.int64)
    at = keys[:-1].searchsorted(wanted)
    places[order] = np.where(keys[at] == wanted, at, -1)
    return places


def linked(coords: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which triples' two entities one of the others links, in either direction."""
    return among(coords, others, _unordered_ends)


def entity_pairs(coords: np.ndarray) -> np.ndarray:
    """For each triple, the number of its two entities' pair, in either direction."""
    return group(_unordered_ends(coords))[0]


def by_pair(coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that puts all the links between two entities together, and which start a pair."""
    keys = pack(_unordered_ends(coords))
    order = stable_order(keys)
    return order, run_starts(keys[order])


def only_links(coords: np.ndarray) -> np.ndarray:
    """Which triples are the only link between their two entities."""
    (order, starts), alone = by_pair(coords), np.empty(coords.shape[1], bool)
    alone[order] = starts & np.roll(starts, -1)
    return alone


def _unordered_ends(coords: np.ndarray) -> list[np.ndarray]:
    return [np.minimum(*coords[:RELATION]), np.maximum(*coords[:RELATION])]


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
    return keys[run_starts(keys)]


def reverse(coords: np.ndarray) -> np.ndarray:
    return coords[[TAIL, HEAD, RELATION]]


def no_coords() -> np.ndarray:
    return np.empty((3, 0), np.int32)
