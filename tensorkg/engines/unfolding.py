"""A tensor's unfolding, with a row per head and a column per (tail, relation) that occurs."""

from collections.abc import Callable

import numpy as np

from tensorkg.engines.base import Array, Engine, Solve, Solved
from tensorkg.engines.cells import Cells
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pack, run_starts, stable_order


class LocalUnfolding:
    """See `engines.base.Unfolding`. It is held as a tensor of one slice, on any engine."""

    def __init__(self, engine: Engine, cells: Cells, width: int) -> None:
        order = stable_order(pack(cells.coords[[TAIL, RELATION, HEAD]]))
        keys = pack(cells.coords[[TAIL, RELATION]])[order]
        columns = np.cumsum(run_starts(keys)) - 1
        shape = cells.shape[HEAD], int(columns.max(initial=0)) + 1, 1
        coords = np.array([cells.coords[HEAD][order], columns, 0 * columns], np.int32)
        matrix = Cells(shape, coords, cells.values[order], cells.weights)
        self._matrix = engine.tensor(matrix, width, (HEAD, TAIL))
        self._engine, self._shape = engine, (shape[TAIL], width)

    def there_and_back(
        self, vectors: Array, there: Solve, back: Callable[[Array], Solve]
    ) -> Solved:
        ones = self._engine.array(np.ones((1, self._shape[1])))
        sides = [vectors, self._engine.empty(self._shape), ones]
        sides[TAIL], g, _ = self._matrix.solve(TAIL, sides, there)
        return self._matrix.solve(HEAD, sides, back(g))
