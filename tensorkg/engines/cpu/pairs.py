"""The best entries of a whole matrix of scores, which is never stored."""

from collections.abc import Sequence

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Groups, Pairs, Queries, Weighing
from tensorkg.engines.cpu.heaps import Leaders, replace_worst
from tensorkg.engines.cpu.ranking import Candidates, cursors_of, strike_out
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import Span

_STRETCH = 128


def top_pairs(
    queries: Queries,
    parts: Sequence[np.ndarray],
    weighings: tuple[Weighing, Weighing],
    excluded: Groups,
    k: int,
    floor: float,
    threads: Threads,
) -> Pairs:
    candidates, dtype = Candidates(parts, len(excluded.pointers) - 1), parts[0].dtype
    rows, columns = (np.array(weighing, dtype) for weighing in weighings)
    leaders, count = Leaders(k, floor, dtype), len(parts[0])

    if rows.shape[1] != len(excluded.pointers) - 1 or columns.shape[1] != count:
        raise ValueError("There must be a weighing for each query and for each candidate.")

    def search_block(span: Span) -> None:
        vectors, cursors = queries(slice(*span)), cursors_of(excluded, span)
        heap = leaders.heap(len(vectors) * count)
        for scores, start in candidates.tiles(vectors):
            strike_out(scores, start, cursors, excluded.members)
            keep_leaders(scores, span[0], start, rows, columns, *heap)
        leaders.add(*heap)

    threads.map(search_block, candidates.blocks)
    return leaders.pairs(count)


@kernel
def keep_leaders(
    scores: np.ndarray,
    top: int,
    left: int,
    rows: np.ndarray,
    columns: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
) -> None:
    """For a tile whose corner is at (top, left). `rows` and `columns` hold gains and offsets."""
    gains, offsets = columns[0][left:], columns[1][left:]
    for i in range(len(scores)):
        row, gain, offset = scores[i], rows[0, top + i], rows[1, top + i]
        for c in range(len(row)):
            row[c] = row[c] * (gain * gains[c]) + (offset + offsets[c])
        for first in range(0, len(row), _STRETCH):
            stretch, bar, contenders = row[first : first + _STRETCH], values[0], np.int32(0)
            for c in range(len(stretch)):
                contenders = np.int32(contenders + (stretch[c] >= bar))
            for c in range(len(stretch) if contenders else 0):
                entry = (top + i) * columns.shape[1] + left + first + c
                if (stretch[c], -entry) > (values[0], -ids[0]):
                    replace_worst(ids, values, entry, stretch[c])
