"""How far to extrapolate, and Polyak's heavy ball.

CP over-relaxes each step, which costs nothing and cannot go uphill. That fails for RESCAL and
ASALSAN, whose plain steps swing to and fro on a sparse graph, so they take momentum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tensorkg.engines.base import Array, Engine

_FIRST, _MOST, _ADAPTING = 0.5, 0.9, 0.3


@dataclass
class Pace:
    """How far to extrapolate. It moves towards what is best at the observed rate of convergence.

    `best` gives that, from the rate at which the factors' error shrinks and the present value.
    """

    best: Callable[[float, float], float]
    value: float = _FIRST
    last_gain: float = 0.0

    @property
    def state(self) -> tuple[float, float]:
        return self.value, self.last_gain

    def observe(self, gain: float) -> None:
        """Take note of how much a sweep lowered the objective."""
        if min(gain, self.last_gain) > 0:
            rate = min(gain / self.last_gain, 1) ** 0.5
            self.value += _ADAPTING * (min(self.best(rate, self.value), _MOST) - self.value)
        self.last_gain = gain

    def back_off(self) -> None:
        self.value, self.last_gain = self.value / 2, 0.0


def best_overshoot(rate: float, overshoot: float) -> float:
    """Young's formula for successive over-relaxation."""
    if rate <= overshoot:
        return 0.0
    plain_rate = (rate + overshoot) ** 2 / (rate * (1 + overshoot) ** 2)
    return 2 / (1 + max(1 - plain_rate, 0) ** 0.5) - 1


def best_momentum(rate: float, momentum: float) -> float:
    """The momentum that just stops short of swinging, in the slowest direction."""
    if rate**2 <= momentum:
        return rate**2
    return (1 - ((1 - rate) * (rate - momentum) / rate) ** 0.5) ** 2


class HeavyBall:
    """Carries on with part of the last sweep's movement."""

    def __init__(self, engine: Engine, nonnegative: bool, pace: Sequence[float]) -> None:
        self._engine, self._nonnegative = engine, nonnegative
        self.pace = Pace(best_momentum, *pace)

    def carry_entities(
        self, proposal: Array, current: Array, earlier: Array, rebase: Callable[[Array], Array]
    ) -> Array:
        """Overwrite `earlier` with entities beyond the proposal, and give their Gram matrix.

        `rebase` scales and turns the earlier rows, as has been done to the current ones.
        """
        tl, momentum, nonnegative = self._engine.backend, self.pace.value, self._nonnegative

        def step(proposed: Array, now: Array, rows: Array) -> list[Array]:
            way = rebase(rows)
            way -= now
            way *= -momentum
            way += proposed
            way *= proposed != 0  # or it would decay into slow subnormal numbers
            rows[:] = tl.clip(way, 0) if nonnegative else way
            return [rows.T @ rows]

        return self._engine.map_rows(step, [proposal, current, earlier])[0]

    def carry(self, current: Array, earlier: Array) -> Array:
        """Where to start a factor that a sweep only improves, and does not solve for."""
        beyond = (current + self.pace.value * (current - earlier)) * (current != 0)
        return self._engine.backend.clip(beyond, 0) if self._nonnegative else beyond
