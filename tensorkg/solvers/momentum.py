"""Polyak's heavy ball, for the entities of RESCAL and ASALSAN.

On a sparse graph their plain steps swing to and fro, and on a dense one they creep. Carrying on
with part of the last sweep's movement helps with both.
"""

from collections.abc import Callable

from tensorkg.engines.base import Array, Engine

_FIRST, _MOST, _GROWTH = 0.4, 0.8, 1.1


class HeavyBall:
    def __init__(self, engine: Engine, nonnegative: bool) -> None:
        self._engine, self._nonnegative, self._momentum = engine, nonnegative, _FIRST

    def leap(
        self, proposal: Array, current: Array, earlier: Array, rebase: Callable[[Array], Array]
    ) -> Array:
        """Overwrite `earlier` with entities beyond the proposal, and give their Gram matrix.

        `rebase` scales and turns the earlier rows, as has been done to the current ones.
        """
        tl, momentum, nonnegative = self._engine.backend, self._momentum, self._nonnegative

        def step(proposed: Array, now: Array, rows: Array) -> list[Array]:
            way = rebase(rows)
            way -= now
            way *= -momentum
            way += proposed
            way *= proposed != 0  # or it would decay into slow subnormal numbers
            rows[:] = tl.clip(way, 0) if nonnegative else way
            return [rows.T @ rows]

        return self._engine.map_rows(step, [proposal, current, earlier])[0]

    def adapt(self, landed: bool) -> None:
        faster = min(1 - (1 - self._momentum) / _GROWTH, _MOST)
        self._momentum = faster if landed else self._momentum / 2
