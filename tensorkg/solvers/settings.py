"""The solvers as users meet them: small objects that hold settings.

Solvers run on values divided by their root mean square, the *scale*, and on factors divided
by its cube root. Settings are in the user's units, and are converted here.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from tensorkg.checks import non_negative, one_of, whole_number
from tensorkg.solvers.weighted_als import Weights


class Solver(BaseEstimator, ABC):
    """What all solvers' settings have in common."""

    max_iter: Any
    tol: Any
    init: Any

    def __sklearn_clone__(self) -> Self:
        return copy(self)  # the usual clone would unfit a model that was given as `init`

    @abstractmethod
    def resolve(self, scale: float, degree: float) -> Self:
        """A copy with every setting checked, and every default filled in.

        `degree` is the mean number of triples that an entity is in.
        """

    @property
    def wants_trial(self) -> bool:
        """Whether the number of sweeps is to be chosen on held-out triples."""
        return False

    def _common(self, max_iter: Any) -> dict[str, Any]:
        if isinstance(self.init, str) and self.init != "random":
            raise ValueError(
                f'init must be "random", factor arrays or a fitted model, not {self.init!r}.'
            )
        return {
            "max_iter": whole_number("max_iter", max_iter),
            "tol": non_negative("tol", self.tol),
        }


@dataclass(repr=False, eq=False)
class ALS(Solver):
    """Closed-world least squares: every cell that is not a triple is fitted as 0.

    Minimizes ½‖X − model‖² + ½ reg · Σ ‖factor‖². Use it to study a tensor's structure.
    `WeightedALS` ranks missing links far better.

    Args:
        reg: The penalty: a number, or one per factor. By default, for values near 1, a hundredth
            of the mean number of triples per entity, and at most 0.3.
        max_iter: The most sweeps to run.
        tol: Stop at a relative change in the objective below this. 0 never stops early.
        init: "random", factor arrays in the layout of `factors_`, or a fitted model.
        nonnegative, accelerate: Must be False: factors are free, and sweeps are plain.
    """

    reg: float | Sequence[float] | None = None
    max_iter: int = 100
    tol: float = 1e-3
    init: Any = "random"
    nonnegative: bool = False
    accelerate: bool = False

    def resolve(self, scale: float, degree: float) -> Self:
        for name in ("nonnegative", "accelerate"):
            if getattr(self, name):
                raise ValueError(f"ALS does not support {name}=True.")
        # A dense graph needs more restraint. Above 0.3 a lone triple would not survive it.
        reg: Any = min(0.01 * degree, 0.3) * scale ** (4 / 3) if self.reg is None else self.reg
        if isinstance(reg, list | tuple | np.ndarray):
            reg = tuple(non_negative("reg", each) for each in reg)
        else:
            reg = non_negative("reg", reg)
        return replace(self, reg=reg, **self._common(self.max_iter))

    def penalties(self, factors: Sequence[str], scale: float) -> list[float]:
        """Resolved `reg` for each of the named factors, in the solver's units."""
        reg: Any = self.reg if isinstance(self.reg, tuple) else [self.reg] * len(factors)
        if len(reg) != len(factors):
            raise ValueError(
                f"reg must be a number or one for each of {', '.join(factors)}, not {self.reg}."
            )
        return [each / scale ** (4 / 3) for each in reg]


@dataclass(repr=False, eq=False)
class WeightedALS(Solver):
    """Least squares that trusts a stated triple much more than a missing one.

    It ranks missing links far better than `ALS`, in a few sweeps. The objective is in
    `tensorkg.solvers.weighted_als`. It is taken over the triples and their inverses, except
    for CP with `unobserved=0`.

    Args:
        unobserved: How hard the other answers of a query that occurs are pulled to 0.
            0 fits the stated cells alone.
        background: How hard every cell is pulled to 0. By default 1, or 0 if `unobserved` is.
        reg: The penalty on each row, per triple that uses it. By default 0.01 for values near 1.
        penalty: "n3" (cubic) or "l2".
        max_iter: The most sweeps to run. Too many rank links worse, so by default a trial fit
            finds the best number, up to 20, on a sample of the triples that it holds out.
        tol: Stop at a relative change in the objective below this. 0 never stops early.
        init: "random", factor arrays in the layout of `factors_`, or a fitted model.
    """

    unobserved: float = 7.0
    background: float | None = None
    reg: float | None = None
    penalty: str = "n3"
    max_iter: int | None = None
    tol: float = 1e-3
    init: Any = "random"

    def resolve(self, scale: float, degree: float) -> Self:
        unobserved = non_negative("unobserved", self.unobserved)
        one_of("penalty", self.penalty, ("n3", "l2"))
        background = float(unobserved > 0) if self.background is None else self.background
        reg = 0.01 * self._unit(scale) if self.reg is None else self.reg
        return replace(
            self,
            unobserved=unobserved,
            background=non_negative("background", background),
            reg=non_negative("reg", reg),
            **self._common(20 if self.max_iter is None else self.max_iter),
        )

    @property
    def wants_trial(self) -> bool:
        return self.max_iter is None and self.unobserved > 0 and self.tol > 0

    def weights(self, scale: float) -> Weights:
        """The resolved settings, in the solver's units."""
        assert self.reg is not None
        assert self.background is not None
        reg = self.reg / self._unit(scale)
        # The small square term keeps the cubic penalty's systems well-conditioned near 0.
        square, cube = (0.001 * reg, reg) if self.penalty == "n3" else (reg, 0.0)
        return Weights(self.unobserved, self.background, square, cube)

    def _unit(self, scale: float) -> float:
        return scale if self.penalty == "n3" else scale ** (4 / 3)
