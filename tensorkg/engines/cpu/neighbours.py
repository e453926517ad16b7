"""Kernels that count what the facts themselves say of a triple."""

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Groups


@kernel
def best_confidences(
    links: Groups,
    holders: Groups,
    doubt: float,
    entities: np.ndarray,
    wanted: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> None:
    """In an `order` by wanted link, its holders' other links are counted only once."""
    both = np.zeros(len(holders.pointers) - 1, np.int32)
    counted = -1
    for i in order:
        if wanted[i] != counted:
            if counted >= 0:
                _count(links, holders, counted, -1, both)
            counted = wanted[i]
            _count(links, holders, counted, 1, both)
        best = 0.0
        for link in links.members[links.pointers[entities[i]] : links.pointers[entities[i] + 1]]:
            if both[link]:
                size = holders.pointers[link + 1] - holders.pointers[link]
                best = max(best, both[link] / (size + doubt))
        out[i] = best


@kernel
def _count(links: Groups, holders: Groups, wanted: int, step: int, both: np.ndarray) -> None:
    for holder in holders.members[holders.pointers[wanted] : holders.pointers[wanted + 1]]:
        for place in range(links.pointers[holder], links.pointers[holder + 1]):
            both[links.members[place]] += step


@kernel
def shared_weights(
    groups: Groups, weights: np.ndarray, pairs: np.ndarray, order: np.ndarray, out: np.ndarray
) -> None:
    """In an `order` by the pairs' first groups, each of those is marked only once."""
    (pointers, members), marks, marked = groups, np.full(len(weights), -1, np.int32), -1
    for i in order:
        if pairs[0, i] != marked:
            marked = pairs[0, i]
            for member in members[pointers[marked] : pointers[marked + 1]]:
                marks[member] = marked
        total = 0.0
        for member in members[pointers[pairs[1, i]] : pointers[pairs[1, i] + 1]]:
            if marks[member] == marked:
                total += weights[member]
        out[i] = total
