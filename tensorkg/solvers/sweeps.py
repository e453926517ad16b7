"""What every solver yields, and when to stop asking for more."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from tensorkg.engines.base import Array, Engine

_LONGEST_WARM_UP, _LONGEST_SPAN = 20, 20


Record = TypeVar("Record", bound=type)
RECORDS: dict[str, Any] = {}


def record(cls: Record) -> Record:
    """Let a checkpoint hold this named tuple."""
    RECORDS[cls.__name__] = cls
    return cls


class Options(NamedTuple):
    """The settings of closed-world ALS, in the solvers' units. `reg` has a number per factor."""

    reg: Sequence[float]
    nonnegative: bool
    accelerate: bool

    def for_warm_up(self) -> "Options":
        return Options([0.0] * len(self.reg), self.nonnegative, accelerate=False)


@record
class Sweep(NamedTuple):
    """A solver's state after it has updated every factor. The next sweep may overwrite it.

    Attributes:
        baseline: The objective of the model that scores 0 everywhere.
        relative_error: ‖X − model‖ / ‖X‖, from the solvers that minimize it.
        carried: All else that the next sweep depends on, in lists and records of arrays.
            Given this and the factors, a solver goes on bit for bit.
    """

    factors: Sequence[Array]
    objective: float
    baseline: float
    relative_error: float | None = None
    carried: Sequence[Any] = ()

    @property
    def gain(self) -> float:
        return self.baseline - self.objective


@record
class Agreement(NamedTuple):
    """‖X‖², ⟨X, model⟩ and ‖model‖², which give ‖X − model‖² without forming it."""

    data: float
    inner: float
    model: float

    @property
    def error(self) -> float:
        # Near a perfect fit the difference is rounding noise, and may be negative.
        return max(self.data - 2 * self.inner + self.model, 0.0)

    @property
    def relative_error(self) -> float:
        return (self.error / self.data) ** 0.5


def closed_world_sweep(factors: Sequence[Array], penalty: float, *parts: Agreement) -> Sweep:
    """From Σ reg · ‖factor‖², and the fit of the tensor and of anything fitted beside it."""
    error, data = sum(part.error for part in parts), sum(part.data for part in parts)
    return Sweep(factors, (error + penalty) / 2, data / 2, parts[0].relative_error)


def noise(engine: Engine, sweep: Sweep) -> float:
    """A change in the objective that rounding alone can cause.

    The baseline is exact, so this follows the part of it that the model accounts for.
    """
    return 20 * float(np.finfo(engine.dtype).eps) * abs(sweep.gain)


def has_converged(
    engine: Engine, earlier: Sequence[float], sweep: Sweep, tol: float, span: int
) -> bool:
    """Whether the change over `span` sweeps is small beside what is left and what is gained.

    A low rank accounts for little of a large graph. Beside the objective alone, the first
    sweeps of such a fit would already look like no change. Where rounding would hide a change
    of that size, it is measured over more sweeps.
    """
    allowed, hidden = tol * min(sweep.objective, abs(sweep.gain)), noise(engine, sweep)
    allowed /= span
    while span * allowed < hidden < sweep.objective and span < _LONGEST_SPAN:
        span += 1
    if not tol or len(earlier) < span:
        return False
    return abs(earlier[-span] - sweep.objective) <= max(span * allowed, hidden)


class _Progress(Protocol):
    @property
    def gain(self) -> float: ...


State = TypeVar("State", bound=_Progress)


def warmed_up(unpenalized: Iterator[State], rank: int, reg: float) -> State:
    """The state after enough sweeps without the penalty to withstand it.

    Random factors account for next to nothing, so a penalty would shrink them all to 0, which
    is always a local minimum. A component survives once its norm is above 2 · reg^¾.
    """
    enough, before = rank * (4 * reg**0.75) ** 2 / 2, 0.0
    for number, state in enumerate(islice(unpenalized, _LONGEST_WARM_UP)):
        if state.gain > enough or (number and state.gain < 1.05 * before):
            break
        before = state.gain
    return state
