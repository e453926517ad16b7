"""How alike every pair of entities is as duplicates. `scoring.duplicates` has the formula."""

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Pairs, Profiles
from tensorkg.engines.cpu.heaps import Leaders, replace_worst, sort_heaps
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import Span, even_blocks

_BLOCK_SCORES, _BLOCK_ROWS = 2**22, (8, 256)


def duplicates(profiles: Profiles, asked: np.ndarray | None, k: int, threads: Threads) -> Pairs:
    x, y, n = profiles.vectors, profiles.sums, len(profiles.vectors)
    rows, leaders = np.arange(n) if asked is None else asked, Leaders(k, 0, x.dtype)
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    inverses = np.array([np.where(each > 0, 1 / each, 0) for each in (lengths, profiles.totals)])
    ids = np.full((0 if asked is None else len(asked), k), -1)
    values = np.zeros(ids.shape, x.dtype)

    def search_block(span: Span) -> None:
        block, first = rows[slice(*span)], span[0] if asked is None else 0
        of_vectors = np.vstack([x[block], y[block]]) @ x[first:].T
        products = of_vectors[: len(block)], x[block] @ y[first:].T, of_vectors[len(block) :]
        if asked is None:
            heap = leaders.heap(len(block) * n)
            _keep_most_alike(
                block, first, products, inverses, profiles, True, *np.atleast_2d(*heap)
            )
            leaders.add(*heap)
        else:
            heaps = ids[slice(*span)], values[slice(*span)]
            _keep_most_alike(block, first, products, inverses, profiles, False, *heaps)
            sort_heaps(*heaps)

    threads.map(search_block, even_blocks(0, len(rows), np.clip(_BLOCK_SCORES // n, *_BLOCK_ROWS)))
    if asked is None:
        return leaders.pairs(n)
    return Pairs(*np.divmod(ids[ids >= 0], n), values[ids >= 0])


@kernel
def _keep_most_alike(
    block: np.ndarray,
    first: int,
    products: tuple[np.ndarray, np.ndarray, np.ndarray],
    inverses: np.ndarray,
    profiles: Profiles,
    whole: bool,
    ids: np.ndarray,
    values: np.ndarray,
) -> None:
    """The products are x_a·x_b, x_a·y_b and y_a·x_b, for a in the block and b from `first` on.

    For the `whole` graph there is one heap, and each pair is met once.
    """
    links, holders, types, n = profiles.links, profiles.holders, profiles.types, inverses.shape[1]
    shared, degrees = np.zeros((n, 4), values.dtype), np.diff(links.pointers)
    for i, a in enumerate(block):
        for j in range(links.pointers[a], links.pointers[a + 1]):
            start, stop = holders.pointers[links.members[j] : links.members[j] + 2]
            rarity = 1 / max(stop - start - 1, 1)
            for place in range(start, stop):
                sums = shared[holders.members[place]]
                sums[0] += profiles.link_scores[j]
                sums[1] += profiles.holder_scores[place]
                sums[2] += 1
                sums[3] += rarity
        heap_ids, heap = ids[0 if whole else i], values[0 if whole else i]
        for b in range(a + 1 if whole else 0, n):
            if b == a or (types[a] != types[b] and min(types[a], types[b]) >= 0):
                continue
            cosine = products[0][i, b - first] * inverses[0, a] * inverses[0, b]
            of_b = (products[1][i, b - first] - shared[b, 0]) * inverses[1, b]
            of_a = (products[2][i, b - first] - shared[b, 1]) * inverses[1, a]
            if max(cosine * (shared[b, 2] > 0), of_a, of_b) < heap[0]:
                continue
            likeness = values.dtype.type(
                _likeness(cosine, of_a, of_b, degrees[a], degrees[b], shared[b, 2], shared[b, 3])
            )
            if likeness > 0 and (likeness, -(a * n + b)) > (heap[0], -heap_ids[0]):
                replace_worst(heap_ids, heap, a * n + b, likeness)
        shared[:] = 0


@kernel
def _likeness(
    cosine: float, of_a: float, of_b: float, a: int, b: int, overlap: float, rarity: float
) -> float:
    """For entities with a and b links, of which each predicts these shares of the other's."""
    common = overlap / np.sqrt(max(a * b, 1))
    copy = min(max(cosine, 0), 1) * np.sqrt(common) * rarity / (rarity + 0.05)
    if not overlap < min(a, b):
        return copy
    split = np.sqrt(min(max(of_a, 0), 1) * a / (a + 0.25) * min(max(of_b, 0), 1) * b / (b + 0.25))
    return max(copy, split - 2 * common)
