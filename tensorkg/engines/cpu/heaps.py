"""The best k of many values."""

import threading

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.base import Pairs


class Leaders:
    """The k best entries that the blocks have handed in, with ties in the order of their ids."""

    def __init__(self, k: int, floor: float, dtype: np.dtype) -> None:
        self._k, self._floor, self._lock = k, floor, threading.Lock()
        self.ids, self.values = np.empty(0, np.int64), np.empty(0, dtype)

    def heap(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """An empty heap for a block of this many entries. It takes none that cannot lead."""
        values = self.values
        bar = values.dtype.type(values[-1] if len(values) == self._k else self._floor)
        size = max(min(self._k, most), 1)
        return np.full(size, -1), np.full(size, np.nextafter(bar, -np.inf, dtype=values.dtype))

    def add(self, ids: np.ndarray, values: np.ndarray) -> None:
        if (found := ids >= 0).any():
            with self._lock:
                ids, values = np.append(self.ids, ids[found]), np.append(self.values, values[found])
                best = np.lexsort((ids, -values))[: self._k]
                self.ids, self.values = ids[best], values[best]

    def pairs(self, columns: int) -> Pairs:
        return Pairs(*np.divmod(self.ids, columns), self.values)


@kernel
def replace_worst(ids: np.ndarray, values: np.ndarray, new_id: int, new_value: float) -> None:
    """The heap's root is its worst entry: the lowest score and, among equals, the last id."""
    at = 0
    while 2 * at + 1 < len(ids):
        child = 2 * at + 1
        other = min(child + 1, len(ids) - 1)
        if (values[other], -ids[other]) < (values[child], -ids[child]):
            child = other
        if (new_value, -new_id) < (values[child], -ids[child]):
            break
        ids[at], values[at], at = ids[child], values[child], child
    ids[at], values[at] = new_id, new_value


@kernel
def sort_heaps(ids: np.ndarray, values: np.ndarray) -> None:
    """Put each row's best entry first."""
    for i in range(len(ids)):
        for last in range(ids.shape[1] - 1, 0, -1):
            worst_id, worst = ids[i, 0], values[i, 0]
            replace_worst(ids[i, :last], values[i, :last], ids[i, last], values[i, last])
            ids[i, last], values[i, last] = worst_id, worst
