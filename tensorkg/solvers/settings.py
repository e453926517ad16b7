"""The solvers as users meet them: small objects that hold settings.

Solvers run on values divided by their root mean square, the *scale*, and on factors divided
by a power of it. Settings are in the user's units, and are converted here.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from tensorkg.checks import flag, non_negative, one_of, whole_number
from tensorkg.solvers.sweeps import Options
from tensorkg.solvers.weighted_als import Weights

STARTS = ("auto", "random", "spectral")
_STATED_ONLY_REG = {"n3": 0.004, "l2": 0.002}
INIT_CHOICES = 'init must be "auto", "random", "spectral", a fitted model, or'


class Profile(NamedTuple):
    """What settings depend on, of the graph and of the model.

    Attributes:
        degree: The mean number of triples that an entity is in.
        density: The share of all cells that are stated or unknown.
        powers: By name, the power of `scale` that turns each factor of a solver's into the user's.
    """

    scale: float
    degree: float
    density: float
    powers: Mapping[str, float]


class Solver(BaseEstimator, ABC):
    """What all solvers' settings have in common."""

    max_iter: Any
    tol: Any
    init: Any
    nonnegative = closed_world = False

    def __sklearn_clone__(self) -> Self:
        return copy(self)  # the usual clone would unfit a model that was given as `init`

    @abstractmethod
    def resolve(self, profile: Profile) -> Self:
        """A copy with every setting checked, and every default filled in."""

    @property
    def stated_only(self) -> bool:
        """Whether only the stated cells are fitted. Scores then predict values, not links."""
        return False

    def predicts(self, values: np.ndarray, hidden: bool) -> bool:
        """Whether a fit to these values can be judged by those of triples that it was not given.

        `hidden` says that their cells are unknown to it, and not merely missing.
        """
        return bool(np.ptp(values) > 0) and (self.stated_only or (hidden and self.closed_world))

    @property
    def settling_sweeps(self) -> int:
        """Over how many sweeps the objective must change little, for the fit to stop."""
        return 1

    @property
    def wants_trial(self) -> bool:
        """Whether the number of sweeps is to be chosen on held-out triples."""
        return False

    def _common(self, max_iter: Any) -> dict[str, Any]:
        if isinstance(self.init, str) and self.init not in STARTS:
            raise ValueError(f"{INIT_CHOICES} factor arrays, not {self.init!r}.")
        return {
            "max_iter": whole_number("max_iter", max_iter),
            "tol": non_negative("tol", self.tol),
        }


@dataclass(repr=False, eq=False)
class ALS(Solver):
    """Closed-world least squares: a cell that is neither a triple nor unknown is fitted as 0.

    Minimizes ½‖X − model‖² + ½ reg · Σ ‖factor‖². Use it to study a tensor's structure.
    `WeightedALS` ranks missing links far better.

    Args:
        reg: The penalty: a number, or one per factor. By default, for values near 1, a hundredth
            of the mean number of triples per entity, at most 0.3, and less for a fuller tensor.
        max_iter: The most sweeps to run.
        tol: Stop at a relative change in the objective below this. 0 never stops early.
        init: "random", "spectral", factor arrays in the layout of `factors_`, or a fitted model.
            "auto" is what suits the model.
        nonnegative: Keep every factor at or above 0, so that components only add up.
        accelerate: Extrapolate, but never uphill. False gives the textbook's plain sweeps.
    """

    reg: float | Sequence[float] | None = None
    max_iter: int = 100
    tol: float = 1e-3
    init: Any = "auto"
    nonnegative: bool = False
    accelerate: bool = True
    closed_world = True

    @property
    def settling_sweeps(self) -> int:
        return 3 if self.accelerate else 1  # momentum can stall for a sweep as it turns

    def resolve(self, profile: Profile) -> Self:
        reg: Any = self.reg
        if reg is None:
            # More links need more restraint, but above 0.3 a lone triple would not survive it.
            # The noise to resist is that of missing cells taken as 0, which a full tensor lacks.
            weight = min(0.01 * profile.degree, 0.3) * max(1 - profile.density, 0.01)
            reg = [weight * unit for unit in self._units(profile)]
            reg = reg[0] if len(set(reg)) == 1 else reg
        if isinstance(reg, list | tuple | np.ndarray):
            reg = tuple(non_negative("reg", each) for each in reg)
        else:
            reg = non_negative("reg", reg)
        flags: Any = {
            name: flag(name, getattr(self, name)) for name in ("nonnegative", "accelerate")
        }
        return replace(self, reg=reg, **flags, **self._common(self.max_iter))

    def options(self, profile: Profile) -> Options:
        """The resolved settings, in the solver's units."""
        names = profile.powers
        reg: Any = self.reg if isinstance(self.reg, tuple) else [self.reg] * len(names)
        if len(reg) != len(names):
            raise ValueError(
                f"reg must be a number or one for each of {', '.join(names)}, not {self.reg}."
            )
        reg = [each / unit for each, unit in zip(reg, self._units(profile))]
        return Options(reg, self.nonnegative, self.accelerate)

    @staticmethod
    def _units(profile: Profile) -> list[float]:
        return [profile.scale ** (2 - 2 * power) for power in profile.powers.values()]


@dataclass(repr=False, eq=False)
class WeightedALS(Solver):
    """Least squares that trusts a stated triple much more than a missing one.

    It ranks missing links far better than `ALS`, in a few sweeps. The objective is in
    `tensorkg.solvers.weighted_als`. It is taken over the triples and their inverses. CP with
    `unobserved=0` adds the inverses only if opposite links tend to have like values.

    Args:
        unobserved: How hard the other answers of a query that occurs are pulled to 0.
            0 fits the stated cells alone, and is the way to predict values.
        background: How hard every cell is pulled to 0. By default 1, or 0 if `unobserved` is.
        reg: The penalty on each row, per triple that uses it. By default 0.01 for values near 1,
            or less if only the stated cells are fitted.
        penalty: "n3" (cubic) or "l2".
        max_iter: The most sweeps to run. Too many rank links worse, so by default a trial fit
            finds the best number, up to 20, on a sample of the triples that it holds out.
        tol: Stop at a relative change in the objective below this. 0 never stops early.
        init: "random", "spectral", factor arrays in the layout of `factors_`, or a fitted model.
            "auto" is what suits the model.
    """

    unobserved: float = 7.0
    background: float | None = None
    reg: float | None = None
    penalty: str = "n3"
    max_iter: int | None = None
    tol: float = 1e-3
    init: Any = "auto"

    def resolve(self, profile: Profile) -> Self:
        unobserved = non_negative("unobserved", self.unobserved)
        one_of("penalty", self.penalty, ("n3", "l2"))
        background = float(unobserved > 0) if self.background is None else self.background
        usual = _STATED_ONLY_REG[self.penalty] if self.stated_only else 0.01
        reg = usual * self._unit(profile.scale) if self.reg is None else self.reg
        return replace(
            self,
            unobserved=unobserved,
            background=non_negative("background", background),
            reg=non_negative("reg", reg),
            **self._common(20 if self.max_iter is None else self.max_iter),
        )

    @property
    def stated_only(self) -> bool:
        return self.unobserved == 0 and not self.background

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
