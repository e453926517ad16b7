"""Many texts as numbers, with no Python object for each."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa

_WORTH_A_KERNEL = 10**8  # bytes. On fewer, loading Numba takes longer than it saves
_BACKLOG = 8


def enumerate_texts(arrays: Iterable[pa.Array]) -> tuple[list[np.ndarray], pa.Array]:
    """Each array's texts as positions, and the distinct texts. The first of those is ""."""
    large = (array.cast(pa.large_string()) for array in chain([pa.array([""])], arrays))
    waiting: deque[pa.Array] = deque()
    size = 0
    for array in large:
        waiting.append(array)
        if (size := size + array.nbytes) > _WORTH_A_KERNEL:
            emptying = (waiting.popleft() for _ in range(len(waiting)))
            return _through_kernel(chain(emptying, large))
    chunks = pa.chunked_array(waiting).dictionary_encode().chunks  # which drops the empty ones
    filled = (chunk.indices.to_numpy() for chunk in chunks)
    positions = [next(filled) if len(array) else np.empty(0, np.int32) for array in waiting]
    return positions[1:], chunks[0].dictionary


def _through_kernel(arrays: Iterator[pa.Array]) -> tuple[list[np.ndarray], pa.Array]:
    """One thread numbers the arrays while this one makes the next."""
    from tensorkg.graph.hashing import TextTable

    table, jobs = TextTable(), []
    with ThreadPoolExecutor(1, "tensorkg") as pool:
        for array in arrays:
            jobs.append(pool.submit(table.number, array))
            if len(jobs) > _BACKLOG:
                jobs[-1 - _BACKLOG].result()
    return [job.result() for job in jobs[1:]], table.texts()


def text_array(texts: Iterable[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def as_objects(texts: pa.Array) -> np.ndarray:
    return texts.to_numpy(zero_copy_only=False)
