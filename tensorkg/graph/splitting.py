"""Choose triples to hold out, so that training keeps every label."""

from collections import Counter
from numbers import Integral, Real

import numpy as np

from tensorkg.graph.coords import RELATION, entity_pairs, group

TRAIN, VALID, TEST = 0, 1, 2


def units(coords: np.ndarray, symmetric: np.ndarray, by: str) -> np.ndarray:
    """For each triple, the number of the unit that it moves with."""
    heads, tails, relations = coords
    if by == "triple" and not symmetric.any():
        return np.arange(len(heads))
    pairs = entity_pairs(coords)
    return pairs if by == "pair" else group([pairs, relations, (heads > tails) & ~symmetric])[0]


def assign(
    coords: np.ndarray,
    units: np.ndarray,
    eligible: np.ndarray,
    valid: float,
    test: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each triple, TRAIN, VALID or TEST. A unit moves only if all of it is eligible."""
    total = int(eligible.sum())
    valid, test = _count("valid", valid, total), _count("test", test, total)
    count = int(units.max(initial=-1)) + 1
    units = rng.permutation(count)[units]  # from here on, a unit's number is its turn
    sizes = np.bincount(units, minlength=count)
    movable = np.bincount(units[~eligible], minlength=count) == 0

    # Each label is anchored in training by a unit that cannot move, or else by its last one.
    labels, owners = _uses(coords, units)
    last = np.full(labels.max(initial=-1) + 1, -1)
    np.maximum.at(last, labels, np.where(movable[owners], owners, count))
    anchors = np.zeros(count + 1, bool)  # the extra place takes the labels that need no anchor
    anchors[last] = True
    free = movable & ~anchors[:count]
    if sizes[free].sum() < valid + test + sizes.max(initial=1) - 1:
        _free_spare_anchors(free, movable, owners, labels)

    held = np.append(0, np.cumsum(sizes * free))
    # A unit may overfill the validation part, which must not come out of the test part.
    spare = int(held[-1])
    valid = int(held[np.searchsorted(held, valid)]) if valid <= spare else valid
    if valid + test > spare:
        raise ValueError(
            f"Only {spare:,} of the {total:,} triples can be held out, not {valid + test:,}: "
            "each of the others is the last in training of an entity or a relation, or must "
            "stay with a triple that is. Ask for less, or add more links per entity."
        )
    before = held[:-1]
    parts = np.select([~free | (before >= valid + test), before < valid], [TRAIN, VALID], TEST)
    return parts[units]


def deal(
    coords: np.ndarray, units: np.ndarray, folds: int, rng: np.random.Generator, redeals: int = 0
) -> np.ndarray:
    """For each triple, the fold that holds it out, or −1 if a label needs it in training.

    That is so where all of a label's units meet in one fold. Each redeal gives those another try.
    """
    count = int(units.max(initial=-1)) + 1
    fold = rng.permutation(count) % folds
    labels, owners = _uses(coords, units)
    some = np.zeros(labels.max(initial=-1) + 1, np.int64)
    some[labels] = owners
    for left in reversed(range(redeals + 1)):
        spread = np.bincount(labels, fold[owners] != fold[some[labels]], len(some)) > 0
        needed = some[labels[~spread[labels]]]
        fold[needed] = rng.integers(folds, size=len(needed)) if left else -1
    return fold[units]


def _uses(coords: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each use of an entity or a relation, in one numbering, and the unit that makes it."""
    relations = coords[RELATION] + np.int64(coords.max(initial=0)) + 1
    return np.append(coords[:RELATION], relations), np.tile(units, 3)


def _free_spare_anchors(
    free: np.ndarray, movable: np.ndarray, owners: np.ndarray, labels: np.ndarray
) -> None:
    """Free every anchor all of whose labels have another unit left in training."""
    kept = ~free[owners]
    members: dict[int, set[int]] = {}
    for unit, label in zip(owners[kept].tolist(), labels[kept].tolist()):
        members.setdefault(unit, set()).add(label)
    left = Counter(label for own in members.values() for label in own)
    for unit, own in sorted(members.items()):
        if movable[unit] and all(left[label] > 1 for label in own):
            left.subtract(own)
            free[unit] = True


def _count(name: str, size: float, total: int) -> int:
    if isinstance(size, Integral) and not isinstance(size, bool) and size >= 0:
        return int(size)
    if isinstance(size, Real) and 0 <= size < 1:
        return max(round(size * total), int(size > 0))
    raise ValueError(f"{name} must be a share below 1 or a whole count of triples, not {size!r}.")
