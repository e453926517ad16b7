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
from tensorkg.solvers import estimates
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.sgd import Recipe
from tensorkg.solvers.sweeps import Options
from tensorkg.solvers.weighted_als import Weights

Limits = tuple[float, float]

STARTS = ("auto", "random", "spectral")
_STATED_ONLY_REG = {"n3": 0.004, "l2": 0.002}
INIT_CHOICES = 'init must be "auto", "random", "spectral", a fitted model, or'


class _Loss(NamedTuple):
    """The defaults that go with a loss of `SGD`. `restraint` is its `reg`, over softmax's."""

    negatives: int
    learning_rate: float
    penalty: str
    epochs: int
    restraint: float


# From about these, the penalty shrinks every factor to 0.
_MOST_LEAST_SQUARES_REG, _MOST_SOFTMAX_REG = 0.3, 0.15
_POWERS = {"n3": 3, "l2": 2}
_LOSSES = {
    "softmax": _Loss(512, 0.4, "n3", 20, 1.0),
    "logistic": _Loss(10, 0.2, "l2", 40, 0.005),
    "margin": _Loss(10, 0.1, "l2", 40, 0.15),
}


class Search(NamedTuple):
    """What trial fits are to choose.

    Attributes:
        settings: The positive numbers that the user left out, each with its least and most.
        counts_sweeps: Whether `max_iter` is to be chosen too.
        trial_sweeps: How long each trial is. With None, each goes on from the best one so far.
        new_links: Whether to hold out only facts whose entities have no other link, where most
            facts are such. The rest reward a fit that memorizes.
    """

    settings: Mapping[str, Limits] = {}
    counts_sweeps: bool = False
    trial_sweeps: int | None = None
    new_links: bool = False

    @property
    def is_needed(self) -> bool:
        return bool(self.settings) or self.counts_sweeps


class Solver(BaseEstimator, ABC):
    """What all solvers' settings have in common."""

    max_iter: Any
    tol: Any
    init: Any
    nonnegative = closed_world = False
    squares_errors = True
    """Whether the objective is a sum of squared errors in the values, and so settles."""
    patience = 3
    """After how many looks at `valid` without a better score the fit stops."""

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
    def sweeps_per_look(self) -> int:
        """How often `valid` is scored."""
        return 1

    def search(self, resolved: Self, profile: Profile) -> Search:
        """What trial fits should choose, of all that `resolve` could only estimate."""
        return Search()

    def changed(self, **settings: Any) -> Self:
        return replace(self, **settings)

    def scaled(self, name: str, factor: float) -> Self:
        # Rounding to fewer digits would make the fit depend on the values' scale.
        return self.changed(**{name: float(f"{factor * getattr(self, name):.6g}")})

    @property
    def start_method(self) -> str | None:
        """None if `init` is a given start."""
        return self.init if isinstance(self.init, str) else None

    def _left_out(self, **limits: Limits) -> dict[str, Limits]:
        """None of them after a given start, which may have seen what a trial holds out."""
        names = limits if self.start_method else ()
        return {name: limits[name] for name in names if getattr(self, name) is None}

    def _common(self, max_iter: Any) -> dict[str, Any]:
        if self.start_method not in (None, *STARTS):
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

    If `unobserved`, `reg` or `max_iter` is left out, it is estimated from the graph and then
    refined by trial fits, on a sample of the triples that they hold out.

    Args:
        unobserved: How hard the other answers of a query that occurs are pulled to 0.
            0 fits the stated cells alone, and is the way to predict values.
        background: How hard every cell is pulled to 0. By default 1, or 0 if `unobserved` is.
        reg: The penalty on each row, per triple that uses it.
        penalty: "n3" (cubic) or "l2".
        max_iter: The most sweeps to run. Too many rank links worse. By default up to 20.
        tol: Stop at a relative change in the objective below this. 0 never stops early.
        init: "random", "spectral", factor arrays in the layout of `factors_`, or a fitted model.
            "auto" is what suits the model.
    """

    unobserved: float | None = None
    background: float | None = None
    reg: float | None = None
    penalty: str = "n3"
    max_iter: int | None = None
    tol: float = 1e-3
    init: Any = "auto"

    def resolve(self, profile: Profile) -> Self:
        unobserved = estimates.unobserved(profile) if self.unobserved is None else self.unobserved
        unobserved, reg = non_negative("unobserved", unobserved), self.reg
        one_of("penalty", self.penalty, _POWERS)
        background = _given(self.background, float(unobserved > 0))
        if reg is None:
            usual = _STATED_ONLY_REG[self.penalty]
            reg = usual if self.stated_only else estimates.least_squares_reg(profile)
            reg *= self._unit(profile.scale)
        return replace(
            self,
            unobserved=unobserved,
            background=non_negative("background", background),
            reg=non_negative("reg", reg),
            **self._common(_given(self.max_iter, 20)),
        )

    @property
    def stated_only(self) -> bool:
        return self.unobserved == 0 and not self.background

    def search(self, resolved: Self, profile: Profile) -> Search:
        if self.unobserved == 0:
            return Search()
        counts_sweeps = self.max_iter is None and self.tol > 0
        settings = self._left_out(
            unobserved=estimates.unobserved_limits(profile),
            reg=(0, _MOST_LEAST_SQUARES_REG * self._unit(profile.scale)),
        )
        return Search(settings, counts_sweeps, new_links=True)

    def weights(self, scale: float) -> Weights:
        """The resolved settings, in the solver's units."""
        assert self.unobserved is not None
        assert self.background is not None
        assert self.reg is not None
        reg = self.reg / self._unit(scale)
        # The small square term keeps the cubic penalty's systems well-conditioned near 0.
        square, cube = (0.001 * reg, reg) if self.penalty == "n3" else (reg, 0.0)
        return Weights(self.unobserved, self.background, square, cube)

    def _unit(self, scale: float) -> float:
        return scale if self.penalty == "n3" else scale ** (4 / 3)


@dataclass(repr=False, eq=False)
class SGD(Solver):
    """Stochastic gradient descent with Adagrad. It takes longest, and ranks large graphs best.

    The objectives are in `tensorkg.solvers.sgd`. A sweep is an epoch. A setting that is left out
    is worked out from the graph. Trial fits then refine `reg` and `balance`, on a sample of the
    triples that they hold out. The models of `tk.neural` have defaults of their own.

    Args:
        loss: "softmax", "logistic" or "margin". The margin is 1.
        negatives: For softmax, the rivals that a batch shares: by default 512. Otherwise the
            corrupted triples per fact: by default 10.
        learning_rate: By default 0.4 for softmax, 0.2 for logistic and 0.1 for margin.
        batch_size: The facts per step. By default 500, or fewer so that an epoch has 25 steps.
        reg: The penalty on each row, per triple of a batch that uses it.
        penalty: "n3" (cubic) or "l2". By default "n3" for softmax, and otherwise "l2".
        max_iter: The epochs. By default 20 for softmax and otherwise 40, or up to five times
            as many if an epoch has few steps, or an entity few triples.
        init: "random", "spectral", factor arrays in the layout of `factors_`, or a fitted model.
        decay: Whether the rate falls evenly to 0 by the last epoch. By default, for softmax.
        balance: Softmax only. Of a fact's two queries, how much to favour the one with fewer
            answers. 0 weighs them alike.
        relation_weight: Softmax only. The weight of also predicting each fact's relation.
        tol: With `valid`, a smaller gain in MRR counts as none. 0 never stops early.
    """

    loss: str = "softmax"
    negatives: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    reg: float | None = None
    penalty: str | None = None
    max_iter: int | None = None
    init: Any = "auto"
    decay: bool | None = None
    balance: float | None = None
    relation_weight: float = 0.0
    tol: float = 1e-4
    squares_errors = False
    patience = 5  # a falling rate keeps most of its gain for the end

    def resolve(self, profile: Profile) -> Self:
        softmax = one_of("loss", self.loss, _LOSSES) == "softmax"
        usual = _LOSSES[self.loss]
        penalty = one_of("penalty", _given(self.penalty, usual.penalty), _POWERS)
        balance = _given(self.balance, softmax * estimates.balance(profile))
        weights: Any = {"balance": balance, "relation_weight": self.relation_weight}
        for name, weight in weights.items():
            if non_negative(name, weight) and not softmax:
                raise ValueError(f'{name} belongs to loss="softmax", not to {self.loss!r}.')
        batch = whole_number("batch_size", _given(self.batch_size, estimates.batch_size(profile)))
        if (reg := self.reg) is None:
            reg = estimates.rounded(estimates.softmax_reg(profile) * usual.restraint)
        rate = non_negative("learning_rate", _given(self.learning_rate, usual.learning_rate))
        if not rate:
            raise ValueError("learning_rate must be above 0.")
        return replace(
            self,
            negatives=whole_number("negatives", _given(self.negatives, usual.negatives)),
            learning_rate=rate,
            batch_size=batch,
            reg=non_negative("reg", reg),
            penalty=penalty,
            decay=flag("decay", _given(self.decay, softmax)),
            **{name: float(weight) for name, weight in weights.items()},  # type: ignore[arg-type]
            **self._common(_given(self.max_iter, estimates.epochs(profile, usual.epochs, batch))),
        )

    @property
    def sweeps_per_look(self) -> int:
        return max(self.max_iter // 20, 1)  # type: ignore[operator]

    def search(self, resolved: Self, profile: Profile) -> Search:
        limits = {"reg": (0.0, _MOST_SOFTMAX_REG * _LOSSES[self.loss].restraint)}
        limits |= {"balance": (0.0, np.inf)} if self.loss == "softmax" else {}
        return Search(self._left_out(**limits), False, -(-resolved.max_iter // 5))  # type: ignore[operator]

    def recipe(self, relation_size: float = 1.0) -> Recipe:
        """The resolved settings, for relations whose entries are this large beside entities'."""
        s: Any = self
        # A relation is in every batch, so it learns fast enough at a lower rate.
        slower = relation_size * (0.3 if s.loss == "softmax" else 1)
        rates, decay = (s.learning_rate, slower * s.learning_rate), s.decay and s.max_iter
        return Recipe(
            s.loss, s.negatives, rates, s.batch_size, s.reg, _POWERS[s.penalty], decay,
            s.balance, s.relation_weight,
        )  # fmt: skip


def _given(setting: Any, default: Any) -> Any:
    return default if setting is None else setting
