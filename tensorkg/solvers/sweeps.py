"""What every solver yields, and when to stop asking for more."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Engine

_LONGEST_WARM_UP = 20


class Sweep(NamedTuple):
    """A solver's state after it has updated every factor. The next sweep may overwrite it.

    Attributes:
        baseline: The objective of the model that scores 0 everywhere.
        relative_error: ‖X − model‖ / ‖X‖, from the solvers that minimize it.
    """

    factors: Sequence[Array]
    objective: float
    baseline: float
    relative_error: float | None = None


def closed_world_sweep(
    factors: Sequence[Array], data: float, inner: float, model: float, penalty: float
) -> Sweep:
    """From ‖X‖², ⟨X, model⟩, ‖model‖² and Σ reg · ‖factor‖², without forming X − model."""
    # Near a perfect fit the difference is rounding noise, and may be negative.
    error = max(data - 2 * inner + model, 0.0)
    return Sweep(factors, (error + penalty) / 2, data / 2, (error / data) ** 0.5)


def noise(engine: Engine, sweep: Sweep) -> float:
    """A change in the objective that rounding alone can cause.

    The baseline is exact, so this follows the part of it that the model accounts for.
    """
    return 20 * float(np.finfo(engine.dtype).eps) * abs(sweep.baseline - sweep.objective)


def has_converged(engine: Engine, before: Sweep, after: Sweep, tol: float) -> bool:
    """Whether the change is small beside both what is left and what has been gained.

    A low rank accounts for little of a large graph. Beside the objective alone, the first
    sweeps of such a fit would already look like no change.
    """
    scale = min(after.objective, abs(after.baseline - after.objective))
    return tol > 0 and abs(before.objective - after.objective) <= max(
        tol * scale, noise(engine, after)
    )


def warmed_up(unpenalized: Iterator[Sweep], rank: int, reg: float) -> Sequence[Array]:
    """The factors after enough sweeps without the penalty to withstand it.

    Random factors account for next to nothing, so a penalty would shrink them all to 0, which
    is always a local minimum. A component survives once its norm is above 2 · reg^¾.
    """
    enough, before = rank * (4 * reg**0.75) ** 2 / 2, 0.0
    for number, sweep in enumerate(islice(unpenalized, _LONGEST_WARM_UP)):
        gain = sweep.baseline - sweep.objective
        if number and (gain > enough or gain < 1.05 * before):
            break
        before = gain
    return sweep.factors
